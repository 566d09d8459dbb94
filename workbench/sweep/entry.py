"""The two ways into a sweep: its command line, which is Hydra's, and `run_sweep`."""

import argparse
import importlib
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import hydra
from hydra.core.global_hydra import GlobalHydra

from workbench.files import shipped
from workbench.messages import UserError, note
from workbench.sweep.composing import composing
from workbench.sweep.options import shared_options
from workbench.sweep.overrides import quote_text

if TYPE_CHECKING:
    from workbench.tables.table import Table

# With these Hydra only prints, and does that best itself.
INFORMING = ("--help", "-h", "--hydra-help", "--cfg", "-c", "--info", "-i", "--version")
COMPLETING = ("--shell-completion", "-sc")


def main(arguments: list[str] | None = None) -> None:
    arguments = _for_hydra(sys.argv[1:] if arguments is None else arguments)
    if any(each.partition("=")[0] in INFORMING + COMPLETING for each in arguments):
        sys.argv[1:] = arguments
        hydra.main(str(shipped("conf")), "config", version_base="1.3")(lambda config: None)()
        return
    try:
        with _stoppable():
            sys.exit(_sweep(arguments, lambda table: print(table.to_text(), end="", flush=True)))
    except KeyboardInterrupt as stop:
        note("Stopped. The same command goes on from the last checkpoints.")
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))


def run_sweep(arguments: Sequence[str] | str) -> "Table":
    """Do what `workbench sweep` does with these arguments, and return its closing table.

    The table names any run that failed. A mistake, or a sweep with no table, raises UserError.
    """
    words = shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
    tables: list[Table] = []
    with _apart_from_caller():
        _sweep(_for_hydra(words), tables.append)
    if not tables:
        raise UserError("The sweep has no table, since runs failed. Their causes are listed above.")
    return tables[0]


@contextmanager
def _apart_from_caller() -> Iterator[None]:
    """The caller may use Hydra too, and its next sweep may have other files of the same names."""
    callers_hydra, import_path = GlobalHydra.instance().hydra, list(sys.path)
    GlobalHydra.instance().clear()
    importlib.invalidate_caches()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra, sys.path[:] = callers_hydra, import_path


def _sweep(arguments: list[str], show: Callable[["Table"], None]) -> int:
    parser = argparse.ArgumentParser("workbench sweep", add_help=False, exit_on_error=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--multirun", "-m", "--run", "-r", action="store_true", help="implied")
    try:
        given, unknown = parser.parse_known_intermixed_args(arguments)
    except argparse.ArgumentError as error:
        raise UserError(f"{error}.") from error
    if unknown:
        raise UserError(
            f"A sweep has no option {unknown[0]}. Write settings as KEY=VALUE, such as "
            "dry_run=true or seed=1,2; `workbench sweep --help` lists them."
        )
    find_user_code(given.config_dir)
    with composing(given.config_dir) as composer:
        composed = [composer.arm(each) for each in composer.expand(given.overrides)]
        options = shared_options(composed)
        from workbench.sweep.running import sweep  # with pandas, which a typo need not wait for

        return sweep(composer, composed, composer.studies(given.overrides), options, show)


def _for_hydra(arguments: list[str]) -> list[str]:
    arguments = list(map(quote_text, arguments))
    return [*_cluster_defaults(arguments), *arguments]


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
