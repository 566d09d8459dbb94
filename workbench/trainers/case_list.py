"""The CSV that tells outside code of a run's cases. It leads to no held-out mask."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.formats.extensions import extension
from workbench.trainers.contract import CaseImage, Task

COLUMNS = "case", "image", "mask", "split"


def listed_cases(task: Task) -> dict[str, CaseImage]:
    """Every case by its name in the list: its own, unless that cannot name a file of its own."""
    cases = [*map(CaseImage.of, task.dataset.split("train")), *task.to_predict]
    plain = [re.sub(r"[/\\]", "-", case.name) for case in cases]
    bearers = Counter(name.casefold() for name in plain)
    listed: dict[str, CaseImage] = {}
    taken = set(bearers)
    for name, case in zip(plain, cases, strict=True):
        if bearers[name.casefold()] > 1:
            while name.casefold() in taken:
                name = f"{case.split}-{name}"
            taken.add(name.casefold())
        listed[name] = case
    return listed


def to_predict(task: Task) -> dict[str, CaseImage]:
    return {name: case for name, case in listed_cases(task).items() if case.split != "train"}


def write_case_list(task: Task) -> Path:
    masks = {(case.split, case.name): case.files.mask for case in task.dataset.cases}
    rows = [
        _row(name, case, masks.get((case.split, case.name)))
        for name, case in listed_cases(task).items()
    ]
    path = task.work.absolute() / "cases.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        columns = dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)])
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def _row(name: str, case: CaseImage, mask: Path | None) -> dict[str, object]:
    paths = {**_channels(case.files), "mask": mask, "within": case.within}
    own = {"case": name, "split": case.split}
    own |= {key: str(path.absolute()) for key, path in paths.items() if path}
    return {**(case.attributes if mask else _without_files(case.attributes)), **own}


def _channels(files: Sequence[Path]) -> dict[str, Path]:
    return {f"image_{number}" if number else "image": path for number, path in enumerate(files)}


def _without_files(attributes: Mapping[str, str]) -> dict[str, str]:
    """A further column of a manifest may name a second observer's mask."""
    return {key: text for key, text in attributes.items() if not extension(Path(str(text)))}
