"""Reads PLY and OFF, whose faces may differ in their number of corners."""

import codecs
import re
import struct
from typing import NamedTuple

import numpy as np

from fastbody.scans.rows import CUT_OFF, Rows
from fastbody.scans.soup import Mesh, ScanError
from fastbody_kernels.text import Lines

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
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = ("vertex_indices", "vertex_index")


class _Field(NamedTuple):
    name: str
    item: str  # a type code that both struct and NumPy know
    counter: str | None  # that of the length, if it is a list


class _Element(NamedTuple):
    name: str
    size: int
    fields: list[_Field]

    @property
    def corners(self) -> str:
        return next(f.name for f in self.fields if f.name in _CORNERS or len(self.fields) == 1)


def read_ply(data: bytes) -> Mesh:
    """Damage raises errors of several kinds."""
    start = data.index(b"\n", data.index(b"\nend_header") + 1) + 1
    header = data[:start].removeprefix(codecs.BOM_UTF8).lower().splitlines()
    lines = list(filter(None, (line.decode("latin-1").split() for line in header)))
    order = next(_ORDERS[words[1]] for words in lines if words[0] == "format")
    elements: list[_Element] = []
    for word, *rest in lines:
        if word == "element":
            elements.append(_Element(rest[0], int(rest[1]), []))
        elif word == "property":
            counter = order + _TYPES[rest[1]] if rest[0] == "list" else None
            elements[-1].fields.append(_Field(rest[-1], order + _TYPES[rest[-2]], counter))
    elements = [element for element in elements if element.size > 0 and element.fields]
    return (_read_binary if order else _read_text)(data, start, elements)


def read_off(data: bytes) -> Mesh:
    """But for its header, that is a text PLY."""
    points, faces, start = off_header(data)
    vertex = _Element("vertex", points, [_Field(axis, "d", None) for axis in "xyz"])
    return _read_text(data, start, [vertex, _Element("face", faces, [_Field("", "i", "i")])])


def off_header(data: bytes) -> tuple[int, int, int]:
    """The number of vertices, that of faces, and where they begin."""
    gap = rb"(?:\s|#.*+)*+"
    if not (counts := re.match(gap + rb"\S*OFF" + gap + rb"(\d+)\s+(\d+).*\n", data)):
        raise ValueError("it has no header")
    return int(counts[1]), int(counts[2]), counts.end()


def _read_text(data: bytes, start: int, elements: list[_Element]) -> Mesh:
    lines, vertices, faces = Lines.of(data, start), np.zeros((0, 3)), np.zeros((0, 3), int)
    for element in elements:
        if len(lines) < element.size:
            raise ScanError(CUT_OFF)
        rest, lines, found = Rows.read(lines[: element.size]), lines[element.size :], {}
        for field in element.fields:
            found[field.name], rest = rest.split(1)
            if field.counter:
                found[field.name], rest = rest.split(found[field.name].columns(1)[:, 0])
        if element.name == "vertex":
            vertices = np.hstack([found[axis].columns(1) for axis in "xyz"])
        elif element.name == "face":
            faces = found[element.corners].triangles()
    return vertices, faces


def _read_binary(data: bytes, place: int, elements: list[_Element]) -> Mesh:
    vertices, faces = np.zeros((0, 3)), [np.zeros((0, 3), int)]
    for element in elements:
        groups, place = _rows(data, place, element.size, element.fields)
        if element.name == "vertex":
            (rows,) = groups
            vertices = np.stack([rows[axis] for axis in "xyz"], axis=1, dtype=float)
        elif element.name == "face":
            faces += [Rows.of(rows[element.corners]).triangles() for rows in groups]
    return vertices, np.concatenate(faces)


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
