"""Which loss segments best? Reads the arms of `workbench sweep study=losses`.

Run `python measurements/losses_read.py [STORE]`, or `workbench read losses [STORE]`.
"""

from workbench import Store, Study, Table, run_reader

ARMS = {
    "cce_dice": "loss=cce_dice",
    "cce": "loss=cce",
    "dice": "loss=dice",
    "focal": "loss=focal",
    "iou": "loss=iou",
    "tversky": "loss=tversky",
    "focal_tversky": "loss=focal_tversky",
    "combo": "loss=combo",
    "lovasz": "loss=lovasz",
    "generalized_dice": "loss=generalized_dice",
    "boundary 0.1": "loss=boundary loss.surface_share=0.1",
    "boundary 0.3": "loss=boundary loss.surface_share=0.3",
}
COLUMNS = [
    *("seeds", "capped", "mean", "gap", "difference", "interval", "multiple", "verdict"),
    *("flagged_difference", "flagged_multiple", "flagged_verdict"),
]
SUBSETS = {"clean": "flagged=false", "flagged": "flagged=true"}


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, ARMS, sweep="study=losses", yardsticks=True)
    return {
        "losses": study.paired("Losses", COLUMNS, SUBSETS, beside="cldice", ranked=True),
        "budget": study.at_common_budget("Losses at the budget that every arm reached"),
    }


if __name__ == "__main__":
    run_reader(__file__)
