"""Reading a pickled networkx graph without running anything that the file names.

Every name on the allow-list leads to an inert stand-in. So networkx need not be installed, its
version does not matter, and no state from the file reaches NumPy's own unpickling code.
"""

import pickle
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from workbench.messages import UserError

MAX_BYTES = 10**9


class Graph:
    """Receives the attributes of a `networkx.Graph`."""


class View:
    """A view that networkx cached on the graph. It repeats what the graph holds."""

    def __setstate__(self, state: object) -> None:
        pass


class Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code  # the byte order


class Array:
    __slots__ = ("content", "dtype")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, _, self.dtype, _, self.content = state

    def flat(self) -> Any:
        if isinstance(self.content, list):  # an array of objects
            return self.content
        return np.frombuffer(self.content, _plain_dtype(self.dtype.code)).tolist()


@cache
def _plain_dtype(code: str) -> np.dtype:
    return np.dtype(code)  # `frombuffer` refuses any that holds objects


def _empty_array(*ignored: object) -> Array:
    return Array()


def _buffered_array(content: bytes, dtype: Dtype, *layout: object) -> Array:
    array = Array()
    array.content, array.dtype = content, dtype
    return array


def _scalar(dtype: Dtype, content: bytes) -> object:
    return np.frombuffer(content, _plain_dtype(dtype.code)).item() if content else ""


def _latin1(text: str, encoding: str) -> bytes:
    return text.encode("latin1")


def _instance(kind: type[Graph | View], *ignored: object) -> object:
    return kind()


ALLOWED: dict[str, Any] = {
    "networkx.classes.graph.Graph": Graph,
    "networkx.classes.coreviews.AdjacencyView": View,
    "networkx.classes.coreviews.AtlasView": View,
    "networkx.classes.reportviews.DegreeView": View,
    "networkx.classes.reportviews.EdgeDataView": View,
    "networkx.classes.reportviews.EdgeView": View,
    "networkx.classes.reportviews.NodeDataView": View,
    "networkx.classes.reportviews.NodeView": View,
    "builtins.dict": dict,  # networkx 2 keeps its dict factories on the graph
    "numpy.dtype": Dtype,
    "numpy.ndarray": Array,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _buffered_array,
    # How protocols before 3 spell bytes, and those before 2 an instance.
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",
    "copyreg._reconstructor": _instance,
    "builtins.object": View,
}
OLD_MODULES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = ALLOWED.get(f"{OLD_MODULES.get(module, module)}.{name}")
        if found is None:
            raise pickle.UnpicklingError(
                f"it names {f'{module}.{name}'!r}, which is not on the allow-list and was not run"
            )
        return found


def load_graph(path: Path) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Each node's attributes, in the file's order, and each node's neighbours."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB. Check the path.")
    with path.open("rb") as file:
        try:
            graph = _AllowListUnpickler(file).load()
            if not isinstance(graph, Graph):
                raise pickle.UnpicklingError(f"it holds a {type(graph).__name__}")
            state = vars(graph)
            return (
                (state["_node"], state["_adj"])
                if "_adj" in state
                else (state["node"], state["adj"])
            )
        except Exception as error:  # a damaged pickle can raise anything
            raise UserError(
                f"{path} is refused as a skeleton file: {error}. Give a pickle of one "
                "networkx.Graph that holds only plain values and NumPy arrays."
            ) from error
