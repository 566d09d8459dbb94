"""How much of the boundary loss's surface term helps? Reads `workbench sweep study=boundary`.

Run `python measurements/boundary_read.py [STORE]`, or `workbench read boundary [STORE]`.
"""

from workbench import Store, Study, Table, run_reader

OTHER_DOSES = ["loss=boundary loss.surface_share=*"]
VERDICTS = [
    *("difference", "interval", "multiple", "verdict"),
    *("flagged_difference", "flagged_multiple", "flagged_verdict"),
]
SUBSETS = {"clean": "flagged=false", "flagged": "flagged=true"}


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, "boundary", optional=OTHER_DOSES)
    columns = ["seeds", "mean", "gap", "own_pair", *VERDICTS]
    return {
        "boundary": study.paired("Boundary dose", columns, SUBSETS, beside="cldice"),
        "doses": study.pairwise("The doses against each other", VERDICTS, SUBSETS),
    }


if __name__ == "__main__":
    run_reader(__file__)
