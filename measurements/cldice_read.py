"""Does clDice say anything that Dice does not? The baseline's predictions under each definition.

Run `python measurements/cldice_read.py [STORE]`, or `workbench read cldice [STORE]`.
"""

from workbench import Store, Study, Table, run_reader

DEFINITIONS = [
    "cldice",  # peels until nothing is left
    "cldice(peels=5)",
    "cldice(peels=12)",
    "cldice(peels=5,erosion=square)",
    "cldice(peels=12,erosion=square)",
]


def tables(store: Store) -> dict[str, Table]:
    study = Study(store, yardsticks=True)
    return {"cldice": study.agreement("clDice beside Dice", DEFINITIONS)}


if __name__ == "__main__":
    run_reader(__file__)
