"""Where the parallel lines of a grid pierce surfaces."""

from functools import partial
from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import collect, configure, lesser, natural
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces, corners

configure(__name__, fused=False)

_BLOCK = 32  # faces, each with a bit of an integer; on CUDA a block holds only one
_ROW, _COLUMN, _LEFT, _RIGHT, _LINES = range(5)


class Crossings(NamedTuple):
    """N crossings, in no fixed order."""

    lines: torch.Tensor  # int32 [N, 4]: surface, row, column, and 1 for leaving or -1 for entering
    depths: torch.Tensor  # [N], along the line

    def numbers(self, shape: tuple[int, int]) -> torch.Tensor:
        """Each crossing's place in a flattened [S, *shape] array, int64 [N]."""
        surface, row, column, _ = self.lines.long().unbind(1)
        return (surface * shape[0] + row) * shape[1] + column


@wp.func
def _owns(weight: float, way: float, turn: float) -> int:
    """Whether a line is on a triangle's side of an edge. Of two neighbours, one gets each tie."""
    return int(wp.where(weight == 0.0, way, weight) * turn > 0.0)


@wp.func
def _least(a: float, b: float, c: float) -> float:
    return lesser(c, lesser(a, b))


@wp.func
def _span(a: float, b: float, c: float, size: int) -> tuple[int, int]:
    """The first and last of `size` whole numbers that lie between three values."""
    low, high = _least(a, b, c), -_least(-a, -b, -c)
    return wp.max(int(wp.ceil(low)), 0), wp.min(int(wp.floor(high)), size - 1)


@wp.func
def _lowest_bit(bits: int) -> int:
    """Its number, which is the exponent of that bit alone as a float."""
    return (((wp.cast(float(bits & -bits), wp.int32) >> 23) & 255) - 127) & (_BLOCK - 1)


@wp.func
def _edge(
    block: wp.array2d[float], lane: int, first: int, second: int, x: float, y: float
) -> tuple[float, float]:
    """Twice the signed area that a line spans with an edge, and which way that edge runs."""
    px, py = block[3 * first, lane], block[3 * first + 1, lane]
    qx, qy = block[3 * second, lane], block[3 * second + 1, lane]
    return (px - x) * (qy - y) - (py - y) * (qx - x), wp.where(qy == py, qx - px, qy - py)


@wp.kernel
def _cross(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    order: wp.vec3i,
    rows: int,
    columns: int,
    handedness: int,
    count: wp.array[int],
    all_lines: wp.array[wp.vec4i],
    all_depths: wp.array[float],
) -> None:
    """A block of faces goes through its boxes in step, so that only the hits need a branch."""
    surface, chunk = wp.tid()
    extent = ranges[surface]
    lines = wp.array(ptr=all_lines.ptr, shape=(0,), dtype=wp.vec4i)
    depths = wp.array(ptr=all_depths.ptr, shape=(0,), dtype=float)
    floats, integers = wp.empty((10, _BLOCK), dtype=float), wp.empty((5, _BLOCK), dtype=int)
    block = wp.array(ptr=floats.ptr, shape=(0, _BLOCK), dtype=float)  # three corners, and a depth
    boxes = wp.array(ptr=integers.ptr, shape=(0, _BLOCK), dtype=int)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        size, lane = wp.min(end - face, _BLOCK), int(0)
        while lane < size:
            a, b, c = corners(vertices, faces, extent, face + lane)
            for axis in range(3):
                block[natural(order[axis]), lane] = a[axis]
                block[natural(order[axis]) + 3, lane] = b[axis]
                block[natural(order[axis]) + 6, lane] = c[axis]
            lane += 1
        face += size
        rounds, lane = int(0), int(0)
        while lane < size:
            top, bottom = _span(block[0, lane], block[3, lane], block[6, lane], rows)
            left, right = _span(block[1, lane], block[4, lane], block[7, lane], columns)
            lines_met = wp.max(bottom - top + 1, 0) * wp.max(right - left + 1, 0)
            boxes[_ROW, lane] = top - 1
            boxes[_COLUMN, lane] = right
            boxes[_LEFT, lane] = left
            boxes[_RIGHT, lane] = right
            boxes[_LINES, lane] = lines_met
            rounds = wp.max(rounds, lines_met)
            lane += 1
        done = int(0)
        while done < rounds:
            hits, turned, lane = int(0), int(0), int(0)
            while lane < size:
                wraps = int(boxes[_COLUMN, lane] == boxes[_RIGHT, lane])
                row = boxes[_ROW, lane] + wraps
                column = wp.where(wraps != 0, boxes[_LEFT, lane], boxes[_COLUMN, lane] + 1)
                boxes[_ROW, lane] = row
                boxes[_COLUMN, lane] = column
                u, u_way = _edge(block, lane, 1, 2, float(row), float(column))
                v, v_way = _edge(block, lane, 2, 0, float(row), float(column))
                w, w_way = _edge(block, lane, 0, 1, float(row), float(column))
                total = u + v + w
                turn = wp.where(total < 0.0, -1.0, 1.0)
                inside = _owns(u, u_way, turn) & _owns(v, v_way, turn) & _owns(w, w_way, turn)
                hits |= (inside & int(total != 0.0) & int(done < boxes[_LINES, lane])) << lane
                turned |= int(total < 0.0) << lane
                z = float(block[2, lane])
                block[9, lane] = z + (v * (block[5, lane] - z) + w * (block[8, lane] - z)) / total
                lane += 1
            while hits != 0:
                hit = _lowest_bit(hits)
                hits &= hits - 1
                slot = wp.atomic_add(count, 0, 1)
                if wp.uint32(slot) < wp.uint32(all_depths.shape[0]):
                    sign = handedness * (1 - 2 * ((turned >> hit) & 1))
                    lines[slot] = wp.vec4i(surface, boxes[_ROW, hit], boxes[_COLUMN, hit], sign)
                    depths[slot] = block[9, hit]
            done += 1


def find_crossings(surfaces: Surfaces, axis: int, shape: tuple[int, int]) -> Crossings:
    """Pierce surfaces with lines along `axis`, at whole coordinates from (0, 0) up to `shape`.

    A line through an edge or a vertex counts once, as if it had moved aside by a hair, so a closed
    surface is left as often as it is entered. Waits for the device, to learn the count.
    """
    order = wp.vec3i(*(2 if own == axis else own - (own > axis) for own in range(3)))
    run = partial(surfaces.launch, _cross, order, *shape, -1 if axis == 1 else 1)
    room = 2 * len(surfaces) * shape[0] * shape[1]
    examples = surfaces.ranges.new_empty((0, 4)), surfaces.vertices[:0, 0]
    return Crossings(*collect(run, room, *examples))


def thicknesses(surfaces: Surfaces, axis: int, shape: tuple[int, int]) -> torch.Tensor:
    """Return how much of each of `find_crossings`' lines is inside closed surfaces: [S, *shape]."""
    found = find_crossings(surfaces, axis, shape)
    signed, count = found.depths * found.lines[:, 3], len(surfaces) * shape[0] * shape[1]
    return add_up(signed, found.numbers(shape), count).view(-1, *shape)
