"""Any program as a trainer: it is given a list of cases, and writes predictions into a folder."""

import re
import shlex
import shutil
from collections.abc import Mapping
from typing import Any

from workbench.data.dataset import Dataset
from workbench.messages import UserError, some
from workbench.store.arms import term
from workbench.store.manifests import Training
from workbench.trainers.case_list import to_predict, write_case_list
from workbench.trainers.contract import Result, Task, UserTrainer
from workbench.trainers.import_path import find_file
from workbench.trainers.orientation import refuse_turned
from workbench.trainers.outputs import read_outputs
from workbench.trainers.own_code import CommandCode, OwnCode
from workbench.trainers.program import LOG_FILE, output_folder, run_program

EXAMPLE = "python fit.py {cases} {out} {seed}"
OF_THE_RUN = "cases", "out", "seed", "fold", "work"
PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
SHELL_SIGNS = re.compile(r"\|\|?|&&?|;|<|\d?>.*")


class Command(UserTrainer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.values = {
            key.removeprefix("trainer."): term("", value)[1:]
            for key, value in settings.items()
            if key.startswith("trainer.") and key != "trainer.command"
        }
        self.words = _split(settings["trainer.command"])
        used = {name for word in self.words for name in PLACEHOLDER.findall(word)}
        if ours := [name for name in OF_THE_RUN if name in self.values]:
            raise UserError(f"trainer.{ours[0]}: each run fills in {{{ours[0]}}}. Remove the key.")
        if unknown := sorted(used.difference(OF_THE_RUN, self.values)):
            raise UserError(
                f"trainer.command has {{{unknown[0]}}}, and there is no key `{unknown[0]}` to fill "
                f"it. Add one to the YAML, or use {some([*OF_THE_RUN, *self.values], 20)}."
            )
        if lacking := [name for name in ("cases", "out") if name not in used]:
            raise UserError(f"trainer.command needs {{{lacking[0]}}}, as in: {EXAMPLE}")
        if idle := [name for name in self.values if name not in used]:
            raise UserError(
                f"trainer.{idle[0]} would change nothing: trainer.command has no {{{idle[0]}}}."
            )

    def filled(self, **of_the_run: object) -> list[str]:
        """The words, with the placeholders that have a value filled in."""
        values = self.values | {name: str(value) for name, value in of_the_run.items()}
        return [PLACEHOLDER.sub(lambda m: values.get(m[1], m[0]), word) for word in self.words]

    def own_code(self) -> OwnCode:
        return CommandCode(self.filled())

    def check(self, dataset: Dataset, device: str) -> list[str]:
        program, *arguments = map(_anywhere, self.filled())
        if not shutil.which(program):
            raise UserError(
                f"trainer.command starts {program}, which was not found. Give its full path. "
                "There is no shell, so set a variable as in: env NAME=value python fit.py"
            )
        scripts = (word for word in arguments if re.fullmatch(r"[^{=]+\.(py|sh)", word))
        if lost := [word for word in scripts if not find_file(word)]:
            raise UserError(
                f"trainer.command names {lost[0]}, which is neither in the working folder nor in "
                "the one that --config-dir names."
            )
        if self.own_code().digests:
            return []
        return [
            "its command leads to no code of yours, so editing any will not train it again. If it "
            "runs yours, name the script, or give the full path of the Python that has it."
        ]

    def train(self, task: Task) -> Result:
        out, work = output_folder(task), task.work.absolute() / "work"
        work.mkdir(exist_ok=True)
        run = {"cases": write_case_list(task), "out": out, "work": work}
        words = self.filled(**run, seed=task.seed, fold=task.fold or "")
        history = run_program(list(map(_anywhere, words)), task, out)
        predictions = refuse_turned(read_outputs(out, to_predict(task), task.dataset), task.dataset)
        return Result(predictions, history, Training(), task.work / LOG_FILE)


def _split(command: object) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError as error:
        raise UserError(f"trainer.command cannot be split into words: {error}.") from error
    if not words:
        raise UserError(f"trainer.command is {command!r}. It must be a line such as: {EXAMPLE}")
    if signs := list(filter(SHELL_SIGNS.fullmatch, words)):
        raise UserError(
            f"trainer.command has {signs[0]}, but no shell runs it. Its output is logged anyway. "
            "Put several steps in a script."
        )
    return words


def _anywhere(word: str) -> str:
    """With a file that it names spelt so that the program finds it."""
    option, equals, value = word.rpartition("=")
    found = find_file(value)
    return f"{option}{equals}{found}" if found and found.is_absolute() else word
