from pathlib import Path
from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import UserError, count


def command(
    store: options.StorePath,
    retrain: Annotated[
        bool, Option("--retrain", help="Also train runs again, and compare the scores.")
    ] = False,
    arms: options.ArmsOption = None,
    seed: Annotated[int | None, Option(metavar="N", help="The seed to retrain.")] = None,
    data: options.DataOption = None,
    config_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where your own models and losses lie.")
    ] = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Check every file of every record against its digest.

    The exit status is 1 if a file is changed, missing or stray, or a retrained run differs.

    \b
    Example:
      workbench verify records/synthetic
      workbench verify records/synthetic --retrain --arms loss=dice --seed 1
    """
    import pandas as pd

    from workbench.store.layout import record_folders
    from workbench.store.store import Store
    from workbench.store.verify import store_faults
    from workbench.tables.table import Table

    if not retrain and (arms or data or config_dir or seed is not None):
        raise UserError(
            "--arms, --seed, --data and --config-dir are for retraining. Add --retrain."
        )
    records = Store(store)
    if not (folders := record_folders(store)):
        raise UserError(f"{store} holds no records. Name the folder that holds the arms' folders.")
    faults = [(f.file.relative_to(store).as_posix(), f.problem) for f in store_faults(store)]
    checked = f"{count(len(folders), 'record')} in {store}"
    if retrain and not faults:
        from workbench.sweep.entry import find_user_code
        from workbench.sweep.retrain import retrain as train_again

        find_user_code(config_dir)
        table = train_again(records, records.select(arms), seed, data)
        options.show(table, format)
        raise SystemExit(0 if table.frame["identical"].all() else 1)
    if not faults and format is Format.table:
        print(f"{checked}: every file matches its digest.")
        return
    frame = pd.DataFrame(faults, columns=["file", "problem"])
    remedy = ["Restore them from a copy, or delete their seed-N folders and make those runs again."]
    title = f"{count(len(faults), 'fault')} among {checked}"
    options.show(Table(frame, title, notes=remedy if faults else []), format)
    raise SystemExit(1 if faults else 0)
