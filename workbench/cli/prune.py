from typing import Annotated

from typer import Abort, Option, confirm

from workbench.cli import options
from workbench.messages import UserError, count, note, some


def command(
    store: options.StorePath,
    arms: options.ArmsOption = None,
    seed: Annotated[
        list[int] | None, Option(metavar="N", help="Only this seed's runs. Repeat it for several.")
    ] = None,
    remove: Annotated[
        bool, Option("--remove", help="Delete the runs whole, scores included.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Free the space of weights and kept masks, or remove arms or runs.

    Scores stay unless --remove is given. `rescore` and `predict` need what is pruned.

    \b
    Example:
      workbench prune records/synthetic
      workbench prune records/synthetic --arms loss=focal --remove
      workbench prune records/liver --arms 2d --seed 1 --remove
    """
    import pandas as pd
    from rich.filesize import decimal

    from workbench.store.prune import artifacts_of, dead_drafts, runs_of
    from workbench.store.store import Store
    from workbench.tables.table import Column, Table

    if remove and not arms:
        raise UserError("--remove deletes records for good. Name the arms, with --arms.")
    records = Store(store)
    chosen = records.select(arms) if arms else records.versions
    names = records.names(list(dict.fromkeys([*records.arms, *chosen])))
    find, what = (runs_of, "whole runs") if remove else (artifacts_of, "weights and masks")
    held = {each.seed for each in runs_of(store, chosen) if each.seed is not None}
    if unknown := set(seed or []) - held:
        raise UserError(f"No run has seed {some(unknown)}. Choose from {some(sorted(held), 12)}.")
    groups = [(names[arm.id], what, find(store, [arm], seed)) for arm in chosen]
    if busy := [name for name, _, found in groups if any(each.is_in_use(store) for each in found)]:
        if remove:
            raise UserError(f"{some(busy)} is running. Stop its sweep, and then remove it.")
        note(f"In use by a sweep, and left alone: runs of {some(busy)}.")
    groups.append(("", "abandoned drafts", dead_drafts(store)))
    rows, removals = [], []
    for name, kind, found in groups:
        if free := [each for each in found if not each.is_in_use(store)]:
            seeds = some(sorted({each.seed for each in free if each.seed is not None}), 10)
            rows.append((name, seeds, kind, sum(each.size for each in free)))
            removals += free
    if not removals:
        note(f"{store} has nothing to prune.")
        return
    frame = pd.DataFrame(rows, columns=["arm", "seeds", "what", "bytes"])
    columns = [Column(key, key) for key in ("arm", "seeds", "what")]
    columns.append(Column("bytes", "size", lambda row: decimal(row["bytes"])))
    title = f"To delete from {store}: {decimal(int(frame['bytes'].sum()))}"
    losing_baseline = remove and any(
        arm is records.baseline and all(run.seed in (seed or held) for run in arm.runs)
        for arm in chosen
    )
    notes = ["This removes the store's baseline: name another with --baseline."] * losing_baseline
    options.show(Table(frame, title, columns, notes), options.Format.table)
    if not (yes or _agreed()):
        note("Nothing was deleted. Pass --yes to go ahead without the question.")
        raise SystemExit(1)
    if kept := [each.folder for each in removals if not each.carry_out(store)]:
        note(f"Claimed by a sweep meanwhile, and left alone: {some(kept)}.")
    note(f"Deleted {count(len(removals) - len(kept), 'folder')}.")


def _agreed() -> bool:
    try:
        return confirm("Delete these for good?", err=True)
    except Abort:  # no terminal to answer from
        note("")
        return False
