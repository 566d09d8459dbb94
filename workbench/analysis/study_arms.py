"""Looking up a study's arms: in the record of its sweep, or by the names that a reader gives."""

from collections.abc import Mapping, Sequence

from workbench.store.arms import Arm, find_arm, key_of, unnamed_differences
from workbench.store.manifests import StudyInfo
from workbench.store.store import Store

ANY = "=*"  # `key=*` fits any value but the default


def recorded_studies(store: Store, name: str) -> list[StudyInfo]:
    """The sweeps with this name or reader. The one to show, the fullest or newest, is first."""

    def fullness(study: StudyInfo) -> tuple[bool, int, int]:
        seeds = [len(arm.seeds) for arm in recorded_arms(store, study).values()]
        return study.name == name, sum(held > 0 for held in seeds), sum(held > 1 for held in seeds)

    studies = [each for each in store.studies if name in (each.name, each.reader)]
    return sorted(studies, key=fullness)[::-1]


def recorded_arms(store: Store, study: StudyInfo) -> dict[str, Arm]:
    """By label, in the version that tables read. One that never started is left out."""
    return {label: arm for label, id in study.arms.items() if (arm := store.current(id))}


def baseline_of(store: Store, study: StudyInfo) -> Arm | None:
    return store.current(next(iter(study.arms.values())))


def named_arms(store: Store, lines: Mapping[str, str]) -> dict[str, Arm]:
    """By label. The first line names the baseline, and each other an arm like it but for that."""
    first = next(iter(lines.values()))
    baseline = find_arm(first, [arm for arm in store.arms if arm.runs])
    if not baseline:
        return {}
    found = {
        label: baseline if line == first else find_arm(line, variants(store, baseline, line, first))
        for label, line in lines.items()
    }
    return {label: arm for label, arm in found.items() if arm}


def variants(store: Store, baseline: Arm, line: str, baseline_line: str) -> list[Arm]:
    """The arms that fit a line, and differ from the baseline in nothing that neither line names."""
    inherited = set(baseline.info.overrides) - keys_of([baseline_line])

    def is_variant(arm: Arm) -> bool:
        fits = all(
            term.removesuffix(ANY) in arm.info.overrides if term.endswith(ANY) else arm.fits(term)
            for term in line.split()
        )
        others = {*arm.info.overrides, *inherited} - keys_of([line])
        alike = all(arm.settings.get(key) == baseline.settings.get(key) for key in others)
        return fits and alike and not unnamed_differences([baseline, arm])

    return [arm for arm in store.arms if arm is not baseline and is_variant(arm)]


def keys_of(lines: Sequence[str]) -> set[str]:
    return {key_of(term) for line in lines for term in line.split()}
