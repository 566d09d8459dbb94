"""Finding a study's arms in a store that may hold others, under whatever overrides they share."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.store.arms import Arm, key_of, unnamed_differences
from workbench.store.store import Store

ANY = "=*"  # `key=*` fits any value but the default
MATCHED_STEPS = "train.epoch_steps=tiled"  # a record holds the number that this stood for


@dataclass(frozen=True)
class Picked:
    baseline: Arm
    arms: dict[str, Arm]  # by line, the baseline among them; a line that nothing fits is left out
    further: list[Arm]

    @property
    def size(self) -> int:
        return len({*self.arms.values(), *self.further})


def keys_of(line: str) -> set[str]:
    return set(map(key_of, line.split()))


def pick(store: Store, lines: Sequence[str], optional: Sequence[str] = ()) -> list[Picked]:
    """The study round each arm that fits its first line, the fullest first.

    Among equals, that of the remembered baseline leads, and then the plainest.
    """
    trained = [arm for arm in store.arms if arm.info.kind == "trained"]
    remembered = store.baseline
    studies = [
        _around(arm, trained, lines, optional) for arm in trained if arm.runs and arm.fits(lines[0])
    ]
    studies.sort(key=lambda study: study.baseline.age, reverse=True)
    return sorted(
        studies,
        key=lambda study: (
            -len(study.arms),
            -study.size,
            study.baseline is not remembered,
            len(study.baseline.departures),
        ),
    )


def _around(
    baseline: Arm, arms: Sequence[Arm], lines: Sequence[str], optional: Sequence[str]
) -> Picked:
    def fitting(line: str) -> list[Arm]:
        return [
            arm
            for arm in arms
            if arm is not baseline
            and _fits(arm, line, baseline)
            and _otherwise_alike(arm, keys_of(line), baseline, keys_of(lines[0]))
        ]

    found = {lines[0]: baseline}
    for line in lines[1:]:
        if choices := fitting(line):
            found[line] = min(choices, key=lambda arm: len(arm.departures))
    further = dict.fromkeys(arm for line in optional for arm in fitting(line))
    return Picked(baseline, found, [arm for arm in further if arm not in found.values()])


def _fits(arm: Arm, line: str, baseline: Arm) -> bool:
    if training := baseline.runs[0].info.training:
        line = line.replace(MATCHED_STEPS, f"train.epoch_steps={training.epoch_steps}")
    return all(
        term.removesuffix(ANY) in arm.info.overrides if term.endswith(ANY) else arm.fits(term)
        for term in line.split()
    )


def _otherwise_alike(arm: Arm, own_keys: set[str], baseline: Arm, baseline_keys: set[str]) -> bool:
    chosen = {*arm.info.overrides, *(set(baseline.info.overrides) - baseline_keys)} - own_keys
    alike = all(arm.settings.get(key) == baseline.settings.get(key) for key in chosen)
    return alike and not unnamed_differences([baseline, arm])
