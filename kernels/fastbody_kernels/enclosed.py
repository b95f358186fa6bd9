"""The exact volume inside closed surfaces."""

import torch
import warp as wp

from fastbody_kernels.launch import configure
from fastbody_kernels.surfaces import Surfaces, corners

configure(__name__)

_UNIT = 2.0**44  # sums are kept in 64-bit integers, so their order does not matter


@wp.kernel
def _enclose(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    origins: wp.array[wp.vec3],
    sums: wp.array[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    origin = origins[surface]
    total = wp.int64(0)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        total += wp.int64(wp.dot(a - origin, wp.cross(b - a, c - a)) * _UNIT)
        face += 1
    wp.atomic_add(sums, surface, total)


def enclosed_volumes(surfaces: Surfaces, origins: torch.Tensor) -> torch.Tensor:
    """Return each surface's volume [S]. A hole is closed by a cone to its origin [S, 3]."""
    surfaces.require_points(origins=origins)
    sums = origins.new_zeros(len(surfaces), dtype=torch.int64)
    surfaces.launch(_enclose, origins, sums)
    return sums.float() / (6 * _UNIT)
