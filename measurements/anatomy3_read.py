"""Who won each structure at VISCERAL Anatomy3, and where do Dice and distance disagree?

With no store, it reads the means that the organisers published.
"""

from pathlib import Path

from workbench import Store, Table, leaderboard, run_reader

STORE = Path(__file__).parent  # what is read when no store is given
MEANS = "anatomy3_published.csv"
CREDIT = (
    "Means from Tables 1 and 2 of Goksel et al., Overview of the VISCERAL Challenge at ISBI 2015."
)
MISPRINT = "Jimenez's 0.355 for the CT left rectus abdominis is as printed, and may be a misprint."


def tables(store: Store) -> dict[str, Table]:
    if not (store.path / MEANS).exists():
        return leaderboard(store, rules="anatomy3").tables
    published = leaderboard(store.path / MEANS).tables
    published["distances"].notes.append(MISPRINT)
    for table in published.values():
        table.notes.append(CREDIT)
    return published


if __name__ == "__main__":
    run_reader(__file__)
