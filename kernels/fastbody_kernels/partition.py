"""Cuts surfaces along walls, into one surface for each region."""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import configure
from fastbody_kernels.surfaces import Surfaces, corner_numbers
from fastbody_kernels.walls import Walls, locate

configure(__name__)


class Partition(NamedTuple):
    """The pieces of S surfaces in R regions. A piece's faces are in no fixed order."""

    pieces: Surfaces  # S R of them; their vertices are the N given ones, then those of `rims`
    groups: torch.Tensor  # int32 [N]: the piece of each given vertex
    rims: torch.Tensor  # [M, 2, 3]: the new edges
    sides: torch.Tensor  # int32 [M, 3]: each one's wall, the piece on its left, and on its right


@wp.func
def _lone_corner(regions: wp.vec3i, wall: int) -> int:
    """The corner that the wall parts from the other two."""
    a, b, c = int(regions[0] == wall), int(regions[1] == wall), int(regions[2] == wall)
    return wp.where(a == b, 2, wp.where(a == c, 1, 0))


@wp.func
def _add_face(
    a: int, b: int, c: int, piece: int, slots: wp.array[int], out: wp.array2d[int]
) -> None:
    slot = wp.atomic_add(wp.array(ptr=slots.ptr, shape=(0,), dtype=int), piece, 1)
    if out.shape[0] > 0:
        faces = wp.array(ptr=out.ptr, shape=(0, 3), dtype=int)
        faces[slot, 0] = a
        faces[slot, 1] = b
        faces[slot, 2] = c


@wp.kernel
def _split(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    values: wp.array2d[float],
    all_regions: wp.array[int],
    slots: wp.array[int],
    out: wp.array2d[int],
    rims: wp.array2d[wp.vec3],
    sides: wp.array[wp.vec3i],
) -> None:
    """Only counts, in `slots`, if there is no room for output. The last slot is for rims."""
    surface, chunk = wp.tid()
    extent, first = ranges[surface], surface * (values.shape[1] + 1)
    region_of = wp.array(ptr=all_regions.ptr, shape=(0,), dtype=int)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        whole = corner_numbers(faces, extent, face)
        face += 1
        a, b, c = int(region_of[whole[0]]), int(region_of[whole[1]]), int(region_of[whole[2]])
        if (a ^ b) | (a ^ c) == 0:
            _add_face(whole[0], whole[1], whole[2], first + a, slots, out)
            continue
        # Picking a corner by a variable puts a vector in memory, so only cut faces get one.
        index, regions = wp.vec3i(whole[0], whole[1], whole[2]), wp.vec3i(a, b, c)
        wall = wp.min(regions)
        i = _lone_corner(regions, wall)
        j, k = (i + 1) % 3, (i + 2) % 3
        rim = wp.atomic_add(slots, slots.shape[0] - 1, 1)
        p = vertices.shape[0] + 2 * rim
        _add_face(index[i], p, p + 1, first + regions[i], slots, out)
        _add_face(p, index[j], index[k], first + regions[j], slots, out)
        _add_face(p, index[k], p + 1, first + regions[k], slots, out)
        if out.shape[0] > 0:
            for side in range(2):
                other = index[wp.where(side == 0, j, k)]
                share = values[index[i], wall] / (values[index[i], wall] - values[other, wall])
                rims[rim, side] = wp.lerp(vertices[index[i]], vertices[other], share)
            sides[rim] = wp.vec3i(wall, first + regions[i], first + regions[k])


def partition(surfaces: Surfaces, owners: torch.Tensor, walls: Walls) -> Partition:
    """Cut surfaces whose vertices belong to `owners`, int32 [N]. Waits for the device.

    A face that two walls pass through is cut by the first one only.
    """
    values, regions = locate(surfaces.vertices, owners, walls)
    each = walls.lines.shape[1] + 1

    def split(slots: torch.Tensor, faces: int, rims: int) -> tuple[torch.Tensor, ...]:
        out = (
            slots.new_empty((faces, 3)),
            values.new_empty((rims, 2, 3)),
            slots.new_empty((rims, 3)),
        )
        surfaces.launch(_split, values, regions, slots, *out)
        return out

    counts = owners.new_zeros(len(surfaces) * each + 1)
    split(counts, 0, 0)
    *sizes, rim_count = counts.tolist()
    starts = counts.cumsum(0, dtype=torch.int32) - counts
    starts[-1:].zero_()
    faces, rims, sides = split(starts, sum(sizes), rim_count)
    vertices = torch.cat([surfaces.vertices, rims.flatten(0, 1)])
    pieces = Surfaces.grouped(vertices, faces, counts[:-1], max(sizes))
    return Partition(pieces, owners * each + regions, rims, sides)
