"""Copying a run's curves to one of Lightning's loggers, whatever its trainer.

A logger may be somebody else's server. It gets the arm's settings and the history's usual columns,
and nothing that could name a case: no further column, console output or command line.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.files import write_json
from workbench.messages import UserError, explain, note
from workbench.store import layout
from workbench.store.attempts import lock
from workbench.store.progress import History, numbers_of
from workbench.store.pseudonyms import Redaction
from workbench.store.record import HISTORY_COLUMNS, describe_run
from workbench.trainers.running import RunSpec


def log_folder(store: Path, logger: str) -> Path:
    return store / layout.LOCAL / "logs" / logger


def _without_names(run: RunSpec) -> RunSpec:
    """A path may name a case, and a fold may be called after a subject."""
    fold, folds = run.fold, run.arm.folds
    if fold in folds and not all(name.isdigit() and int(name) <= len(folds) for name in folds):
        fold = f"held-out-{folds.index(fold) + 1}"
    return replace(run, arm=Redaction(None).arm(run.arm), fold=fold)


def _group(run: RunSpec) -> str:
    return f"{layout.safe_name(run.arm.label)}-{run.arm.id}"


def _title(run: RunSpec) -> str:
    return f"{run.arm.label} {describe_run(run.seed, run.fold)}"


def _empty_folder(run: RunSpec, folder: Path) -> dict[str, Any]:
    name, version = _group(run), f"seed-{layout.run_name(run.seed, run.fold)}"
    shutil.rmtree(folder / name / version, ignore_errors=True)
    return {"save_dir": folder, "name": name, "version": version}


def _csv(run: RunSpec, folder: Path, _: str | None) -> Any:
    from pytorch_lightning.loggers import CSVLogger

    return CSVLogger(**_empty_folder(run, folder))


def _tensorboard(run: RunSpec, folder: Path, _: str | None) -> Any:
    from pytorch_lightning.loggers import TensorBoardLogger

    return TensorBoardLogger(**_empty_folder(run, folder), default_hp_metric=False, flush_secs=10)


def _mlflow(run: RunSpec, folder: Path, run_id: str | None) -> Any:
    from pytorch_lightning.loggers import MLFlowLogger

    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
    uri = os.environ.get("MLFLOW_TRACKING_URI") or folder.as_uri()
    experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME", run.store.name)
    with lock(run.store, "mlflow"):  # or runs that start together each create the experiment
        logger = MLFlowLogger(experiment, _title(run), uri, run_id=run_id)
        _ = logger.experiment
    return logger


def _wandb(run: RunSpec, folder: Path, run_id: str | None) -> Any:
    from pytorch_lightning.loggers import WandbLogger

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    project = os.environ.get("WANDB_PROJECT", layout.safe_name(run.store.name))
    off = {"console": "off", "save_code": False, "disable_git": True, "x_disable_meta": True}
    options: dict[str, Any] = {"group": _group(run), "settings": off | {"silent": True}}
    folder.mkdir(parents=True, exist_ok=True)
    return WandbLogger(_title(run), folder, run_id, project=project, **options)


@dataclass(frozen=True)
class Kind:
    create: Callable[[RunSpec, Path, str | None], Any]
    modules: tuple[str, ...]  # any one of them will do
    resumes: bool = False  # a restarted run goes on under its id, and else is logged afresh


LOGGERS = {
    "csv": Kind(_csv, ("csv",)),
    "tensorboard": Kind(_tensorboard, ("tensorboardX", "tensorboard")),
    "mlflow": Kind(_mlflow, ("mlflow",), resumes=True),
    "wandb": Kind(_wandb, ("wandb",), resumes=True),
}


def require_logger(name: str) -> None:
    if not any(map(find_spec, LOGGERS[name].modules)):
        raise UserError(
            f'logger={name} needs workbench\'s `{name}` extra: pip install ".[{name}]".'
        )


class RunLog:
    """One run in a logger. A logger's failure ends the logging, never the run."""

    def __init__(self, name: str | None, run: RunSpec, work: Path) -> None:
        self.name, self.run, self.rows = name, _without_names(run), 0
        self.state_file = work / f"logged-to-{name}"
        self.logger: Any = None
        if name:
            with self._guarded():
                self._open(name)

    def _open(self, name: str) -> None:
        run_id = None
        if LOGGERS[name].resumes and self.state_file.exists():
            run_id, self.rows = json.loads(self.state_file.read_text())
        self.logger = LOGGERS[name].create(self.run, log_folder(self.run.store, name), run_id)
        names = {"arm": self.run.arm.id, "seed": self.run.seed, "fold": self.run.fold}
        self.logger.log_hyperparams(self.run.arm.settings | names)
        self._save()

    def add(self, history: History) -> None:
        """Log the rows that are new."""
        if self.logger is None or len(history) <= self.rows:
            return
        with self._guarded():
            for number, row in enumerate(map(numbers_of, history[self.rows :]), self.rows + 1):
                usual = {key: row[key] for key in HISTORY_COLUMNS if key in row}
                step = usual.pop("step", number)
                self.logger.log_metrics(usual, step)
            self.rows = len(history)
            self._save()

    def _save(self) -> None:
        self.logger.save()
        write_json(self.state_file, [self.logger.version, self.rows])

    def close(self, recorded: bool) -> None:
        if self.logger is not None:
            with self._guarded():
                self.logger.finalize("success" if recorded else "failed")
                if self.name == "wandb":  # Lightning leaves this to the end of the process
                    self.logger.experiment.finish(int(not recorded))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.logger = None
            note(f"{_title(self.run)} goes on without logger={self.name}: {explain(error)}")
