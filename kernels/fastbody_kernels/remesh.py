"""Wraps any soup of triangles in one closed, evenly meshed surface, by surface nets.

Each cell of a grid that has corners both inside and outside gets a vertex, at the mean of the
points where the soup crosses the cell's edges. Each such edge joins its four cells by two faces.
"""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.crossings import find_crossings
from fastbody_kernels.launch import configure, launch, natural
from fastbody_kernels.solids import fill_solids
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces

configure(__name__)

_UNCROSSED = 2.0  # further than any crossing can be along an edge


class Nets(NamedTuple):
    """Closed surfaces. All indices count from the first vertex of the whole batch."""

    surfaces: Surfaces
    owners: torch.Tensor  # int32 [N], the surface of each vertex, ascending
    neighbours: torch.Tensor  # int32 [N, 6], padded with the vertex itself
    guessed: torch.Tensor  # [S]: the share of each surface that has no face of its soup beneath it


@wp.func
def _unit(axis: int) -> wp.vec3i:
    return wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2))


@wp.func
def _stride(numbers: wp.array4d[int], step: wp.vec3i) -> int:
    return (step[0] * numbers.shape[2] + step[1]) * numbers.shape[3] + step[2]


@wp.func
def _differ(corners: int, first: int, second: int) -> int:
    """Whether one of two corners of a cell is inside. A corner's bits are its x, y and z."""
    return ((corners >> first) ^ (corners >> second)) & 1


@wp.kernel
def _classify(
    solid: wp.array4d[wp.uint8], cells: wp.array4d[wp.uint8], counts: wp.array3d[int]
) -> None:
    soup, x, y = wp.tid()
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
    ends: wp.array3d[int],
    numbers: wp.array4d[int],
    places: wp.array[wp.vec4i],
    masks: wp.array[int],
    face_counts: wp.array[int],
) -> None:
    soup, x, y = wp.tid()
    end = ends[soup, x, y]
    vertex = end - counts[soup, x, y]
    row = wp.array(ptr=cells[soup, x, y].ptr, shape=(0,), dtype=wp.uint8)
    z = int(0)
    while vertex < end:
        corners = int(row[z])
        if natural(corners - 1) < 254:
            numbers[soup, x, y, z] = vertex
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
    numbers: wp.array4d[int],
    insets: wp.array2d[float],
) -> None:
    """Keep each edge's outermost crossing, as its distance from the outer end."""
    crossing = wp.tid()
    line, depth = lines[crossing], depths[crossing]
    step = int(depth)
    x, z = wp.where(axis == 0, step, line[1]), wp.where(axis == 2, step, line[2])
    y = wp.where(axis == 1, step, wp.where(axis == 0, line[1], line[2]))
    onward = _unit(axis)
    inside = solid[line[0], x, y, z]
    if inside != solid[line[0], x + onward[0], y + onward[1], z + onward[2]]:
        inset = wp.abs(float(inside) - (depth - float(step)))
        wp.atomic_min(insets, numbers[line[0], x, y, z], axis, inset)


@wp.kernel
def _weave(
    places: wp.array[wp.vec4i],
    masks: wp.array[int],
    face_ends: wp.array[int],
    numbers: wp.array4d[int],
    all_insets: wp.array2d[float],
    vertices: wp.array[wp.vec3],
    neighbours: wp.array2d[int],
    faces: wp.array[wp.vec3i],
) -> None:
    vertex = wp.tid()
    place, corners = places[vertex], masks[vertex]
    grid = wp.array(ptr=numbers[place[3]].ptr, shape=(0,), dtype=int)
    insets = wp.array(ptr=all_insets.ptr, shape=(0,), dtype=float)
    here = _stride(numbers, wp.vec3i(place[0], place[1], place[2]))
    total, count, face = wp.vec3(), float(0.0), int(face_ends[vertex])
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        for edge in range(4):
            corner = (edge & 1) << u | (edge >> 1) << v
            offset = wp.vec3i(corner & 1, (corner >> 1) & 1, corner >> 2)
            crossed = _differ(corners, corner, corner | 1 << axis)
            inset = insets[3 * grid[here + _stride(numbers, offset) * crossed] + axis]
            along = wp.abs(float((corners >> corner) & 1) - wp.where(inset > 1.0, 0.5, inset))
            total += (wp.vec3(offset) + wp.vec3(_unit(axis)) * along) * float(crossed)
            count += float(crossed)
        low_side = 1 | 1 << (1 << u) | 1 << (1 << v) | 1 << (1 << u | 1 << v)
        for side in range(2):
            wall = low_side << (side << axis)
            joined = int(corners & wall != 0) & int(corners & wall != wall)
            step = _stride(numbers, _unit(axis)) * (2 * side - 1)
            neighbours[vertex, 2 * axis + side] = grid[here + step * joined]
        if _differ(corners, 0, 1 << axis):
            du, dv = _stride(numbers, _unit(u)), _stride(numbers, _unit(v))
            leaves = corners & 1 != 0
            second = grid[here - wp.where(leaves, du, dv)]
            third = grid[here - du - dv]
            face -= 2
            faces[face] = wp.vec3i(vertex, second, third)
            faces[face + 1] = wp.vec3i(vertex, third, grid[here - wp.where(leaves, dv, du)])
    vertices[vertex] = wp.vec3(float(place[0]), float(place[1]), float(place[2])) + total / count


def remesh(soups: Surfaces, pitch: float) -> Nets:
    """Wrap each of `soups`, on a grid of this pitch through the origin. `fill_solids` has the rule.

    Waits for the device, to learn the sizes.
    """
    count, scaled, integers = len(soups), soups.vertices / pitch, soups.ranges
    low, high = (scaled.amin(0).floor() - 2), (scaled.amax(0).ceil() + 3)
    x, y, z = (high - low).int().tolist()
    gridded = soups.at(scaled - low)
    crossings = [find_crossings(gridded, *lines) for lines in enumerate([(y, z), (x, z), (x, y)])]
    solid = fill_solids(crossings, (count, x, y, z))

    cells, counts = torch.empty_like(solid), integers.new_zeros((count, x, y))
    launch(_classify, (count, x - 1, y - 1), solid, cells, counts)
    ends = counts.flatten().cumsum(0, dtype=torch.int32).view_as(counts)
    size = int(ends[-1, -1, -1])
    numbers, places = integers.new_empty(solid.shape), integers.new_empty((size, 4))
    masks, face_counts = integers.new_empty(size), integers.new_empty(size)
    launch(_enumerate, (count, x, y), cells, counts, ends, numbers, places, masks, face_counts)
    insets = scaled.new_full((size, 3), _UNCROSSED)
    for axis, (lines, depths) in enumerate(crossings):
        launch(_mark, len(depths), lines, depths, axis, solid, numbers, insets)

    sizes = integers.new_zeros(count).index_add_(0, places[:, 3], face_counts)
    totals = sizes.tolist()
    vertices, neighbours = scaled.new_empty((size, 3)), integers.new_empty((size, 6))
    faces, face_ends = (
        integers.new_empty((sum(totals), 3)),
        face_counts.cumsum(0, dtype=torch.int32),
    )
    launch(_weave, size, places, masks, face_ends, numbers, insets, vertices, neighbours, faces)
    surfaces = Surfaces.grouped((vertices + low) * pitch, faces, sizes, max(totals))
    owners = places[:, 3].contiguous()
    backed = add_up((insets < _UNCROSSED).sum(1), owners, count)
    return Nets(surfaces, owners, neighbours, 1 - 2 * backed / sizes.clamp(min=1))
