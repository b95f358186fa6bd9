"""How far meshes reach: bounding boxes, along a direction, and the lowest skin near a point."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require
from fastbody_kernels.surfaces import Surfaces, corners, heights

configure(__name__)

_STEPS = 2.0**20
_RUN = 256  # vertices a thread, which keeps CUDA's threads from queueing at six atomics


@wp.kernel
def _bounds(vertices: wp.array2d[wp.vec3], boxes: wp.array3d[float]) -> None:
    mesh, chunk = wp.tid()
    points = wp.array(ptr=vertices[mesh].ptr, shape=(vertices.shape[1],), dtype=wp.vec3)
    vertex = natural(chunk * _RUN)
    end = wp.min(vertex + _RUN, vertices.shape[1])
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    while vertex < end:
        point = points[vertex]
        for axis in range(3):
            low[axis] = wp.where(point[axis] < low[axis], point[axis], low[axis])
            high[axis] = wp.where(point[axis] > high[axis], point[axis], high[axis])
        vertex += 1
    for axis in range(3):
        wp.atomic_min(boxes, 0, mesh, axis, low[axis])
        wp.atomic_max(boxes, 1, mesh, axis, high[axis])


def bounds(vertices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the lowest and the highest corner [B, 3] of the box around `vertices` [B, V, 3]."""
    require("vertices", vertices, (None, None, 3), torch.float32)
    boxes = vertices.new_full((2, len(vertices), 3), torch.inf)
    boxes[1].neg_()
    launch(_bounds, (len(vertices), -(-vertices.shape[1] // _RUN)), vertices, boxes)
    return boxes[0], boxes[1]


@wp.kernel
def _reach(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    directions: wp.array[wp.vec3],
    ends: wp.array2d[float],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    direction = directions[surface]
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        along = heights(a, b, c, wp.vec3(), direction)
        low, high = wp.min(low, along), wp.max(high, along)
        face += 1
    if low[0] < wp.inf:
        wp.atomic_min(ends, 0, surface, wp.min(low))
        wp.atomic_max(ends, 1, surface, wp.max(high))


def reach(surfaces: Surfaces, directions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return where each surface begins and ends [S] along its one of `directions` [S, 3]."""
    surfaces.require_points(directions=directions)
    ends = directions.new_full((2, len(surfaces)), torch.inf)
    ends[1].neg_()
    surfaces.launch(_reach, directions, ends)
    return ends[0], ends[1]


@wp.kernel
def _widths(
    points: wp.array3d[float], directions: wp.array2d[wp.vec3], out: wp.array2d[float]
) -> None:
    cloud, number = wp.tid()
    count = points.shape[2]
    table = wp.array(ptr=points[cloud].ptr, shape=(3, count), dtype=float)
    direction = directions[cloud, number] * _STEPS
    low, high, point = int(0x7FFFFFFF), int(-0x7FFFFFFF), int(0)
    while point < count:  # the least and the most of integers vectorize, unlike those of floats
        along = int(wp.dot(wp.vec3(table[0, point], table[1, point], table[2, point]), direction))
        low, high = wp.min(low, along), wp.max(high, along)
        point += 1
    out[cloud, number] = float(high - low) / _STEPS


def widths(points: torch.Tensor, directions: torch.Tensor) -> torch.Tensor:
    """Return the width [B, D] of `points` [B, P, 3], within 1,000 of zero, along [B, D, 3]."""
    require("points", points, (None, None, 3), torch.float32)
    require("directions", directions, (len(points), None, 3), torch.float32)
    out = points.new_empty(directions.shape[:2])
    launch(_widths, tuple(out.shape), points.mT, directions, out)
    return out


@wp.func
def _lowest_on_edge(a: wp.vec3, b: wp.vec3, radius: float) -> float:
    """The least y of the part of an edge that lies within `radius` of the origin."""
    along = b - a
    middle = -wp.dot(a, along) / wp.length_sq(along)
    half = wp.sqrt((radius * radius - wp.length_sq(a + along * middle)) / wp.length_sq(along))
    if not (middle - half <= 1.0 and middle + half >= 0.0):
        return wp.inf
    return a[1] + along[1] * wp.clamp(middle - half * wp.sign(along[1]), 0.0, 1.0)


@wp.func
def _lowest_on_face(a: wp.vec3, b: wp.vec3, c: wp.vec3, radius: float) -> float:
    """The least y of the part of a triangle that lies within `radius` of the origin."""
    least = wp.min(_lowest_on_edge(a, b, radius), _lowest_on_edge(b, c, radius))
    least = wp.min(least, _lowest_on_edge(c, a, radius))
    normal = wp.normalize(wp.cross(b - a, c - a))
    gap = wp.dot(a, normal)
    downhill = wp.normalize(normal * normal[1] - wp.vec3(0.0, 1.0, 0.0))
    p = normal * gap + downhill * wp.sqrt(radius * radius - gap * gap)
    if (
        wp.dot(wp.cross(a - p, b - p), normal) > 0.0
        and wp.dot(wp.cross(b - p, c - p), normal) > 0.0
        and wp.dot(wp.cross(c - p, a - p), normal) > 0.0
    ):
        least = p[1]
    return least


@wp.kernel
def _lowest_in_ball(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    centres: wp.array[wp.vec3],
    radii: wp.array[float],
    lowest: wp.array[float],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    centre = centres[surface]
    radius = radii[surface]
    best = float(wp.inf)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        if int(a[1] < best) | int(b[1] < best) | int(c[1] < best):
            reach = wp.length_sq(b - a) + wp.length_sq(c - a) + radius * radius
            if wp.length_sq(a - centre) <= 2.0 * reach:
                least = _lowest_on_face(a - centre, b - centre, c - centre, radius)
                best = wp.min(best, centre[1] + least)
        face += 1
    if best < wp.inf:
        wp.atomic_min(lowest, surface, best)


def lowest_in_ball(surfaces: Surfaces, centres: torch.Tensor, radii: torch.Tensor) -> torch.Tensor:
    """Return the least y [S] of each surface within `radii` [S] of `centres` [S, 3], or inf."""
    surfaces.require_points(centres=centres)
    require("radii", radii, (len(surfaces),), torch.float32)
    lowest = radii.new_full(radii.shape, torch.inf)
    surfaces.launch(_lowest_in_ball, centres, radii, lowest)
    return lowest
