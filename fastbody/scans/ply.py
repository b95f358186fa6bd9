"""Reads binary PLY, whose faces may differ in their number of corners. trimesh's may not."""

import codecs
import struct
from typing import NamedTuple

import numpy as np

_TYPES = {
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = ("vertex_indices", "vertex_index")


class _Field(NamedTuple):
    name: str
    item: str  # a type code that both struct and NumPy know
    counter: str | None  # that of the length, if it is a list


def split_header(data: bytes) -> tuple[list[list[str]], int]:
    """Return the words of each header line, and where the data begins."""
    start = data.index(b"\n", data.index(b"\nend_header") + 1) + 1
    header = data[:start].removeprefix(codecs.BOM_UTF8)
    lines = (line.decode("latin-1").split() for line in header.lower().splitlines())
    return list(filter(None, lines)), start


def read_binary_ply(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices [V, 3] and triangles [F, 3]. Damage raises errors of several kinds."""
    lines, place = split_header(data)
    elements: list[tuple[str, int, list[_Field]]] = []
    order = next(_ORDERS[words[1]] for words in lines if words[0] == "format")
    for word, *rest in lines:
        if word == "element":
            elements.append((rest[0], int(rest[1]), []))
        elif word == "property":
            counter = order + _TYPES[rest[1]] if rest[0] == "list" else None
            elements[-1][2].append(_Field(rest[-1], order + _TYPES[rest[-2]], counter))

    vertices, faces = np.zeros((0, 3)), [np.zeros((0, 3), int)]
    for name, count, fields in elements:
        if count <= 0 or not fields:
            continue
        groups, place = _rows(data, place, count, fields)
        if name == "vertex":
            (rows,) = groups
            vertices = np.stack([rows[axis] for axis in "xyz"], axis=1, dtype=float)
        elif name == "face":
            corners = next(f.name for f in fields if f.name in _CORNERS or len(fields) == 1)
            faces += [_fans(rows[corners]) for rows in groups]
    return vertices, np.concatenate(faces)


def _fans(polygons: np.ndarray) -> np.ndarray:
    fan = np.array([(0, k - 1, k) for k in range(2, polygons.shape[1])], int)
    return polygons[:, fan.ravel()].reshape(-1, 3).astype(int)


def _rows(
    data: bytes, place: int, count: int, fields: list[_Field]
) -> tuple[list[np.ndarray], int]:
    """An element's rows, grouped by the lengths of their lists, and where the element ends."""
    steps = [(struct.calcsize(f.item), f.counter and struct.Struct(f.counter)) for f in fields]

    def measure(place: int) -> tuple[tuple[int, ...], int]:
        lengths: list[int] = []
        for size, counter in steps:
            if counter:
                lengths += counter.unpack_from(data, place)
                place += counter.size + size * abs(lengths[-1])
            else:
                place += size
        return tuple(lengths), place

    lengths, end = measure(place)
    if (end := place + (end - place) * count) <= len(data):
        rows = np.frombuffer(data, _layout(fields, lengths), count, place)
        counters = (rows[f"{field.name} length"] for field in fields if field.counter)
        if all((counter == counter[0]).all() for counter in counters):
            return [rows], end
    if not lengths:
        raise ValueError("it ends too early")
    groups: dict[tuple[int, ...], bytearray] = {}
    for _ in range(count):
        lengths, end = measure(place)
        groups.setdefault(lengths, bytearray()).extend(data[place:end])
        place = end
    if place > len(data):
        raise ValueError("it ends too early")
    return [np.frombuffer(rows, _layout(fields, key)) for key, rows in groups.items()], place


def _layout(fields: list[_Field], lengths: tuple[int, ...]) -> np.dtype:
    remaining, layout = iter(lengths), list[tuple]()
    for name, item, counter in fields:
        if counter:
            layout += [(f"{name} length", counter), (name, item, (next(remaining),))]
        else:
            layout.append((name, item))
    return np.dtype(layout)
