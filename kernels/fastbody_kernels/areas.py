"""The area of surfaces, the volume that they enclose, and their normals."""

import torch
import warp as wp

from fastbody_kernels.launch import configure
from fastbody_kernels.surfaces import Surfaces, corner_numbers, corners

configure(__name__)

_UNIT = 2.0**40  # sums are kept in 64-bit integers, so their order does not matter


@wp.kernel
def _integrate(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    sums: wp.array2d[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    area, volume = wp.int64(0), wp.int64(0)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        normal = wp.cross(b - a, c - a)
        area += wp.int64(wp.length(normal) * (_UNIT / 2.0))
        volume += wp.int64(wp.dot(a, normal) * (_UNIT / 6.0))
        face += 1
    if area > wp.int64(0):
        wp.atomic_add(sums, surface, 0, area)
        wp.atomic_add(sums, surface, 1, volume)


def areas_and_volumes(surfaces: Surfaces) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each surface's area [S] and, if it is closed, its exact volume [S]."""
    sums = surfaces.ranges.new_zeros((len(surfaces), 2), dtype=torch.int64)
    surfaces.launch(_integrate, sums)
    areas, volumes = (sums / _UNIT).unbind(1)
    return areas, volumes


@wp.kernel
def _spread_normals(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    all_sums: wp.array2d[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    sums = wp.array(ptr=all_sums.ptr, shape=(all_sums.shape[0], 3), dtype=wp.int64)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        share = wp.cross(b - a, c - a) * (_UNIT / 6.0)
        index = corner_numbers(faces, extent, face)
        for corner in range(3):
            for axis in range(3):
                wp.atomic_add(sums, index[corner], axis, wp.int64(share[axis]))
        face += 1


def vertex_normals(surfaces: Surfaces) -> torch.Tensor:
    """Return each vertex's normal [N, 3], as long as the area that the vertex stands for."""
    sums = surfaces.vertices.new_zeros(surfaces.vertices.shape, dtype=torch.int64)
    surfaces.launch(_spread_normals, sums)
    return sums / _UNIT
