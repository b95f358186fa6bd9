"""Plane sections: their length, their area, and the length of a tape around them.

A vertex that lies exactly on a plane counts as below it. That one rule settles every degenerate
case: an edge in the plane is counted once, by the triangle above it, and a face in the plane never.
"""

from functools import partial
from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import collect, configure, lesser, natural, require
from fastbody_kernels.surfaces import Surfaces, corners, heights, plane_axes

configure(__name__, fused=False)

_UNIT = 2.0**32  # sums are kept in 64-bit integers, so their order does not matter
_DIRECTIONS = 256  # a tape is exact to (pi / _DIRECTIONS)**2 / 3, or 0.005%


class Planes(NamedTuple):
    """A stack of P parallel planes for each of S surfaces."""

    origins: torch.Tensor  # [S, 3]
    normals: torch.Tensor  # [S, 3], of unit length
    offsets: torch.Tensor  # [S, P], along the normal, ascending; pad with inf


class Sections(NamedTuple):
    """Measures of sections, each [S, P] and summed over loops. A plane that misses gives zeros."""

    lengths: torch.Tensor
    areas: torch.Tensor  # holes count as negative; an open curve is closed through the origin
    tapes: torch.Tensor | None  # the perimeter of the convex hull


@wp.func
def is_cut(h: wp.vec3) -> bool:
    """Whether the plane passes through a triangle whose corners are `h` above it."""
    above = int(h[0] > 0.0) + int(h[1] > 0.0) + int(h[2] > 0.0)
    return (above + 1) & 2 != 0


@wp.func
def _crossing(below: wp.vec3, above: wp.vec3, depth: float, height: float) -> wp.vec3:
    return below + (above - below) * (depth / (depth - height))


@wp.func
def cut_face(a: wp.vec3, b: wp.vec3, c: wp.vec3, h: wp.vec3) -> tuple[wp.vec3, wp.vec3, int]:
    """Return a cut triangle's segment, and the edge (ab, bc, ca) on which it ends.

    Segments run counter-clockwise about the plane's normal, around the inside of the surface.
    """
    up0, up1, up2 = int(h[0] > 0.0), int(h[1] > 0.0), int(h[2] > 0.0)
    falling = (up1 & ~up2) + 2 * (up2 & ~up0)
    rising = (up2 & ~up1) + 2 * (up0 & ~up2)
    points = wp.matrix_from_rows(a, b, c)
    i, j = wp.where(falling == 2, 0, falling + 1), wp.where(rising == 2, 0, rising + 1)
    start = _crossing(points[i], points[falling], h[i], h[falling])
    end = _crossing(points[rising], points[j], h[rising], h[j])
    return start, end, rising


@wp.func
def _least(h: wp.vec3) -> float:
    return lesser(lesser(h[0], h[1]), h[2])


@wp.func
def _by_height(
    a: wp.vec3, b: wp.vec3, c: wp.vec3, h: wp.vec3
) -> tuple[wp.vec3, wp.vec3, wp.vec3, float]:
    """The corners from lowest to highest, and 1 if that keeps their turning sense, or else -1."""
    ab, bc, ac = int(h[0] > h[1]), int(h[1] > h[2]), int(h[0] > h[2])
    rows = wp.mat33()
    rows[ab + ac] = a
    rows[1 - ab + bc] = b
    rows[2 - ac - bc] = c
    return rows[0], rows[1], rows[2], float(1 - 2 * (ab ^ bc ^ ac))


@wp.func
def _first_plane(levels: wp.array[float], window: wp.vec3, low: float) -> int:
    """The first plane from `low` up, or an earlier one. It guesses that they are evenly spaced."""
    plane = wp.clamp(int((low - window[0]) * window[2]), 0, levels.shape[0] - 1)
    while plane > 0 and levels[natural(plane - 1)] >= low:
        plane -= 1
    return plane


def _windows(surfaces: Surfaces, planes: Planes) -> torch.Tensor:
    """Check planes, and return each stack's first and last offset and its planes a metre."""
    origins, normals, offsets = planes
    surfaces.require_points(origins=origins, normals=normals)
    require("offsets", offsets, (len(surfaces), None), torch.float32)
    first, last = offsets[:, 0], offsets.nan_to_num(posinf=-torch.inf).amax(1)
    density = (offsets.isfinite().sum(1) - 1) / (last - first + 1e-9)
    return torch.stack([first, last, density], dim=1)


@wp.kernel
def _measure(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    origins: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    offsets: wp.array2d[float],
    windows: wp.array[wp.vec3],
    compass: wp.array2d[float],
    sums: wp.array3d[wp.int64],
    reaches: wp.array3d[float],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    origin = origins[surface]
    normal = normals[surface]
    count = offsets.shape[1]
    levels = wp.array(ptr=offsets[surface].ptr, shape=(count,), dtype=float)
    totals = wp.array(ptr=sums[surface].ptr, shape=(count, 2), dtype=wp.int64)
    window = windows[surface]
    u, v = plane_axes(normal)
    cosines = wp.array(ptr=compass[0].ptr, shape=(_DIRECTIONS,), dtype=float)
    sines = wp.array(ptr=compass[1].ptr, shape=(_DIRECTIONS,), dtype=float)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        face += 1
        h = heights(a, b, c, origin, normal)
        low, high = _least(h), -_least(-h)
        if int(high > window[0]) & int(low <= window[1]) & int(high - low > 1e-20) == 0:
            continue
        plane = _first_plane(levels, window, low)

        # All of a triangle's segments are parallel. One end slides up its tallest edge, while the
        # length swells to that of `widest`, at the middle corner, and shrinks again.
        bottom, middle, top, forward = _by_height(a - origin, b - origin, c - origin, h)
        mid = wp.max(wp.min(h[0], h[1]), wp.min(wp.max(h[0], h[1]), h[2]))
        climb = (top - bottom) * (1.0 / (high - low))
        widest = middle - bottom - climb * (mid - low)
        swell = wp.where(mid > low, 1.0 / (mid - low), 0.0)
        shrink = wp.where(high > mid, 1.0 / (high - mid), 0.0)
        length, lever = wp.length(widest) * _UNIT, wp.cross(widest, normal) * (forward * _UNIT)
        while plane < count and levels[natural(plane)] < high:
            level = levels[natural(plane)]
            share = wp.where(level < mid, (level - low) * swell, (high - level) * shrink)
            share = wp.where(level < low, 0.0, share)
            p = bottom + climb * wp.where(level < low, 0.0, level - low)
            wp.atomic_add(totals, natural(plane), 0, wp.int64(share * length))
            wp.atomic_add(totals, natural(plane), 1, wp.int64(share * wp.dot(p, lever)))
            if reaches.shape[2] > 0 and level >= low:
                row = reaches[surface, plane]
                reach = wp.array(ptr=row.ptr, shape=(_DIRECTIONS,), dtype=float)
                q = p + widest * share
                pu, pv, qu, qv = wp.dot(p, u), wp.dot(p, v), wp.dot(q, u), wp.dot(q, v)
                k = int(0)
                while k < _DIRECTIONS:
                    far = wp.max(pu * cosines[k] + pv * sines[k], qu * cosines[k] + qv * sines[k])
                    wp.atomic_max(reach, k, far)
                    k += 1
            plane += 1


def measure_sections(surfaces: Surfaces, planes: Planes, *, tapes: bool = False) -> Sections:
    """Cut each surface by its stack of planes. Each triangle visits only the planes that it spans.

    A tape comes from Cauchy's formula: a convex hull's perimeter is the integral of its reach over
    all directions. So it needs no ordered loop, and bridges holes and separate loops like a tape.
    """
    windows, offsets = _windows(surfaces, planes), planes.offsets
    angles = torch.arange(_DIRECTIONS, device=offsets.device) * (2 * torch.pi / _DIRECTIONS)
    compass = torch.stack([angles.cos(), angles.sin()])
    sums = offsets.new_zeros((*offsets.shape, 2), dtype=torch.int64)
    reaches = offsets.new_full((*offsets.shape, _DIRECTIONS * tapes), -torch.inf)
    surfaces.launch(_measure, *planes, windows, compass, sums, reaches)
    lengths, doubled_areas = (sums / _UNIT).float().unbind(2)
    hulls = (reaches.mean(2) * (2 * torch.pi)).clamp(min=0) if tapes else None
    return Sections(lengths, doubled_areas / 2, hulls)


@wp.kernel
def _trace(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    origins: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    offsets: wp.array2d[float],
    windows: wp.array[wp.vec3],
    count: wp.array[int],
    segments: wp.array2d[wp.vec3],
    sources: wp.array[wp.vec3i],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    origin = origins[surface]
    normal = normals[surface]
    levels = wp.array(ptr=offsets[surface].ptr, shape=(offsets.shape[1],), dtype=float)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        h = heights(a, b, c, origin, normal)
        plane = _first_plane(levels, windows[surface], _least(h))
        while plane < levels.shape[0] and levels[natural(plane)] < -_least(-h):
            above = h - wp.vec3(levels[natural(plane)])
            if is_cut(above):
                slot = wp.atomic_add(count, 0, 1)
                if slot < sources.shape[0]:
                    p, q, _edge = cut_face(a, b, c, above)
                    segments[slot, 0] = p
                    segments[slot, 1] = q
                    sources[slot] = wp.vec3i(surface, plane, face)
            plane += 1
        face += 1


def trace_sections(surfaces: Surfaces, planes: Planes) -> tuple[torch.Tensor, torch.Tensor]:
    """Return all segments [N, 2, 3], in no fixed order, and the surface, plane and face of each.

    Those are int32 [N, 3]. Waits for the device.
    """
    run = partial(surfaces.launch, _trace, *planes, _windows(surfaces, planes))
    examples = planes.origins.new_empty((0, 2, 3)), surfaces.ranges
    segments, sources = collect(run, 256 * planes.offsets.numel(), *examples)
    return segments, sources


def section_segments(
    surfaces: Surfaces, origins: torch.Tensor, normals: torch.Tensor
) -> torch.Tensor:
    """Cut each surface by one plane. Returns each face's segment [S, F, 2, 3], NaN where uncut."""
    found, sources = trace_sections(surfaces, Planes(origins, normals, origins[:, :1] * 0))
    segments = origins.new_full((len(surfaces), surfaces.most_faces, 2, 3), torch.nan)
    segments[sources[:, 0], sources[:, 2]] = found
    return segments
