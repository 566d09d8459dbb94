"""Finding the arms that sweep one numeric setting."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.store.arms import Arm


def has_dose(arm: Arm, setting: str) -> bool:
    return type(arm.settings.get(setting)) in (int, float)


def dose_of(arm: Arm, setting: str) -> float:
    return float(arm.settings[setting]) if has_dose(arm, setting) else 0.0


def dose_series(base: Arm, others: Sequence[Arm], setting: str) -> dict[str, list[Arm]]:
    """Arms that differ in this setting alone, by what else they set. A line joins only those."""

    def rest(arm: Arm) -> str:
        terms = (term for term in arm.changes if not term.startswith(f"{setting}="))
        return " ".join(sorted(terms)) or "otherwise default"

    if base.settings.get(setting) is not None and not has_dose(base, setting):
        return {}
    groups = defaultdict(list)
    for arm in others:
        if arm.runs and has_dose(arm, setting):
            groups[rest(arm)].append(arm)
    return {
        name: [base, *group] if name == rest(base) or not has_dose(base, setting) else group
        for name, group in groups.items()
        if any(dose_of(arm, setting) != dose_of(base, setting) for arm in group)
    }


def dose_settings(base: Arm, others: Sequence[Arm]) -> list[str]:
    """The numeric settings that a sweep has moved away from the baseline's."""
    keys = sorted({key for arm in [base, *others] for key in arm.info.overrides})
    return [key for key in keys if dose_series(base, others, key)]
