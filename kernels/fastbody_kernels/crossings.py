"""Where the parallel lines of a grid pierce surfaces."""

from functools import partial
from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import collect, configure
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces, corners, edge_weights

configure(__name__, fused=False)


class Crossings(NamedTuple):
    """N crossings, in no fixed order."""

    lines: torch.Tensor  # int32 [N, 4]: surface, row, column, and 1 for leaving or -1 for entering
    depths: torch.Tensor  # [N], along the line

    def numbers(self, shape: tuple[int, int]) -> torch.Tensor:
        """Each crossing's place in a flattened [S, *shape] array, int64 [N]."""
        surface, row, column, _ = self.lines.long().unbind(1)
        return (surface * shape[0] + row) * shape[1] + column


@wp.func
def _owns(weight: float, along: wp.vec2) -> int:
    """Whether a line is on a triangle's side of an edge. Of two neighbours, one gets each tie."""
    tie = int(along[1] > 0.0) | (int(along[1] == 0.0) & int(along[0] > 0.0))
    return int(weight > 0.0) | (int(weight == 0.0) & tie)


@wp.func
def _span(a: float, b: float, c: float, size: int) -> tuple[int, int]:
    """The first and last of `size` whole numbers that lie between three values."""
    low, high = wp.where(a < b, a, b), wp.where(a < b, b, a)
    low, high = wp.where(c < low, c, low), wp.where(c > high, c, high)
    return wp.max(int(wp.ceil(low)), 0), wp.min(int(wp.floor(high)), size - 1)


@wp.kernel
def _cross(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    rows: int,
    columns: int,
    handedness: int,
    count: wp.array[int],
    lines: wp.array[wp.vec4i],
    depths: wp.array[float],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        face += 1
        row, bottom = _span(a[0], b[0], c[0], rows)
        left, right = _span(a[1], b[1], c[1], columns)
        remaining = wp.max(bottom - row + 1, 0) * wp.max(right - left + 1, 0)
        column = int(left)
        while remaining > 0:
            line = wp.vec2(float(row), float(column))
            p, q, r = wp.vec2(a[0], a[1]), wp.vec2(b[0], b[1]), wp.vec2(c[0], c[1])
            w = edge_weights(p - line, q - line, r - line)
            total = w[0] + w[1] + w[2]
            turn = wp.where(total < 0.0, -1.0, 1.0)
            inside = _owns(w[0] * turn, (r - q) * turn) & _owns(w[1] * turn, (p - r) * turn)
            if inside & _owns(w[2] * turn, (q - p) * turn) & int(total != 0.0):
                slot = wp.atomic_add(count, 0, 1)
                if slot < depths.shape[0]:
                    lines[slot] = wp.vec4i(surface, row, column, int(turn) * handedness)
                    depths[slot] = a[2] + (w[1] * (b[2] - a[2]) + w[2] * (c[2] - a[2])) / total
            row += int(column == right)
            column = wp.where(column == right, left, column + 1)
            remaining -= 1


def find_crossings(surfaces: Surfaces, axis: int, shape: tuple[int, int]) -> Crossings:
    """Pierce surfaces with lines along `axis`, at whole coordinates from (0, 0) up to `shape`.

    A line through an edge or a vertex counts once, as if it had moved aside by a hair, so a closed
    surface is left as often as it is entered. Waits for the device, to learn the count.
    """
    order = [*(other for other in range(3) if other != axis), axis]
    vertices = surfaces.vertices
    turned = vertices if axis == 2 else torch.stack([vertices[:, i] for i in order], dim=1)
    surfaces = surfaces.at(turned)
    run = partial(surfaces.launch, _cross, *shape, -1 if axis == 1 else 1)
    room = 2 * len(surfaces) * shape[0] * shape[1]
    return Crossings(*collect(run, room, surfaces.ranges.new_empty((0, 4)), vertices[:0, 0]))


def thicknesses(surfaces: Surfaces, axis: int, shape: tuple[int, int]) -> torch.Tensor:
    """Return how much of each of `find_crossings`' lines is inside closed surfaces: [S, *shape]."""
    found = find_crossings(surfaces, axis, shape)
    signed, count = found.depths * found.lines[:, 3], len(surfaces) * shape[0] * shape[1]
    return add_up(signed, found.numbers(shape), count).view(-1, *shape)
