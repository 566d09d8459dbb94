"""Did the change help your segmentation model, or did the seed?"""

from importlib import import_module
from typing import Any

# Imported on first use, so that `import workbench` costs nothing.
_HOMES = {
    "Store": "store.store",
    "Study": "analysis.study",
    "Table": "tables.table",
    "UserError": "messages",
    "cases": "analysis.cases",
    "compare": "analysis.compare",
    "effects": "analysis.effects",
    "figure": "report.figures",
    "leaderboard": "challenges.leaderboard.board",
    "measure": "scoring.measure",
    "methods": "analysis.methods",
    "paired": "stats.paired",
    "record": "trainers.from_python",
    "recorder": "trainers.lightning.recorder",
    "run_reader": "cli.read",
    "run_sweep": "sweep.entry",
    "verdicts": "stats.verdicts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
