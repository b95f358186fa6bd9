"""Reads a mesh file's triangles, and nothing else: no material, texture or other file."""

import io
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from fastbody.scans.ply import read_binary_ply, split_header
from fastbody.scans.soup import ScanError

MOST_FACES = 12_000_000
MOST_BYTES = 3_000_000_000

_CUT_OFF = "the file is cut off: it ends before its last face"

logging.getLogger("trimesh").addHandler(logging.NullHandler())  # it warns with tracebacks


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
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
    if len(faces) < declared * (kind != "obj") or not len(faces) or faces.max() >= len(vertices):
        raise ScanError("the file is damaged or cut off: faces or vertices are missing")
    used = np.bincount(faces.ravel().clip(min=0), minlength=len(vertices)) > 0
    if kind == "obj" and not data.endswith(b"\n") and used.mean() < 0.995:
        raise ScanError(_CUT_OFF)
    if faces.min() < 0 or not (np.abs(vertices[used]) < 1e12).all():
        raise ScanError("it has NaN or infinite coordinates, or a face that names no vertex")
    return np.where(used[:, None], vertices, 0), faces


def _check_size(faces: int) -> None:
    if faces > MOST_FACES:
        raise ScanError(f"{faces:,} faces, past the limit of {MOST_FACES:,}; decimate it first")


def _parse(data: bytes, kind: str) -> tuple[np.ndarray, np.ndarray]:
    if kind == "ply" and re.search(rb"\nformat\s+binary", data[:100_000]):
        return read_binary_ply(data)
    if kind == "off":  # trimesh's own reader fails on faces of five corners or more
        data, kind = _off_as_ply(data), "ply"
    if kind == "ply":
        data = _plain_ply(data)
    elif kind == "obj":
        data = _plain_obj(data)
    elif kind == "stl" and (count := _binary_stl_faces(data)) is not None:
        data = data[: 84 + 50 * count]
    elif kind == "stl":
        data = data.translate(None, bytes(range(128, 256)))  # only its name can hold these
    options: dict[str, Any] = {"maintain_order": True, "fix_texture": False, "skip_materials": True}
    return _flatten(trimesh.load_scene(io.BytesIO(data), kind, process=False, **options))


def _flatten(scene: trimesh.Scene) -> tuple[np.ndarray, np.ndarray]:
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


def _plain_obj(data: bytes) -> bytes:
    """Only positions and corners, so that no seam, group or material splits the mesh."""
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n").replace(b"\t", b" ")
    data = b"\n" + re.sub(rb"\\\n+", b" ", data)
    points = re.findall(rb"\n *(v +\S+ +\S+ +\S+)", data)
    corners = re.sub(rb"/\S*", b"", b"\n".join(re.findall(rb"\n *(f [^#\n]*)", data)))
    if b"-" in corners:  # those count back from the latest vertex
        lines, seen = [], 0
        for kind, rest in re.findall(rb"\n *([vf]) ([^#\n]*)", data):
            seen += kind == b"v"
            if kind == b"f":
                numbers = (int(corner.partition(b"/")[0]) for corner in rest.split())
                lines.append(b"f " + b" ".join(b"%d" % (n + (n < 0) * (seen + 1)) for n in numbers))
        corners = b"\n".join(lines)
    if 0 < len(corners[corners.rfind(b"\n") + 1 :].split()) < 4:
        raise ScanError(_CUT_OFF)
    if re.search(rb" (0\b|-)", corners):
        raise ScanError("it has a face that names no vertex")
    return b"\n".join([*points, corners, b""])


def _off_as_ply(data: bytes) -> bytes:
    data = re.sub(rb"#.*", b"", data)
    if not (counts := re.match(rb"\s*\S*OFF\s*(\d+)\s+(\d+).*\n", data)):
        raise ValueError("it has no header")
    header = (
        b"ply\nformat ascii 1.0\nelement vertex %b\n"
        b"property double x\nproperty double y\nproperty double z\n"
        b"element face %b\nproperty list int int vertex_indices\nend_header\n"
    )
    return header % counts.groups() + data[counts.end() :]


def _plain_ply(data: bytes) -> bytes:
    """Text PLY without comments or empty lines, and with all the rows that its header counts."""
    lines, start = split_header(data)
    lines = [words for words in lines if words[0] not in ("comment", "obj_info")]
    elements = [(words[1], int(words[2])) for words in lines if words[0] == "element"]
    body = re.sub(rb"\n\s*\n", b"\n", data[start:]).strip()
    if body.count(b"\n") + 1 < sum(count for _, count in elements):
        raise ScanError(_CUT_OFF)
    if elements[-1][0] == "face" and elements[-1][1] and lines[-3][0] == "element":
        count, *corners = body[body.rfind(b"\n") + 1 :].split()
        if len(corners) < int(count):
            raise ScanError(_CUT_OFF)
    return "".join(" ".join(words) + "\n" for words in lines).encode() + body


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


def _header_faces(pattern: bytes) -> Callable[[bytes], int]:
    def count(data: bytes) -> int:
        match = re.search(pattern, re.sub(rb"#.*", b"", data[:100_000]))
        return int(match[1]) if match else 0

    return count


# How many faces a file says that it has, found without parsing them.
_DECLARED: dict[str, Callable[[bytes], int]] = {
    "obj": lambda data: data.count(b"\nf "),
    "ply": _header_faces(rb"element\s+face\s+(\d+)"),
    "stl": _stl_faces,
    "glb": _glb_faces,
    "off": _header_faces(rb"OFF\s*\d+\s+(\d+)"),
}
