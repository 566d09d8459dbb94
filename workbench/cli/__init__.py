"""The `workbench` command. Each module imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
from importlib import import_module

import typer

from workbench.cli.options import Command, spread_lists
from workbench.messages import plain_exits

# command -> module, which holds a function or a Typer group called `command`
COMMANDS = {
    "sweep": "sweep",
    "compare": "compare",
    "effects": "effects",
    "methods": "methods",
    "list": "list_arms",
    "cases": "cases",
    "score": "score",
    "rescore": "rescore",
    "predict": "predict",
    "read": "read",
    "figure": "figure",
    "report": "report",
    "paper": "paper",
    "plan": "plan",
    "import": "import_scores",
    "verify": "verify",
    "export": "export",
    "prune": "prune",
    "cache": "cache",
    "metrics": "metrics",
    "leaderboard": "leaderboard",
    "challenge": "challenge",
    "xpress": "xpress",
    "xpress-pack": "xpress_pack",
}


def build_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def root() -> None:
        """Did the change help your segmentation model, or did the seed?

        \b
        Example:
          workbench sweep loss=cce_dice,dice
          workbench compare records/synthetic --by flagged
        """

    for name in names:
        command = import_module(f"workbench.cli.{COMMANDS[name]}").command
        if isinstance(command, typer.Typer):
            for each in command.registered_commands:
                each.cls = Command
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours, and what imports make is no garbage to look for
        arguments = sys.argv[1:]
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    first = arguments[0] if arguments else ""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a redirected table is UTF-8 in any locale
    with plain_exits():
        if first == "sweep":  # Hydra has a grammar of its own
            import_module("workbench.sweep.entry").main(arguments[1:])
        else:
            app = build_app([first] if first in COMMANDS else list(COMMANDS))
            app(spread_lists(arguments), prog_name="workbench")
