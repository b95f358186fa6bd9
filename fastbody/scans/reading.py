"""Reads a mesh file's triangles, and nothing else: no material, texture or other file."""

import codecs
import io
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fastbody.scans.ply import off_header, read_off, read_ply
from fastbody.scans.rows import CUT_OFF, NO_VERTEX, Rows
from fastbody.scans.soup import Mesh, ScanError
from fastbody_kernels.text import Lines

MOST_FACES = 12_000_000
MOST_BYTES = 3_000_000_000

_FACET = np.dtype([("normal", "<f", 3), ("corners", "<f", (3, 3)), ("spare", "<H")])

logging.getLogger("trimesh").addHandler(logging.NullHandler())  # it warns with tracebacks


def read_mesh(path: Path) -> Mesh:
    """Return finite vertices [V, 3], under their nodes' transforms, and triangles [F, 3]."""
    kind = path.suffix.lower()[1:]
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ScanError(f"the file is past the limit of {MOST_BYTES / 1e9:.0f} GB")
        data = path.read_bytes()
    except OSError as error:
        raise ScanError(f"cannot be read: {error.strerror}") from None
    if not data or data.isspace():
        raise ScanError("the file is empty")
    if kind in ("obj", "off"):
        data = data.removeprefix(codecs.BOM_UTF8)
    try:
        declared = _DECLARED[kind](data)
        _check_size(declared)
        vertices, faces = _parse(data, kind)
    except ScanError:
        raise
    except Exception as error:  # the parsers raise whatever the damage happens to cause
        raise ScanError(f"damaged, cut off, or no {kind.upper()} file ({error!s:.80})") from None

    if not len(faces) and not declared:
        raise ScanError("a point cloud, without faces" if len(vertices) else "it holds no mesh")
    _check_size(len(faces))
    if len(faces) < declared * (kind != "obj") or not len(faces) or faces.max() >= len(vertices):
        raise ScanError("the file is damaged or cut off: faces or vertices are missing")
    if faces.min() < 0:
        raise ScanError(NO_VERTEX)
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    if kind == "obj" and not data.endswith(b"\n") and used.mean() < 0.995:
        raise ScanError(CUT_OFF)
    vertices[~used] = 0
    if not np.abs(vertices).max() < 1e12:
        raise ScanError("it has coordinates that are NaN, infinite, or no numbers at all")
    return vertices, faces


def _check_size(faces: int) -> None:
    if faces > MOST_FACES:
        raise ScanError(f"{faces:,} faces, past the limit of {MOST_FACES:,}; decimate it first")


def _parse(data: bytes, kind: str) -> Mesh:
    readers = {"obj": _read_obj, "ply": read_ply, "stl": _read_stl, "glb": _read_glb}
    return readers.get(kind, read_off)(data)


def _read_obj(data: bytes) -> Mesh:
    """Only positions and corners, so that no seam, group or material splits the mesh."""
    lines = Lines.of(re.sub(rb"\\[\r\n]+", b" ", data) if b"\\" in data else data)
    points, polygons = lines.named(b"v"), lines.named(b"f")
    corners = Rows.read(polygons)
    if (corners.sizes[-1:] < 3).any():
        raise ScanError(CUT_OFF)
    numbers = corners.numbers
    if (backward := numbers < 0).any():  # those count back from the latest vertex
        seen = np.searchsorted(points.starts, polygons.starts).repeat(corners.sizes)
        numbers[backward] += seen[backward] + 1
    numbers -= 1
    return Rows.read(points).columns(3), corners.triangles()


def _read_stl(data: bytes) -> Mesh:
    if (count := _binary_stl_faces(data)) is None:
        vertices = Rows.read(Lines.of(data).named(b"vertex")).columns(3)
    else:
        vertices = np.frombuffer(data, _FACET, count, 84)["corners"].astype(float).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def _read_glb(data: bytes) -> Mesh:
    import trimesh  # slow to import, and no other format needs it

    scene = trimesh.load_scene(io.BytesIO(data), "glb", process=False, skip_materials=True)
    nodes = [scene.graph[node] for node in scene.graph.nodes_geometry]
    placed = [(matrix, scene.geometry[name]) for matrix, name in nodes]
    _check_size(sum(len(getattr(mesh, "faces", ())) for _, mesh in placed))
    meshes = [(matrix, mesh) for matrix, mesh in placed if len(getattr(mesh, "faces", ()))]
    vertices, faces = [np.zeros((0, 3))], [np.zeros((0, 3), int)]
    first = 0
    for matrix, mesh in meshes or placed[:1]:
        vertices.append(trimesh.transform_points(np.asarray(mesh.vertices), matrix))
        sense = -1 if np.linalg.det(matrix) < 0 else 1  # a mirror turns faces inside out
        faces += [np.asarray(mesh.faces)[:, ::sense] + first] if meshes else []
        first += len(vertices[-1])
    return np.concatenate(vertices), np.concatenate(faces)


def _binary_stl_faces(data: bytes) -> int | None:
    """Some writers add a few bytes at the end."""
    count = int.from_bytes(data[80:84], "little")
    return count if 0 <= len(data) - (84 + 50 * count) < 50 else None


def _stl_faces(data: bytes) -> int:
    if (count := _binary_stl_faces(data)) is not None:
        return count
    if b"endsolid" not in data[-1000:].lower():
        raise ScanError("the file is cut off, or is no STL file")
    return data.count(b"endfacet")


def _glb_faces(data: bytes) -> int:
    """The triangles of its largest piece. Copies of pieces are counted once they are placed."""
    header = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    if packed := [name for name in header.get("extensionsRequired", ()) if "compression" in name]:
        raise ScanError(f"it is compressed with {packed[0]}; export it without compression")
    pieces = (piece for mesh in header.get("meshes", ()) for piece in mesh["primitives"])
    lists = (p.get("indices", p["attributes"]["POSITION"]) for p in pieces if p.get("mode", 4) == 4)
    return max((header["accessors"][number]["count"] // 3 for number in lists), default=0)


def _ply_faces(data: bytes) -> int:
    match = re.search(rb"\nelement\s+face\s+(\d+)", data[:100_000])
    return int(match[1]) if match else 0


# How many faces a file says that it has, found without parsing them.
_DECLARED: dict[str, Callable[[bytes], int]] = {
    "obj": lambda data: data.count(b"\nf "),
    "ply": _ply_faces,
    "stl": _stl_faces,
    "glb": _glb_faces,
    "off": lambda data: off_header(data)[1],
}
