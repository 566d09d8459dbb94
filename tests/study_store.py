"""A made-up store that holds the three shipped studies."""

import numpy as np
import pandas as pd
from support import write_arm, write_study

LOSSES = "cce dice focal iou tversky focal_tversky combo lovasz generalized_dice".split()  # noqa: SIM905
CASES = 12
FLAGGED = np.arange(CASES) % 3 == 0
EASE = np.linspace(0.70, 0.84, CASES)
GROUPS = {"flagged": np.where(FLAGGED, "true", "false"), "disease": ["amd", "normal"] * 6}
SUBJECTS = {"subject": [f"child{n // 2}" for n in range(CASES)]}


def scores(shift=0.0, seeds=3, noise=0.001):
    """Seeds by cases, `shift` above the cases' ease. The same arguments give the same noise."""
    rng = np.random.default_rng([int(1e6 * (1 + np.mean(shift))), seeds])
    return EASE + shift + rng.normal(0, noise, (seeds, CASES))


def write_layers(store, settings, layers, attributes=GROUPS, **keywords):
    """Record an arm with several (metric, grid) layers of seeds by cases."""
    one = pd.DataFrame({"case": [f"case{n:03}" for n in range(CASES)]} | attributes)
    rows = pd.concat(one.assign(metric=m, definition=m, grid=grid) for m, grid in layers)
    values = np.concatenate(list(layers.values()), axis=-1)
    return write_arm(store, settings, values, **rows.to_dict("list"), **keywords)


def write_study_arm(store, settings, shift, attributes=GROUPS, **keywords):
    """Its clDice is 0.02 above its Dice. On the model's grid Dice gains 0.03, clDice loses 0.01."""
    dice = scores(shift)
    layers = {("dice", "source"): dice, ("cldice", "source"): dice + 0.02}
    if settings.get("grid") == "resized":
        layers |= {("dice", "model"): dice + 0.03, ("cldice", "model"): dice + 0.01}
    return write_layers(store, settings, layers, attributes, **keywords)


def write_studies(store, attributes=GROUPS, extra=None):
    def arm(settings, shift, **keywords):
        return write_study_arm(store, settings | (extra or {}), shift, attributes, **keywords)

    losses = {"cce_dice": (baseline := arm({"loss": "cce_dice"}, 0.0))}
    for place, loss in enumerate(LOSSES):
        capped = {"stop_reason": "cap", "kept_step": 30} if loss == "iou" else None
        losses[loss] = arm({"loss": loss}, 0.01 * (place - 4.5), training=capped)
    low = arm({"loss": "boundary", "loss.surface_share": 0.1}, -0.02 - 0.03 * FLAGGED)
    high = arm({"loss": "boundary", "loss.surface_share": 0.3}, -0.06)
    capped = arm({"grid": "resized"}, np.where(FLAGGED, 0.04, -0.02))
    matched = arm({"grid": "resized", "train.epoch_steps": 10}, 0.004)
    write_study(store, "losses", losses | {"boundary 0.1": low, "boundary 0.3": high})
    write_study(store, "boundary", {"share 0": baseline, "share 0.1": low, "share 0.3": high})
    tiling = {"tiled": baseline, "resized, same cap": capped, "resized, matched steps": matched}
    write_study(store, "tiling", tiling)
    return store
