"""Which loss segments best? Reads the arms of `workbench sweep study=losses`.

Run `python measurements/losses_read.py [STORE]`, or `workbench read losses [STORE]`.
"""

from workbench import Store, Study, Table, run_reader

COLUMNS = [
    *("seeds", "capped", "mean", "gap", "difference", "interval", "multiple", "verdict"),
    *("flagged_difference", "flagged_multiple", "flagged_verdict"),
]
SUBSETS = {"clean": "flagged=false", "flagged": "flagged=true"}


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, "losses", yardsticks=True)
    return {
        "losses": study.paired("Losses", COLUMNS, SUBSETS, beside="cldice", ranked=True),
        "budget": study.at_common_budget("Losses at the budget that every arm reached"),
    }


if __name__ == "__main__":
    run_reader(__file__)
