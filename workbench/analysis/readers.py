"""Finding readers: short scripts with `tables(store) -> dict[str, Table]`."""

import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.files import shipped
from workbench.messages import UserError, some
from workbench.store.store import Store
from workbench.tables.table import Table


@dataclass(frozen=True)
class Reader:
    path: Path
    tables: Callable[[Store], object]
    store: Path | str | None  # the script's STORE, which is read when none is given

    def __call__(self, store: Store) -> dict[str, Table]:
        found = self.tables(store)
        tables = dict(found) if isinstance(found, Mapping) else {}
        if not tables or not all(isinstance(each, Table) for each in tables.values()):
            raise UserError(f"{self.path}: `tables` must return a dict of Tables, by their names.")
        return tables


def load_reader(name: str) -> Reader:
    """Load a shipped reader by its name, or the user's own by its path."""
    readers = {
        p.name.removesuffix("_read.py"): p for p in shipped("measurements").glob("*_read.py")
    }
    path = readers.get(name, Path(name))
    if path.suffix != ".py" or not path.is_file():
        raise UserError(
            f"There is no reader '{name}'. Give a .py file, or one of {some(sorted(readers), 9)}."
        )
    script = runpy.run_path(str(path))
    if not callable(script.get("tables")):
        raise UserError(f"{path} is not a reader: it needs a function `tables(store)`.")
    return Reader(path, script["tables"], script.get("STORE"))


def published_store() -> Path:
    path = shipped("records") / "published" / "chase"
    if not path.is_dir():
        raise UserError("Give the path of a store: the published ones come only with a checkout.")
    return path
