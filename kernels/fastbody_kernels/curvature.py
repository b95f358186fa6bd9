"""Discrete Gaussian curvature: angle defects, and their sum within a ball."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require
from fastbody_kernels.surfaces import Surfaces, corner_numbers, corners

configure(__name__)

_UNIT = 2.0**24  # angles are added as integers, so their order does not matter
_FACES = 64  # at a time; on CUDA, one
_SUM_UNIT = 2.0**20
_SIDE = 32  # columns along x and y; space wraps around onto them
_COLUMNS = _SIDE**2
_BLOCK = 16  # points are read in whole vectors, which spares a CPU the loop over the rest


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
    floats, integers = wp.empty((3, _FACES), dtype=float), wp.empty((3, _FACES), dtype=int)
    block = wp.array(ptr=floats.ptr, shape=(0, _FACES), dtype=float)
    steps = wp.array(ptr=integers.ptr, shape=(0, _FACES), dtype=int)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:  # in three loops, so that a CPU vectorizes the one in the middle
        size, lane = wp.min(end - face, _FACES), int(0)
        while lane < size:
            a, b, c = corners(vertices, faces, extent, face + lane)
            block[0, lane] = wp.length_sq(wp.cross(b - a, c - a))
            block[1, lane] = wp.dot(b - a, c - a)
            block[2, lane] = wp.dot(a - b, c - b)
            lane += 1
        lane = int(0)
        while lane < size:
            sine = wp.sqrt(block[0, lane])
            first, second = _angle(sine, block[1, lane]), _angle(sine, block[2, lane])
            steps[0, lane] = int(first * _UNIT)
            steps[1, lane] = int(second * _UNIT)
            steps[2, lane] = int((wp.pi - first - second) * _UNIT)
            lane += 1
        lane = int(0)
        while lane < size:
            index = corner_numbers(faces, extent, face + lane)
            for corner in range(3):
                wp.atomic_add(sums, index[corner], wp.int64(steps[corner, lane]))
            lane += 1
        face += size


def angle_defects(surfaces: Surfaces) -> torch.Tensor:
    """Return a full turn less the angles that meet at each vertex, [N]."""
    sums = surfaces.faces.new_zeros(len(surfaces.vertices), dtype=torch.int64)
    surfaces.launch(_add_angles, sums)
    return (round(2 * torch.pi * _UNIT) - sums) / _UNIT


@wp.func
def _column(point: wp.vec3, radius: float, x: int, y: int) -> int:
    x += int(wp.floor(point[0] / radius))
    y += int(wp.floor(point[1] / radius))
    return (x * _SIDE + y) & (_COLUMNS - 1)


@wp.kernel
def _count(
    points: wp.array[wp.vec3],
    groups: wp.array[int],
    radius: float,
    counts: wp.array[int],
    slots: wp.array[wp.vec2i],
) -> None:
    point = natural(wp.tid())
    column = natural(groups[point] * _COLUMNS + _column(points[point], radius, 0, 0))
    slots[point] = wp.vec2i(column, wp.atomic_add(counts, column + 1, 1))


@wp.kernel
def _file(
    points: wp.array[wp.vec3],
    values: wp.array[float],
    slots: wp.array[wp.vec2i],
    starts: wp.array[int],
    filed: wp.array2d[float],
) -> None:
    point = natural(wp.tid())
    slot = natural(starts[natural(slots[point][0])] + slots[point][1])
    for axis in range(3):
        filed[axis, slot] = points[point][axis]
    filed[3, slot] = wp.cast(int(values[point] * _SUM_UNIT), wp.float32)


@wp.func
def _sum_run(filed: wp.array2d[float], first: int, end: int, centre: wp.vec3, radius: float) -> int:
    table = wp.array(ptr=filed.ptr, shape=(4, filed.shape[1]), dtype=float)
    total, slot = int(0), natural(first)
    padded = slot + ((end - slot + _BLOCK - 1) & -_BLOCK)
    while slot < padded:
        offset = wp.vec3(table[0, slot], table[1, slot], table[2, slot]) - centre
        within = int(wp.length_sq(offset) <= radius * radius) & int(slot < end)
        total += wp.cast(table[3, slot], wp.int32) & -within
        slot += 1
    return total


@wp.kernel
def _sum_balls(
    centres: wp.array[wp.vec3],
    groups: wp.array[int],
    radius: float,
    all_starts: wp.array[int],
    filed: wp.array2d[float],
    sums: wp.array[float],
) -> None:
    ball = natural(wp.tid())
    centre, group = centres[ball], natural(groups[ball] * _COLUMNS)
    starts = wp.array(ptr=all_starts.ptr, shape=(0,), dtype=int)
    total, x = int(0), int(-1)
    while x <= 1:  # three columns along y lie in one run, unless they wrap around
        column = _column(centre, radius, x, -1)
        end = wp.min(column + 3, _COLUMNS)
        total += _sum_run(filed, starts[group + column], starts[group + end], centre, radius)
        if end < column + 3:
            total += _sum_run(
                filed, starts[group], starts[group + column + 3 - end], centre, radius
            )
        x += 1
    sums[ball] = float(total) / _SUM_UNIT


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
        counts = groups.new_zeros(group_count * _COLUMNS + 1)
        slots = groups.new_empty((len(vertices), 2))
        launch(_count, len(vertices), vertices, groups, radius, counts, slots)
        self._radius, self._starts = radius, counts.cumsum(0, dtype=torch.int32)
        self._filed = vertices.new_empty((4, len(vertices) + _BLOCK))  # the last row holds integers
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
