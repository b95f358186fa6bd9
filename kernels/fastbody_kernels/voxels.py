"""Counts the voxels whose centres lie inside closed surfaces, without ever storing a voxel."""

import torch
import warp as wp

from fastbody_kernels.crossings import find_crossings
from fastbody_kernels.launch import configure, launch, natural, require
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.walls import Walls, line_at

configure(__name__, fused=False)

_FAR = 1.0e6  # voxels


@wp.kernel
def _count(
    crossings: wp.array[wp.vec4i],
    depths: wp.array[float],
    corner: wp.array[wp.vec3],
    pitch: float,
    lines: wp.array3d[wp.vec3],
    step: float,
    counts: wp.array2d[wp.int64],
) -> None:
    """Leaving adds, and entering takes away, each region's voxels that come earlier in the row."""
    number = wp.tid()
    crossing = crossings[number]
    scene, sign = natural(crossing[0]), crossing[3]
    start = (corner[0] + wp.vec3(0.0, float(crossing[1]), float(crossing[2]))) * pitch
    # What the walls so far have left of those voxels is always one stretch.
    low, high, wall = int(0), int(wp.ceil(depths[number])), int(0)
    while wall < lines.shape[1]:
        line = line_at(lines, step, scene, wall, start[1])
        value, slope = line[0] * start[0] + line[1] * start[2] + line[2], line[0] * pitch
        zero = wp.where(slope == 0.0, wp.where(value > 0.0, -_FAR, _FAR), -value / slope)
        cut = wp.clamp(int(wp.ceil(wp.clamp(zero, -_FAR, _FAR))), low, high)
        taken = wp.where(slope < 0.0, cut - low, high - cut)
        wp.atomic_add(counts, scene, natural(wall), wp.int64(sign * taken))
        low = wp.where(slope < 0.0, cut, low)
        high = wp.where(slope < 0.0, high, cut)
        wall += 1
    wp.atomic_add(counts, scene, natural(wall), wp.int64(sign * (high - low)))


def count_voxels(surfaces: Surfaces, walls: Walls, pitch: float) -> torch.Tensor:
    """Return the voxels of each closed surface in each region of its walls, int64 [S, W + 1].

    Voxels are cubes of side `pitch` with a corner at the origin. Waits for the device.
    """
    require("lines", walls.lines, (len(surfaces), None, None, 3), torch.float32)
    scaled = surfaces.vertices / pitch
    corner = scaled.amin(0, keepdim=True).floor() - 0.5
    _, rows, columns = (scaled.amax(0) - corner[0] + 1).int().tolist()
    found = find_crossings(surfaces.at(scaled - corner), 0, (rows, columns))
    counts = scaled.new_zeros((len(surfaces), walls.lines.shape[1] + 1), dtype=torch.int64)
    launch(_count, len(found.depths), *found, corner, pitch, *walls, counts)
    return counts
