"""The arc of a plane section between two points, followed from triangle to triangle."""

from typing import NamedTuple

import numpy as np
import torch
import warp as wp

from fastbody_kernels.launch import UNRANKED, configure, launch, rank, require
from fastbody_kernels.sections import cut_face, is_cut
from fastbody_kernels.surfaces import Surfaces, corners, heights

configure(__name__, fused=False)


class Arcs(NamedTuple):
    lengths: torch.Tensor  # [S]; NaN where no curve joins the two points
    segments: torch.Tensor | None  # [S, F + 1, 2, 3] in order, then NaN


def face_neighbours(faces: np.ndarray) -> np.ndarray:
    """Return the face across each edge (ab, bc, ca) of `faces` [F, 3], or -1; int32 [F, 3]."""
    starts, ends = faces.astype(np.int64).ravel(), np.roll(faces, -1, 1).astype(np.int64).ravel()
    edges, reversed_edges = starts << 32 | ends, ends << 32 | starts
    order = np.argsort(edges)
    found = order[np.searchsorted(edges[order], reversed_edges).clip(max=len(edges) - 1)]
    return np.where(edges[found] == reversed_edges, found // 3, -1).astype(np.int32).reshape(-1, 3)


@wp.func
def _closest(p: wp.vec3, q: wp.vec3, point: wp.vec3) -> wp.vec3:
    along = q - p
    return p + along * wp.clamp(wp.dot(point - p, along) / (wp.length_sq(along) + 1e-30), 0.0, 1.0)


@wp.kernel
def _find_ends(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    starts: wp.array[wp.vec3],
    ends: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    nearest: wp.array2d[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    start = starts[surface]
    end = ends[surface]
    normal = normals[surface]
    face = chunk * span
    last = wp.min(face + span, extent[2])
    while face < last:
        a, b, c = corners(vertices, faces, extent, face)
        h = heights(a, b, c, start, normal)
        if is_cut(h):
            p, q, _edge = cut_face(a, b, c, h)
            wp.atomic_min(nearest, surface, 0, rank(wp.length(_closest(p, q, start) - start), face))
            wp.atomic_min(nearest, surface, 1, rank(wp.length(_closest(p, q, end) - end), face))
        face += 1


@wp.kernel
def _walk(
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    neighbours: wp.array2d[int],
    starts: wp.array[wp.vec3],
    ends: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    nearest: wp.array2d[wp.int64],
    lengths: wp.array[float],
    segments: wp.array3d[wp.vec3],
) -> None:
    surface = wp.tid()
    extent = ranges[surface]
    start = starts[surface]
    end = ends[surface]
    normal = normals[surface]
    first, final = int(nearest[surface, 0]), int(nearest[surface, 1])
    face, step, length = int(first), int(0), float(0.0)
    while face >= 0 and step <= extent[2]:
        a, b, c = corners(vertices, faces, extent, face)
        p, q, edge = cut_face(a, b, c, heights(a, b, c, start, normal))
        stop, along = _closest(p, q, end), q - p
        if step == 0:
            p = _closest(p, q, start)
        arrived = face == final and (step > 0 or wp.dot(stop - p, along) >= 0.0)
        if arrived:
            q = stop
        length += wp.length(q - p)
        if segments.shape[1] > 0:
            segments[surface, step, 0] = p
            segments[surface, step, 1] = q
        if arrived:
            lengths[surface] = length
            return
        if step > 0 and face == first:  # round the loop, and the end is on another
            return
        face = neighbours[extent[1] + face, edge]
        step += 1


def measure_arcs(
    surfaces: Surfaces,
    neighbours: torch.Tensor,
    starts: torch.Tensor,
    ends: torch.Tensor,
    normals: torch.Tensor,
    *,
    segments: bool = False,
) -> Arcs:
    """Follow each section from `starts` to `ends`, counter-clockwise about `normals`; all [S, 3].

    The plane passes through the start. The arc begins and ends at the section's nearest points to
    the two given ones, never at vertices. `neighbours` comes from `face_neighbours`, with a row
    for each row of `surfaces.faces`.
    """
    surfaces.require_points(starts=starts, ends=ends, normals=normals)
    require("neighbours", neighbours, surfaces.faces.shape, torch.int32)
    count = len(surfaces)
    nearest = starts.new_full((count, 2), UNRANKED, dtype=torch.int64)
    surfaces.launch(_find_ends, starts, ends, normals, nearest)
    lengths = starts.new_full((count,), torch.nan)
    path = starts.new_full((count, (surfaces.most_faces + 1) * segments, 2, 3), torch.nan)
    mesh = surfaces.vertices, surfaces.faces, surfaces.ranges, neighbours
    launch(_walk, count, *mesh, starts, ends, normals, nearest, lengths, path)
    return Arcs(lengths, path if segments else None)
