"""Discrete Gaussian curvature: angle defects, and their sum within a ball."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require
from fastbody_kernels.surfaces import Surfaces, corner_numbers, corners

configure(__name__)

_UNIT = 2.0**24  # angles are added as integers, so their order does not matter
_SIDE = 32  # columns along x and y; space wraps around onto them


@wp.func
def _angle(sine: float, cosine: float) -> float:
    """atan2 for a sine of zero or more, good to 1e-7, without a CPU's slow library call."""
    ratio = (sine - wp.abs(cosine)) / (sine + wp.abs(cosine) + 1e-30)
    s = ratio * ratio
    # Abramowitz and Stegun, 4.4.49.
    series = (((0.0028662257 * s - 0.0161657367) * s + 0.0429096138) * s - 0.0752896400) * s
    series = (((series + 0.1065626393) * s - 0.1420889944) * s + 0.1999355085) * s - 0.3333314528
    acute = 0.25 * wp.pi + ratio + ratio * s * series
    return wp.where(cosine < 0.0, wp.pi - acute, acute)


@wp.kernel
def _add_angles(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    all_sums: wp.array[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    sums = wp.array(ptr=all_sums.ptr, shape=(0,), dtype=wp.int64)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        sine = wp.length(wp.cross(b - a, c - a))
        first, second = _angle(sine, wp.dot(b - a, c - a)), _angle(sine, wp.dot(a - b, c - b))
        index = corner_numbers(faces, extent, face)
        wp.atomic_add(sums, index[0], wp.int64(first * _UNIT))
        wp.atomic_add(sums, index[1], wp.int64(second * _UNIT))
        wp.atomic_add(sums, index[2], wp.int64((wp.pi - first - second) * _UNIT))
        face += 1


def angle_defects(surfaces: Surfaces) -> torch.Tensor:
    """Return a full turn less the angles that meet at each vertex, [N]."""
    sums = surfaces.faces.new_zeros(len(surfaces.vertices), dtype=torch.int64)
    surfaces.launch(_add_angles, sums)
    return (round(2 * torch.pi * _UNIT) - sums) / _UNIT


@wp.func
def _column(point: wp.vec3, radius: float, group: int, x: int, y: int) -> int:
    x = (int(wp.floor(point[0] / radius)) + x) & (_SIDE - 1)
    y = (int(wp.floor(point[1] / radius)) + y) & (_SIDE - 1)
    return natural((group * _SIDE + x) * _SIDE + y)


@wp.kernel
def _count(
    points: wp.array[wp.vec3],
    groups: wp.array[int],
    radius: float,
    counts: wp.array[int],
    slots: wp.array[wp.vec2i],
) -> None:
    point = wp.tid()
    column = _column(points[point], radius, groups[point], 0, 0)
    slots[point] = wp.vec2i(column, wp.atomic_add(counts, column + 1, 1))


@wp.kernel
def _file(
    points: wp.array[wp.vec3],
    values: wp.array[float],
    slots: wp.array[wp.vec2i],
    starts: wp.array[int],
    filed: wp.array2d[float],
) -> None:
    point = wp.tid()
    slot = starts[slots[point][0]] + slots[point][1]
    for axis in range(3):
        filed[axis, slot] = points[point][axis]
    filed[3, slot] = values[point]


@wp.kernel
def _sum_balls(
    centres: wp.array[wp.vec3],
    groups: wp.array[int],
    radius: float,
    starts: wp.array[int],
    filed: wp.array2d[float],
    sums: wp.array[float],
) -> None:
    ball = wp.tid()
    centre = centres[ball]
    table = wp.array(ptr=filed.ptr, shape=(4, filed.shape[1]), dtype=float)
    total, near = int(0), int(0)
    while near < 9:
        column = _column(centre, radius, groups[ball], near // 3 - 1, near % 3 - 1)
        slot, end = natural(starts[column]), int(starts[column + 1])
        while slot < end:
            offset = wp.vec3(table[0, slot], table[1, slot], table[2, slot]) - centre
            value = int(table[3, slot] * (_UNIT / 16.0))
            total += value & -int(wp.length_sq(offset) <= radius * radius)
            slot += 1
        near += 1
    sums[ball] = float(total) * (16.0 / _UNIT)


class Balls:
    """Sums of the `defects` [N] of `vertices` [N, 3] within `radius` of any point.

    That is the discrete Gaussian curvature measure of Cohen-Steiner and Morvan. A ball sees only
    its own one of `group_count` groups; `groups` is int32 [N]. A sum must stay within 2,048.
    """

    def __init__(
        self,
        vertices: torch.Tensor,
        defects: torch.Tensor,
        groups: torch.Tensor,
        group_count: int,
        radius: float,
    ) -> None:
        require("vertices", vertices, (None, 3), torch.float32)
        require("defects", defects, (len(vertices),), torch.float32)
        require("groups", groups, (len(vertices),), torch.int32)
        counts = groups.new_zeros(group_count * _SIDE**2 + 1)
        slots = groups.new_empty((len(vertices), 2))
        launch(_count, len(vertices), vertices, groups, radius, counts, slots)
        self._radius, self._starts = radius, counts.cumsum(0, dtype=torch.int32)
        self._filed = vertices.new_empty((4, len(vertices)))
        launch(_file, len(vertices), vertices, defects, slots, self._starts, self._filed)

    def sums(self, centres: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
        """Return [M] for `centres` [M, 3] in `groups`, int32 [M]."""
        require("centres", centres, (None, 3), torch.float32)
        require("groups", groups, (len(centres),), torch.int32)
        sums = centres.new_empty(len(centres))
        launch(
            _sum_balls, len(sums), centres, groups, self._radius, self._starts, self._filed, sums
        )
        return sums
