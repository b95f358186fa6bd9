"""Which points of a grid lie inside a soup of triangles."""

from collections.abc import Sequence

import torch
import warp as wp

from fastbody_kernels.crossings import Crossings
from fastbody_kernels.launch import configure, launch

configure(__name__)


@wp.kernel
def _ends(lines: wp.array[wp.vec4i], depths: wp.array[float], ends: wp.array4d[float]) -> None:
    crossing = wp.tid()
    line = lines[crossing]
    wp.atomic_min(ends, line[0], line[1], 0, line[2], depths[crossing])
    wp.atomic_min(ends, line[0], line[1], 1, line[2], -depths[crossing])
    wp.atomic_add(ends, line[0], line[1], 2, line[2], 1.0)  # exact, as a whole number


@wp.func
def _views(place: int, first: float, negated_last: float, count: float) -> int:
    """From how many ends of a line a place on it can be seen; doubled unless it passes a hole."""
    return (int(float(place) < first) + int(-float(place) < negated_last)) * (2 - (int(count) & 1))


@wp.kernel
def _fill(
    along_x: wp.array4d[float],
    along_y: wp.array4d[float],
    along_z: wp.array4d[float],
    solid: wp.array4d[wp.uint8],
) -> None:
    soup, x, y = wp.tid()
    z_ends = wp.vec3(along_z[soup, x, 0, y], along_z[soup, x, 1, y], along_z[soup, x, 2, y])
    if z_ends[2] == 0.0:
        return
    size = solid.shape[3]
    x_ends = wp.array(ptr=along_x[soup, y].ptr, shape=(3, size), dtype=float)
    y_ends = wp.array(ptr=along_y[soup, x].ptr, shape=(3, size), dtype=float)
    row = wp.array(ptr=solid[soup, x, y].ptr, shape=(size,), dtype=wp.uint8)
    z = int(0)
    while z < size:
        views = _views(z, z_ends[0], z_ends[1], z_ends[2])
        views += _views(x, x_ends[0, z], x_ends[1, z], x_ends[2, z])
        views += _views(y, y_ends[0, z], y_ends[1, z], y_ends[2, z])
        row[z] = wp.uint8(int(views < 2))
        z += 1


def fill_solids(crossings: Sequence[Crossings], shape: tuple[int, int, int, int]) -> torch.Tensor:
    """Return uint8 `shape` [S, X, Y, Z], which is 1 inside, from crossings along x, y and z.

    A point is outside if it can be seen from one of the six sides of the grid. So inner surfaces,
    overlaps and the turning sense of faces count for nothing. A line with an odd number of
    crossings may have come through a hole, so it takes two such views to put a point outside.
    """
    count, *sizes = shape
    ends = []
    for axis, (lines, depths) in enumerate(crossings):
        rows, columns = (size for other, size in enumerate(sizes) if other != axis)
        ends.append(depths.new_full((count, rows, 3, columns), torch.inf))
        ends[-1][:, :, 2] = 0
        launch(_ends, len(depths), lines, depths, ends[-1])
    solid = ends[0].new_zeros(shape, dtype=torch.uint8)
    launch(_fill, shape[:3], *ends, solid)
    return solid
