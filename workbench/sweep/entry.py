"""The sweep's command line, which is Hydra's."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra

from workbench.files import shipped
from workbench.messages import UserError, note
from workbench.sweep.composing import composing, quote_text
from workbench.sweep.options import shared_options

# With these Hydra only prints, and does that best itself.
INFORMING = ("--help", "-h", "--hydra-help", "--cfg", "-c", "--info", "-i", "--version")
COMPLETING = ("--shell-completion", "-sc")


def main(arguments: list[str] | None = None) -> None:
    arguments = [quote_text(each) for each in (sys.argv[1:] if arguments is None else arguments)]
    arguments = [*_cluster_defaults(arguments), *arguments]
    if any(each.partition("=")[0] in INFORMING + COMPLETING for each in arguments):
        sys.argv[1:] = arguments
        hydra.main(str(shipped("conf")), "config", version_base="1.3")(lambda config: None)()
        return
    parser = argparse.ArgumentParser("workbench sweep", add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--multirun", "-m", "--run", "-r", action="store_true", help="implied")
    given, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise UserError(
            f"A sweep has no option {unknown[0]}. Write settings as KEY=VALUE, such as "
            "dry_run=true or seed=1,2; `workbench sweep --help` lists them."
        )
    find_user_code(given.config_dir)

    try:
        with _stoppable(), composing(given.config_dir) as composer:
            composed = [composer.arm(each) for each in composer.expand(given.overrides)]
            options = shared_options(composed)
            from workbench.sweep.running import sweep  # with pandas, which a typo need not wait for

            sys.exit(sweep(composer, composed, composer.studies(given.overrides), options))
    except KeyboardInterrupt as stop:
        note("Stopped. The same command goes on from the last checkpoints.")
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))


def _cluster_defaults(arguments: list[str]) -> list[str]:
    chosen = dict(each.lstrip("+").partition("=")[::2] for each in arguments)
    launcher = chosen.get("hydra/launcher")
    if "cluster" in chosen and not launcher:
        raise UserError("cluster= holds a launcher's settings. Add hydra/launcher=, such as ray.")
    ready = {path.stem for path in (shipped("conf") / "cluster").glob("*.yaml")}
    return [f"cluster={launcher}"] if launcher in ready and "cluster" not in chosen else []


@contextmanager
def _stoppable() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C."""
    before = signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _stop(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def find_user_code(config_dir: Path | None) -> None:
    """Let a `_target_` name a file in the working folder or beside the user's configs."""
    if config_dir and not config_dir.is_dir():
        raise UserError(f"--config-dir: {config_dir} is not a folder.")
    folders = (str(folder.resolve()) for folder in (config_dir, Path()) if folder)
    sys.path += [folder for folder in folders if folder not in sys.path]
