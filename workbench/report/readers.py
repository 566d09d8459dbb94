"""Finding readers: short scripts with `tables(store) -> dict[str, Table]`."""

import runpy
from collections.abc import Callable
from pathlib import Path

from workbench.files import shipped
from workbench.messages import UserError, some
from workbench.report.table import Table
from workbench.store.store import Store

Reader = Callable[[Store], dict[str, Table]]


def load_reader(name: str, folder: Path = Path()) -> Reader:
    """Load a shipped reader by its name, or the user's own by a path from `folder`."""
    readers = {
        p.name.removesuffix("_read.py"): p for p in shipped("measurements").glob("*_read.py")
    }
    path = readers.get(name, folder / name)
    if path.suffix != ".py" or not path.is_file():
        raise UserError(
            f"There is no reader '{name}'. Give a .py file, or one of {some(sorted(readers), 9)}."
        )
    tables = runpy.run_path(str(path)).get("tables")
    if not callable(tables):
        raise UserError(f"{path} is not a reader: it needs a function `tables(store)`.")

    def checked(store: Store) -> dict[str, Table]:
        found = tables(store)
        if not (isinstance(found, dict) and {type(each) for each in found.values()} == {Table}):
            raise UserError(f"{path}: `tables` must return a dict of Tables, by their names.")
        return found

    return checked


def published_store(name: str = "chase") -> Path:
    path = shipped("records") / "published" / name
    if not path.is_dir():
        raise UserError("Give the path of a store: the published ones come only with a checkout.")
    return path
