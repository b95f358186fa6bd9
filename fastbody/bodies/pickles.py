"""Takes arrays out of a pickle without importing or calling anything that it names.

Even NumPy's own constructors can be made to follow forged pointers. So every class in the pickle
becomes an empty record of its arguments, and arrays are rebuilt from the bytes in those records.
"""

import io
import math
import pickle
import re
from typing import Any, Self

import numpy as np

MOST_VALUES = 1 << 27  # in an array that is stored sparse
MOST_READS = 1_000_000  # a model takes a few thousand, since each array is one piece

_EXPECTED = re.compile(
    r"numpy\.(ndarray|dtype|matrix)"
    r"|numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)"
    r"|(scipy\.sparse|chumpy)\.[\w.]+"
    r"|copy_?reg\._reconstructor|_codecs\.encode|collections\.OrderedDict"
    r"|(__builtin__|builtins)\.(object|set|frozenset|bytes)"
)


class _Record(dict[Any, Any]):
    """What the pickle would have made: a class's name, its arguments, its state and its items."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __init__(self, *arguments: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class _Source(io.BytesIO):
    """Gives up on a pickle of countless small pieces."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > MOST_READS:
            raise ValueError("it holds far more objects than a body model")
        return super().read(size)


class _Reader(pickle._Unpickler):
    """The unpickler in C reserves whatever memory a damaged length asks for; this one does not."""

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]
    }

    def find_class(self, module: str, name: str) -> type:
        if not _EXPECTED.fullmatch(wanted := f"{module}.{name}"):
            raise ValueError(f"it asks to run {wanted[:80]!r}, which no body model needs")
        return type(name, (_Record,), {})


def unpickle(content: bytes) -> Any:
    """Return plain values and records, for `to_array`. Damage can raise any kind of exception."""
    try:
        return _Reader(_Source(content), encoding="latin1").load()
    except (EOFError, KeyError) as error:
        raise ValueError("it is cut short, or is not a pickle") from error


def to_array(value: Any) -> np.ndarray:
    """Rebuild a NumPy, SciPy sparse or chumpy array as a dense one of plain numbers."""
    if not isinstance(value, _Record):
        raise ValueError(f"it is a {type(value).__name__}, not an array")
    kind, state = type(value).__name__, value.state
    if kind == "_reconstructor":  # how protocols 0 and 1 make any object
        kind = value.arguments[0].__name__
    if kind == "_reconstruct":
        *_, shape, dtype, by_columns, content = state
        if isinstance(content, list) and len(content) == 1:  # one object, boxed by np.savez
            return to_array(content[0])
        return _numbers(content, dtype, shape, "F" if by_columns else "C")
    if kind == "_frombuffer":
        return _numbers(*value.arguments)
    if kind == "Ch":
        return to_array(state["x"])
    if kind == "Select":
        chosen = to_array(state["a"]).ravel()[to_array(state["idxs"])]
        return chosen.reshape(state.get("preferred_shape") or -1)
    if re.fullmatch(r"(csc|csr|coo)_(matrix|array)", kind):
        return _dense(kind[:3], state)
    raise ValueError(f"it is a {kind}, not an array")


def _numbers(content: Any, dtype: _Record, shape: Any, order: Any) -> np.ndarray:
    code = dtype.state[1] + dtype.arguments[0]
    if not re.fullmatch(r"[<>|=][fiub][1248]", code):
        raise ValueError("it holds other things than numbers")
    if isinstance(content, _Record):  # how Python 3 writes bytes for Python 2
        content = content.arguments[0] if content.arguments else b""
    if isinstance(content, str):
        content = content.encode("latin1")
    return np.frombuffer(content, code).reshape(shape, order=order)


def _dense(layout: str, state: dict[str, Any]) -> np.ndarray:
    """SciPy would trust the indices; NumPy checks them."""
    shape = tuple(map(int, state.get("_shape") or state["shape"]))
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(f"it has more than {MOST_VALUES:,} values")
    values, dense = to_array(state["data"]), np.zeros(shape)
    if layout == "coo":
        where = tuple(map(to_array, state.get("coords") or (state["row"], state["col"])))
    else:
        lines = np.searchsorted(to_array(state["indptr"]), np.arange(len(values)), "right") - 1
        where = (lines, to_array(state["indices"]))[:: 1 if layout == "csr" else -1]
    np.add.at(dense, where, values)
    return dense
