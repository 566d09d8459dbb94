"""Train on tiles, or on shrunken images? Reads the arms of `workbench sweep study=tiling`.

Run `python measurements/tiling_read.py [STORE]`, or `workbench read tiling [STORE]`.
"""

from workbench import Store, Study, Table, run_reader

COLUMNS = [
    *("seeds", "capped", "mean", "difference", "interval", "multiple", "verdict"),
    *("clean_mean", "flagged_mean", "minutes"),
]
SUBSETS = {"clean": "flagged=false", "flagged": "flagged=true"}


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, "tiling")
    return {
        "tiling": study.paired("Tiled against resized", COLUMNS, SUBSETS),
        "rig": study.rig("The bias of scoring each arm on its own grid", ["dice", "cldice"]),
    }


if __name__ == "__main__":
    run_reader(__file__)
