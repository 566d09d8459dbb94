"""Arms, their names, and finding one by its name."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.messages import UserError, note, some
from workbench.store.attempts import Attempt
from workbench.store.layout import SEED_RULE_FILE
from workbench.store.manifests import BUILT_IN, ArmInfo, RunInfo, SeedRule, read_manifest
from workbench.store.record import Run

GROUPS = ("trainer", "loss", "model", "grid", "data")
# The groups whose default follows the recipe, with the value of an arm that does not name them.
RECIPE_GROUPS = {"recipe": "epochs", "budget": None, "optimiser": "adam", "augment": "flips"}
OF_THE_MACHINE = ("trainer.python",)  # settings that a run needs, but that do not make an arm
OWN_LAYOUTS = ("folder", "csv", "nnunet")  # the values of `data` that name no known data set
FROM_FILE = "file"  # data.folds, where a file lists them: the data's digest covers its contents


@dataclass(eq=False)
class Arm:
    info: ArmInfo
    runs: list[Run] = field(default_factory=list)
    unfinished: list[Attempt] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def settings(self) -> dict[str, Any]:
        return self.info.settings

    def setting(self, key: str) -> Any:
        implied = {**RECIPE_GROUPS, "trainer": BUILT_IN} if self.trainer == BUILT_IN else {}
        return self.settings.get(key, implied.get(key))

    @property
    def trainer(self) -> str | None:
        """What a sweep would train it with. None where its predictions were made elsewhere."""
        return self.info.trainer

    @property
    def arguments(self) -> list[str]:
        """What `workbench sweep` last took to make it, but for the seeds and the store."""
        made: Sequence[RunInfo | Attempt] = [run.info for run in self.runs] or self.unfinished
        return (max(made, key=lambda each: each.created).arm if made else self.info).arguments

    @property
    def own_code(self) -> list[str]:
        """The classes, functions or command from outside the workbench that its settings name."""
        keys = "_target_", "trainer.command"
        targets = {str(value) for key, value in self.settings.items() if key.endswith(keys)}
        return sorted(t for t in targets if not t.startswith(("workbench.", "torch.optim.")))

    @property
    def folds(self) -> list[str]:
        """Every fold that a seed needs, whether or not it has begun. Empty without folds."""
        made: list[RunInfo | Attempt] = [*(run.info for run in self.runs), *self.unfinished]
        named = [*self.info.folds, *(f for each in made for f in (*each.arm.folds, each.fold))]
        return [fold for fold in dict.fromkeys(named) if fold is not None]

    @property
    def seeds(self) -> list[int]:
        """The seeds that have a record in every fold."""
        held, needed = Counter(run.seed for run in self.runs), len(self.folds)
        return sorted(seed for seed, runs in held.items() if runs >= needed)

    @cached_property
    def seed_rule(self) -> SeedRule | None:
        """How `seed=auto` chose its number of seeds. The file lies beside its runs."""
        paths = {run.folder.parent / SEED_RULE_FILE for run in self.runs}
        rules = [read_manifest(path, SeedRule) for path in sorted(paths) if path.exists()]
        return max(rules, key=lambda rule: rule.max_seeds, default=None)

    @property
    def has_history(self) -> bool:
        return any(run.has_history for run in self.runs)

    @property
    def kept_masks(self) -> bool:
        return any(run.kept_masks for run in self.runs)

    @property
    def is_resized(self) -> bool:
        """Its model saw another grid than the source's."""
        return self.settings.get("grid.kind", self.settings.get("grid")) == "resized"

    @property
    def last_worked_on(self) -> str:
        times = [run.info.created for run in self.runs] or [a.created for a in self.unfinished]
        return max(times, default="")

    @cached_property
    def version_key(self) -> str:
        """Shared by the versions of an arm: the same settings on other code or data."""
        if not self.trainer:
            return self.info.label
        chosen = {
            key: value
            for key, value in self.settings.items()
            if value is not None and key not in OF_THE_MACHINE
        }
        return json.dumps(chosen, sort_keys=True)

    @property
    def changes(self) -> set[str]:
        """The settings that left their defaults, as `key=value`."""
        return {term(key, self.settings.get(key)) for key in self.info.overrides}

    def fits(self, terms: str) -> bool:
        """Whether it has every setting of a text such as `loss=focal loss.gamma=2`."""
        pairs = [each.lstrip("+").partition("=") for each in terms.split()]
        return bool(pairs) and all(
            (key in self.settings or self.setting(key)) and _same(self.setting(key), text)
            for key, _, text in pairs
        )


def term(key: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return f"{key}={text}"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _same(value: object, text: str) -> bool:
    if term("", value) in (f"={text}", f"={text.lower()}"):
        return True
    try:
        return isinstance(value, int | float) and float(text) == value
    except ValueError:
        return False


def current_versions(arms: Sequence[Arm]) -> list[Arm]:
    """One version of each arm: those that belong together and hold the most runs, or the newest.

    So a few runs on new code or data hide no finished comparison.
    """
    versions = defaultdict(list)
    for arm in arms:
        versions[arm.version_key].append(arm)
    if len(versions) == len(arms):
        return list(arms)
    basis = {arm: _basis(arm) for arm in arms}

    def agree(one: Arm, other: Arm) -> bool:
        return all(basis[other].get(key, value) == value for key, value in basis[one].items())

    def around(anchor: Arm) -> list[Arm]:
        def merit(arm: Arm) -> tuple[bool, bool, int, str]:
            return bool(arm.runs), agree(anchor, arm), len(arm.runs), arm.last_worked_on

        return [max(each, key=merit) for each in versions.values()]

    def weight(anchor: Arm) -> tuple[int, str]:
        runs = sum(len(arm.runs) for arm in around(anchor) if agree(anchor, arm))
        return runs, anchor.last_worked_on

    anchors = [arm for each in versions.values() if len(each) > 1 for arm in each]
    chosen = around(max(anchors, key=weight))
    return [arm for arm in arms if arm in chosen]


def _basis(arm: Arm) -> dict[str, str | None]:
    """The digests of its data and code, each under the settings that choose that data or code."""
    data = [item for item in sorted(arm.settings.items()) if item[0].partition(".")[0] == "data"]
    training = arm.runs[0].info.training if arm.runs else None
    return {
        str([item for item in data if item[1] is not None]): arm.info.data_digest,
        str([arm.trainer, arm.own_code]): training.code_digest if training else None,
    }


def unnamed_differences(arms: Sequence[Arm]) -> list[str]:
    """Settings in which arms differ though none of them chose it: a default has changed."""
    chosen = {*GROUPS, *OF_THE_MACHINE, *(key for arm in arms for key in arm.info.overrides)}
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for arm in arms:
        for key in {*arm.settings, *RECIPE_GROUPS} - chosen:
            if (value := arm.setting(key)) is not None:  # None is a limit that is not used
                follows = ["trainer", "data", *["recipe"] * (key != "recipe")]
                follows += ["grid", "budget", "augment", key.partition(".")[0]] * ("." in key)
                seen[key, str([arm.setting(group) for group in follows])].add(repr(value))
    return sorted({key for (key, _), values in seen.items() if len(values) > 1})


def name_arms(arms: Sequence[Arm], versions: Sequence[Arm] = ()) -> dict[str, str]:
    """Name each arm, by id, with the settings that tell it from the others in view.

    One that is not the current one among `versions` carries the start of its id.
    """
    trained = [arm for arm in arms if arm.trainer]
    changed = sorted({key for arm in trained for key in arm.info.overrides})
    chosen = list(dict.fromkeys([*GROUPS, *RECIPE_GROUPS, *changed]))
    names = {arm.id: arm.info.label for arm in arms} | _by_settings(trained, chosen)
    namesakes = defaultdict(list)
    for arm in trained:
        namesakes[names[arm.id]].append(arm)
    for name, group in namesakes.items():
        if len({arm.version_key for arm in group}) > 1:  # a default itself has changed
            keys = sorted({key for arm in group for key in arm.settings})
            names |= {
                id: f"{name} {more}".strip() for id, more in _by_settings(group, keys).items()
            }
    known = {arm.id: arm for arm in [*arms, *versions]}
    current = {arm.id for arm in current_versions(list(known.values()))}
    for arm in arms:
        main = "trainer" if "trainer" in arm.settings else "loss"
        name = names[arm.id] or term(main, arm.settings.get(main))
        names[arm.id] = name if arm.id in current else f"{name}@{arm.id[:4]}"
    bearers = Counter(names.values())
    for arm in trained:  # an outside arm may be called `loss=focal` too, and keeps its name
        if bearers[names[arm.id]] > 1:
            names[arm.id] += f"@{arm.id[:4]}"
    return names


def _by_settings(arms: Sequence[Arm], keys: Sequence[str]) -> dict[str, str]:
    def family(arm: Arm, key: str) -> tuple[str, object]:
        # `loss.gamma` only tells apart arms that have the same `loss`
        group = arm.setting(key.split(".")[0]) if "." in key else None
        follows_recipe = key == "model" or key not in (*GROUPS, "recipe")
        recipe = arm.setting("recipe") if follows_recipe else None
        return key, (group, recipe, None if key == "trainer" else arm.setting("trainer"))

    seen = defaultdict(set)
    for arm in arms:
        for key in keys:
            seen[family(arm, key)].add(term(key, arm.setting(key)))

    changes = defaultdict(list)
    for arm in arms:
        changes[arm.setting("trainer")].append(arm.changes)
    common = {trainer: set.intersection(*each) for trainer, each in changes.items()}
    of_all = set.intersection(*common.values()) if arms else set()

    def telling(arm: Arm, key: str) -> bool:
        value = arm.setting(key)
        if key == "trainer":  # where it varies, `trainer.lr=0.1` would not say whose
            return len(common) > 1
        if key in arm.info.overrides:
            shared = of_all if key.startswith("data") else common[arm.setting("trainer")]
            return term(key, value) not in shared
        return value is not None and len(seen[family(arm, key)]) > 1

    return {
        arm.id: " ".join(term(key, arm.setting(key)) for key in keys if telling(arm, key))
        for arm in arms
    }


def find_arm(name: str, arms: Sequence[Arm]) -> Arm | None:
    """The arm that a name means: the plainest that fits, in its current version."""
    fitting = [arm for arm in arms if arm.id == name] or _fitting(name, arms)
    if not fitting and "@" in name:
        name, _, version = name.rpartition("@")
        versions = [arm for arm in arms if arm.id.startswith(version)]
        fitting = _fitting(name, versions) if name else versions
    if not fitting:
        return None
    current = current_versions(arms)
    by_merit = sorted(fitting, key=lambda arm: (arm in current, arm.last_worked_on))
    meant = [arm for arm in fitting if arm in {a.version_key: a for a in by_merit}.values()]
    plainest = [a for a in meant if all(a.changes <= other.changes for other in meant)]
    if len(plainest) != 1:
        names = name_arms(arms)
        choices = some((f"'{names[arm.id]}'" for arm in meant), 8)
        raise UserError(f"'{name}' fits several arms: {choices}. Name one of them.")
    (arm,) = plainest
    if others := [a for a in fitting if a.version_key == arm.version_key and a.runs and a != arm]:
        ids = some(f"@{other.id[:4]}" for other in others)
        note(f"'{name}' means its version @{arm.id[:4]}. It also has {ids}.")
    return arm


def _fitting(name: str, arms: Sequence[Arm]) -> list[Arm]:
    outside = [arm for arm in arms if not arm.trainer and arm.info.label == name]
    if not outside and "=" not in name and name[:1].isalpha():  # `focal` for loss=focal
        names = name_arms(current_versions(arms)).values()
        terms = {each for own in names for each in own.split() if each.endswith(f"={name}")}
        return [arm for arm in arms if any(map(arm.fits, terms))]
    return outside or [arm for arm in arms if arm.fits(name)]
