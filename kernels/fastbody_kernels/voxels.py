"""Counts the voxels whose centres lie inside closed surfaces, without ever storing a voxel."""

import torch
import warp as wp

from fastbody_kernels.crossings import find_crossings
from fastbody_kernels.extents import bounds
from fastbody_kernels.launch import configure, launch, natural, require
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.walls import Walls, line_at

configure(__name__, fused=False)

_FAR = 1.0e6  # voxels


@wp.kernel
def _meet(
    corner: wp.array[wp.vec3],
    pitch: float,
    lines: wp.array3d[wp.vec3],
    step: float,
    cuts: wp.array4d[int],
) -> None:
    """Twice the voxel at which a wall meets each line, plus one if its region comes before that."""
    scene, row, wall = wp.tid()
    own = wp.array(ptr=cuts[scene, row, wall].ptr, shape=(0,), dtype=int)
    x, y, z = corner[0][0] * pitch, (corner[0][1] + float(row)) * pitch, corner[0][2]
    line = line_at(lines, step, scene, wall, y)
    slope, column = line[0] * pitch, int(0)
    while column < cuts.shape[3]:
        value = line[0] * x + line[1] * ((z + float(column)) * pitch) + line[2]
        zero = wp.where(slope == 0.0, wp.where(value > 0.0, -_FAR, _FAR), -value / slope)
        zero = wp.where(zero > 0.0, wp.where(zero < _FAR, zero, _FAR), 0.0)
        own[column] = 2 * int(wp.ceil(zero)) + int(slope < 0.0)
        column += 1


@wp.kernel
def _count(
    crossings: wp.array[wp.vec4i],
    depths: wp.array[float],
    cuts: wp.array4d[int],
    counts: wp.array3d[int],
) -> None:
    """Leaving adds, and entering takes away, each region's voxels that come earlier in the line."""
    number = natural(wp.tid())
    crossing = crossings[number]
    scene, row, sign = natural(crossing[0]), natural(crossing[1]), crossing[3]
    own = wp.array(ptr=cuts[scene, row].ptr, shape=(0, cuts.shape[3]), dtype=int)
    totals = wp.array(ptr=counts[scene, row].ptr, shape=(0,), dtype=int)
    # What the walls so far have left of those voxels is always one stretch.
    low, high, wall = int(0), int(wp.ceil(depths[number])), int(0)
    while wall < cuts.shape[2]:
        packed = own[wall, natural(crossing[2])]
        cut = wp.clamp(packed >> 1, low, high)
        if packed & 1:  # the same for most lines, so a CPU predicts it
            wp.atomic_add(totals, wall, sign * (cut - low))
            low = int(cut)
        else:
            wp.atomic_add(totals, wall, sign * (high - cut))
            high = int(cut)
        wall += 1
    wp.atomic_add(totals, wall, sign * (high - low))


def count_voxels(surfaces: Surfaces, walls: Walls, pitch: float) -> torch.Tensor:
    """Return the voxels of each closed surface in each region of its walls, int64 [S, W + 1].

    Voxels are cubes of side `pitch` with a corner at the origin. Waits for the device.
    """
    require("lines", walls.lines, (len(surfaces), None, None, 3), torch.float32)
    scaled = surfaces.vertices / pitch
    low, high = bounds(scaled[None])
    corner = low.floor() - 0.5
    _, rows, columns = (high - corner + 1)[0].int().tolist()
    found = find_crossings(surfaces.at(scaled.sub_(corner)), 0, (rows, columns))
    cuts = found.lines.new_empty((len(surfaces), rows, walls.lines.shape[1], columns))
    counts = cuts.new_zeros((len(surfaces), rows, cuts.shape[2] + 1))
    launch(_meet, cuts.shape[:3], corner, pitch, *walls, cuts)
    launch(_count, len(found.depths), *found, cuts, counts)
    return counts.sum(1)
