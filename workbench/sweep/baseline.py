"""Choosing a sweep's baseline, which may be an arm that the command does not sweep."""

from collections.abc import Sequence

from workbench.messages import UserError, note
from workbench.scoring.thresholds import Threshold
from workbench.store.arms import Arm, find_arm, key_of
from workbench.store.manifests import BUILT_IN
from workbench.store.store import Store
from workbench.sweep.arms import ArmBuilder, SweptArm
from workbench.sweep.job import is_scored
from workbench.sweep.overrides import ARM_GROUPS, is_built_in, refuse_idle, split_overrides
from workbench.sweep.settings import NOT_SETTINGS, Composed
from workbench.trainers.running import evaluation_of


def choose_baseline(
    name: str | None,
    arms: Sequence[SweptArm],
    store: Store | None,
    builder: ArmBuilder,
    threshold: Threshold,
) -> SweptArm | Arm:
    """A stored arm that can stand as it is, or else an arm that the sweep must run."""
    first = arms[0]
    if name:
        name = f"trainer={name}" if name == BUILT_IN else name
        if named := find_arm(name, [Arm(arm.info) for arm in arms]):
            return next(arm for arm in arms if arm.info.id == named.id)
        known = find_arm(name, store.versions) if store else None
        if known is None:
            return _composed(name, arms, builder)
    else:
        known = store.baseline if store and len(arms) == 1 else None
        if known is None or not known.runs or known.version_key == Arm(first.info).version_key:
            return first
    if not known.trainer:
        return known
    is_pinned = bool(name and ("@" in name or name == known.id))  # this version and no other
    if not (is_pinned or "recipe=" in (name or "")) and _has_earlier_recipe(known, first.composed):
        return _on_todays_defaults(known, first, builder)
    evaluation = evaluation_of(first.dataset, threshold)
    is_ready = bool(known.runs) and all(is_scored(run, evaluation) for run in known.runs)
    if is_ready and is_pinned:
        return known
    try:
        today = builder.rebuild(known, like=first.composed)
    except UserError as error:
        raise UserError(
            f"The stored baseline, {known.info.label}, no longer fits: {error} "
            "Choose another with baseline=."
        ) from error
    if not name and today.dataset.evaluation_digest != first.dataset.evaluation_digest:
        note("The store's baseline has other validation cases, so this arm takes its place.")
        return first
    return known if is_ready and today.info.id == known.id else today


def continued_baseline(known: Arm, first: SweptArm, builder: ArmBuilder) -> SweptArm:
    """A stored baseline as an arm that can be given more seeds."""
    today = builder.rebuild(known, like=first.composed)
    if today.info.id != known.id:
        raise UserError(
            f"seed=auto adds seeds to the baseline too, and the code or data of {known.info.label}"
            f"@{known.id[:4]} has changed since it was trained. Add reuse=settings to continue "
            "it, or name it without its version to train it again."
        )
    return today


def _has_earlier_recipe(known: Arm, today: Composed) -> bool:
    """Though neither chose one, so that the table would credit a setting with the recipe's gain."""
    is_chosen = "recipe" in (*today.chosen, *known.info.overrides) or "recipe" not in today.settings
    return (
        known.trainer == BUILT_IN
        and not is_chosen
        and known.setting("recipe") != today.settings["recipe"]
    )


def _on_todays_defaults(known: Arm, first: SweptArm, builder: ArmBuilder) -> SweptArm:
    def is_input(override: str) -> bool:
        key = key_of(override)
        is_file = NOT_SETTINGS.match(key) and not key.startswith("data.recipe")
        return key in ("data", "folds") or bool(is_file)

    own = [each for each in known.arguments if not (is_input(each) or each.startswith("--"))]
    inputs = filter(is_input, first.composed.overrides)
    return builder.build(builder.composer.arm((*inputs, *own)))


def _composed(name: str, arms: Sequence[SweptArm], builder: ArmBuilder) -> SweptArm:
    """The baseline's own overrides, on top of those that all the swept arms share."""
    own, groups = split_overrides(name), (*ARM_GROUPS, "budget")
    if not all("=" in each and key_of(each).split(".")[0] in groups for each in own) or "@" in name:
        raise UserError(
            f"baseline: no arm is called '{name}'. Name one by its settings, as in "
            "baseline=loss=dice, or as `workbench list` does."
        )
    replaced = set(map(key_of, own))
    if any(map(is_built_in, own)):  # loss=dice can only mean the built-in trainer
        replaced.add("trainer")
        refuse_idle([tuple(own)])
    shared = [
        each
        for each in arms[0].composed.overrides
        if all(each in arm.composed.overrides for arm in arms)
        and not {key_of(each), key_of(each).split(".")[0]} & replaced
    ]
    return builder.build(builder.composer.arm((*shared, *own)))
