"""Settings as factors: an arm's value of each, and the arms that differ in nothing else."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.messages import UserError, some
from workbench.store.arms import Arm, key_of, term


def level(arm: Arm, key: str) -> str:
    """As text. An outside arm has the settings that its name spells, as in `unet lr=0.01`."""
    if arm.trainer:
        return term("", arm.setting(key))[1:]
    return dict(word.partition("=")[::2] for word in arm.info.label.split()).get(key, "null")


def value_of(arm: Arm, key: str) -> str:
    """As its runs had it: for `auto`, what was planned, which may differ between folds."""
    plans = [run.info.training.plan for run in arm.runs if run.info.training]
    planned = [term("", plan[key])[1:] for plan in plans if key in plan]
    return " or ".join(dict.fromkeys(planned)) or level(arm, key)


def choices(arm: Arm) -> list[str]:
    """The words that make the arm what it is."""
    return sorted(arm.changes) if arm.trainer else arm.info.label.split()


def alike_but_for(arms: Sequence[Arm], keys: Sequence[str]) -> list[list[Arm]]:
    groups = defaultdict(list)
    for arm in arms:
        rest = frozenset(word for word in choices(arm) if key_of(word) not in keys)
        # A budget can come from the machine, unchosen. It is also part of a recipe.
        budget = None if {"budget", "recipe"} & set(keys) else arm.settings.get("budget")
        groups[rest, budget, bool(arm.trainer)].append(arm)
    return list(groups.values())


def varied_keys(arms: Sequence[Arm]) -> list[str]:
    keys = sorted({key_of(word) for arm in arms for word in choices(arm)})
    return [key for key in keys if len({level(arm, key) for arm in arms}) > 1]


def read_keys(asked: str | Sequence[str], arms: Sequence[Arm]) -> list[str]:
    """The settings in a text such as `loss,augment`. Each must vary among the arms."""
    text = asked if isinstance(asked, str) else ",".join(asked)
    keys = list(dict.fromkeys(key.strip() for key in text.split(",") if key.strip())) or [text]
    for key in keys:
        if len({level(arm, key) for arm in arms}) < 2:
            varied = some(varied_keys(arms), 12)
            raise UserError(
                f"The arms do not differ in a setting '{key}'. "
                + (f"Choose from {varied}." if varied else "Sweep it, or name it in each arm.")
            )
    return keys
