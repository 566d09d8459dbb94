"""Where does the baseline fail? Dice by disease and image quality, pooled and case by case.

Run `python measurements/quality_read.py [STORE]`, or `workbench read quality [STORE]`.
"""

from workbench import Store, Study, Table, run_reader


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, yardsticks=True)
    group = study.attribute("disease", "group")
    found = {"groups": study.summary("Dice, pooled and per case", by=group)}
    if study.attribute("flagged"):
        found["quality"] = study.summary("Dice by image quality", by=group, within="flagged")
    return found


if __name__ == "__main__":
    run_reader(__file__)
