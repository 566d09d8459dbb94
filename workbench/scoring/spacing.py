"""Refusing to set distances and volumes at one spacing against those at another."""

import numpy as np
import pandas as pd

from workbench.messages import UserError
from workbench.metrics.catalogue import unit_of

PLACE = ["split", "case", "structure"]
SLACK = 1e-3  # headers round their spacings


def refuse_other_spacings(scores: pd.DataFrame) -> None:
    """Check the scores that depend on the spacing. Dice, for one, does not."""
    definitions = scores["definition"].dropna().unique()
    measured = [each for each in definitions if unit_of(each) in ("mm", "ml")]
    require_one_spacing(scores[scores["definition"].isin(measured)])


def require_one_spacing(scores: pd.DataFrame) -> None:
    known = scores.dropna(subset="reference_spacing").drop_duplicates([*PLACE, "reference_spacing"])
    for _, rows in known[known.duplicated(PLACE, keep=False)].groupby(PLACE):
        first, *others = rows.itertuples()
        for other in others:
            sides = (row.reference_spacing.split(" x ") for row in (first, other))
            ours, theirs = (pd.to_numeric(each, errors="coerce") for each in sides)
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, SLACK, 0):
                raise UserError(
                    f"{first.case} has the spacing {first.reference_spacing} mm for {first.arm} "
                    f"(seed {first.seed}), and {other.reference_spacing} mm for {other.arm} (seed "
                    f"{other.seed}), so their distances and volumes do not compare. Score both "
                    "with the same --spacing and references."
                )
