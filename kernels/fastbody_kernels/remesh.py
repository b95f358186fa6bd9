"""Wraps any soup of triangles in one closed, evenly meshed surface, by surface nets.

Each cell of a grid that has corners both inside and outside gets a vertex, at the mean of the
points where the soup crosses the cell's edges. Each such edge joins its four cells by two faces.
"""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.crossings import find_crossings
from fastbody_kernels.extents import bounds
from fastbody_kernels.launch import configure, launch, natural
from fastbody_kernels.solids import fill_solids
from fastbody_kernels.surfaces import Surfaces

configure(__name__)

_UNCROSSED = 2.0  # further than any crossing can be along an edge


class Nets(NamedTuple):
    """Closed surfaces. All indices count from the first vertex of the whole batch."""

    surfaces: Surfaces
    owners: torch.Tensor  # int32 [N], the surface of each vertex, ascending
    neighbours: torch.Tensor  # int32 [N, 6], padded with the vertex itself
    guessed: torch.Tensor  # [S]: the share of each surface that has no face of its soup beneath it
    most_vertices: int  # of any one surface


@wp.func
def _unit(axis: int) -> wp.vec3i:
    return wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2))


@wp.func
def _place(ranks: wp.array4d[wp.int16], soup: int, cell: wp.vec3i) -> tuple[int, int]:
    """The numbers of a cell's row along z and of the cell, in the whole batch. Both are linear."""
    row = (soup * ranks.shape[1] + cell[0]) * ranks.shape[2] + cell[1]
    return row, row * ranks.shape[3] + cell[2]


@wp.func
def _vertex(
    firsts: wp.array3d[int],
    ranks: wp.array4d[wp.int16],
    row: int,
    cell: int,
    step: wp.vec3i,
    times: int,
) -> int:
    """The vertex of the cell some steps on: the first of its row, plus its rank in that row."""
    rows, cells = _place(ranks, 0, step)
    first = wp.array(ptr=firsts.ptr, shape=(0,), dtype=int)[row + rows * times]
    return first + int(wp.array(ptr=ranks.ptr, shape=(0,), dtype=wp.int16)[cell + cells * times])


@wp.func
def _differ(corners: int, first: int, second: int) -> int:
    """Whether one of two corners of a cell is inside. A corner's bits are its x, y and z."""
    return ((corners >> first) ^ (corners >> second)) & 1


@wp.kernel
def _classify(
    met: wp.array3d[wp.uint8],
    solid: wp.array4d[wp.uint8],
    cells: wp.array4d[wp.uint8],
    counts: wp.array3d[int],
) -> None:
    soup, x, y = wp.tid()
    lines = wp.array(ptr=met[soup, x].ptr, shape=(2, met.shape[2]), dtype=wp.uint8)
    if int(lines[0, y] | lines[0, y + 1] | lines[1, y] | lines[1, y + 1]) == 0:
        return
    size = solid.shape[3]
    near = wp.array(ptr=solid[soup, x, y].ptr, shape=(2, size), dtype=wp.uint8)
    far = wp.array(ptr=solid[soup, x + 1, y].ptr, shape=(2, size), dtype=wp.uint8)
    row = wp.array(ptr=cells[soup, x, y].ptr, shape=(size,), dtype=wp.uint8)
    z, count = int(0), int(0)
    while z < size - 1:
        corners = int(0)
        for side in range(4):
            pair = int(near[side & 1, z + (side >> 1)]) | int(far[side & 1, z + (side >> 1)]) << 1
            corners |= pair << (2 * side)
        row[z] = wp.uint8(corners)
        count += int(corners != 0) & int(corners != 255)
        z += 1
    counts[soup, x, y] = count


@wp.kernel
def _enumerate(
    cells: wp.array4d[wp.uint8],
    counts: wp.array3d[int],
    firsts: wp.array3d[int],
    ranks: wp.array4d[wp.int16],
    places: wp.array[wp.vec4i],
    masks: wp.array[int],
    face_counts: wp.array[int],
) -> None:
    soup, x, y = wp.tid()
    if counts[soup, x, y] == 0:
        return
    first = firsts[soup, x, y]
    vertex, end = int(first), first + counts[soup, x, y]
    row = wp.array(ptr=cells[soup, x, y].ptr, shape=(0,), dtype=wp.uint8)
    z = int(0)
    while vertex < end:
        corners = int(row[z])
        if natural(corners - 1) < 254:
            ranks[soup, x, y, z] = wp.int16(vertex - first)
            places[vertex] = wp.vec4i(x, y, z, soup)
            masks[vertex] = corners
            edges = _differ(corners, 0, 1) + _differ(corners, 0, 2) + _differ(corners, 0, 4)
            face_counts[vertex] = 2 * edges
            vertex += 1
        z += 1


@wp.kernel
def _mark(
    lines: wp.array[wp.vec4i],
    depths: wp.array[float],
    axis: int,
    solid: wp.array4d[wp.uint8],
    firsts: wp.array3d[int],
    ranks: wp.array4d[wp.int16],
    insets: wp.array2d[float],
) -> None:
    """Keep each edge's outermost crossing, as its distance from the outer end."""
    crossing = natural(wp.tid())
    line, depth = lines[crossing], depths[crossing]
    step = int(depth)
    x, z = wp.where(axis == 0, step, line[1]), wp.where(axis == 2, step, line[2])
    y = wp.where(axis == 1, step, wp.where(axis == 0, line[1], line[2]))
    row, cell = _place(ranks, line[0], wp.vec3i(x, y, z))
    _, onward = _place(ranks, 0, _unit(axis))
    points = wp.array(ptr=solid.ptr, shape=(0,), dtype=wp.uint8)
    if points[cell] != points[cell + onward]:
        inset = wp.abs(float(points[cell]) - (depth - float(step)))
        wp.atomic_min(
            insets, natural(_vertex(firsts, ranks, row, cell, wp.vec3i(), 0)), axis, inset
        )


@wp.kernel
def _weave(
    places: wp.array[wp.vec4i],
    masks: wp.array[int],
    face_ends: wp.array[int],
    firsts: wp.array3d[int],
    ranks: wp.array4d[wp.int16],
    all_insets: wp.array2d[float],
    vertices: wp.array[wp.vec3],
    all_neighbours: wp.array2d[int],
    faces: wp.array[wp.vec3i],
) -> None:
    vertex = natural(wp.tid())
    place, corners = places[vertex], masks[vertex]
    insets = wp.array(ptr=all_insets.ptr, shape=(0,), dtype=float)
    neighbours = wp.array(ptr=all_neighbours.ptr, shape=(0, 6), dtype=int)
    row, cell = _place(ranks, place[3], wp.vec3i(place[0], place[1], place[2]))
    total, count, face = wp.vec3(), float(0.0), int(face_ends[vertex])
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        for edge in range(4):
            corner = (edge & 1) << u | (edge >> 1) << v
            offset = wp.vec3i(corner & 1, (corner >> 1) & 1, corner >> 2)
            crossed = _differ(corners, corner, corner | 1 << axis)
            inset = insets[3 * _vertex(firsts, ranks, row, cell, offset, crossed) + axis]
            along = wp.abs(float((corners >> corner) & 1) - wp.where(inset > 1.0, 0.5, inset))
            total += (wp.vec3(offset) + wp.vec3(_unit(axis)) * along) * float(crossed)
            count += float(crossed)
        low_side = 1 | 1 << (1 << u) | 1 << (1 << v) | 1 << (1 << u | 1 << v)
        for side in range(2):
            wall = low_side << (side << axis)
            joined = int(corners & wall != 0) & int(corners & wall != wall)
            steps = (2 * side - 1) * joined
            neighbours[vertex, 2 * axis + side] = _vertex(
                firsts, ranks, row, cell, _unit(axis), steps
            )
        if _differ(corners, 0, 1 << axis):
            by_u = _vertex(firsts, ranks, row, cell, _unit(u), -1)
            by_v = _vertex(firsts, ranks, row, cell, _unit(v), -1)
            third = _vertex(firsts, ranks, row, cell, _unit(u) + _unit(v), -1)
            leaves = corners & 1 != 0
            face -= 2
            faces[face] = wp.vec3i(vertex, wp.where(leaves, by_u, by_v), third)
            faces[face + 1] = wp.vec3i(vertex, third, wp.where(leaves, by_v, by_u))
    vertices[vertex] = wp.vec3(float(place[0]), float(place[1]), float(place[2])) + total / count


def remesh(soups: Surfaces, pitch: float) -> Nets:
    """Wrap each of `soups`, on a grid of this pitch through the origin. `fill_solids` has the rule.

    Waits for the device, to learn the sizes.
    """
    count, scaled, integers = len(soups), soups.vertices / pitch, soups.ranges
    low, high = bounds(scaled[None])
    low = low.floor() - 2
    x, y, z = (high.ceil() + 3 - low)[0].int().tolist()
    if z > 2**15 or count * x * y * z >= 2**31:
        raise ValueError(f"{count} grids of {x} x {y} x {z} points are too many for one batch")
    gridded = soups.at(scaled.sub_(low))
    crossings = [find_crossings(gridded, *lines) for lines in enumerate([(y, z), (x, z), (x, y)])]
    solid = fill_solids(crossings, (count, x, y, z))

    cells, counts = torch.empty_like(solid), integers.new_zeros((count, x, y))
    met = solid.new_zeros((count, x, y))  # most lines along z miss the soup, and so hold no solid
    met.view(-1).index_fill_(0, crossings[2].numbers((x, y)), 1)
    launch(_classify, (count, x - 1, y - 1), met, solid, cells, counts)
    ends = counts.flatten().cumsum(0, dtype=torch.int32).view_as(counts)
    firsts, vertex_counts = ends - counts, counts.sum((1, 2)).tolist()
    size = sum(vertex_counts)
    ranks, places = torch.empty_like(solid, dtype=torch.int16), integers.new_empty((size, 4))
    masks, face_counts = integers.new_empty(size), integers.new_empty(size)
    launch(_enumerate, (count, x, y), cells, counts, firsts, ranks, places, masks, face_counts)
    insets = scaled.new_full((size, 3), _UNCROSSED)
    for axis, (lines, depths) in enumerate(crossings):
        launch(_mark, len(depths), lines, depths, axis, solid, firsts, ranks, insets)

    sizes = integers.new_zeros(count).index_add_(0, places[:, 3], face_counts)
    totals = sizes.tolist()
    vertices, neighbours = scaled.new_empty((size, 3)), integers.new_empty((size, 6))
    faces, face_ends = (
        integers.new_empty((sum(totals), 3)),
        face_counts.cumsum(0, dtype=torch.int32),
    )
    launch(
        _weave, size, places, masks, face_ends, firsts, ranks, insets, vertices, neighbours, faces
    )
    surfaces = Surfaces.grouped((vertices + low) * pitch, faces, sizes, max(totals))
    owners = places[:, 3].contiguous()
    crossed = (insets < _UNCROSSED).int()
    backed = torch.zeros_like(sizes).index_add_(
        0, owners, crossed[:, 0] + crossed[:, 1] + crossed[:, 2]
    )
    guessed = 1 - 2 * backed / sizes.clamp(min=1)
    return Nets(surfaces, owners, neighbours, guessed, max(vertex_counts))
