"""How far a plane section reaches all around: its breadth, its depth and a tape's length.

It suits a loop that asks for single, known planes again and again. It takes a quarter of the
directions of `measure_sections`, and on a CPU keeps them in registers.
"""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import configure
from fastbody_kernels.sections import cut_face, is_cut
from fastbody_kernels.surfaces import Surfaces, corners, heights, plane_axes

configure(__name__, fused=False)

_DIRECTIONS = 64  # a tape is exact to (pi / _DIRECTIONS)**2 / 3, or 0.08%
_Rose = wp.types.vector(_DIRECTIONS, wp.float32)


class Calipers(NamedTuple):
    """Measures of sections, each [S]. A plane that misses gives zeros."""

    tapes: torch.Tensor
    depths: torch.Tensor  # in a horizontal plane, along z
    breadths: torch.Tensor  # and along x


@wp.kernel
def _reach(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    origins: wp.array[wp.vec3],
    normals: wp.array[wp.vec3],
    compass: wp.array2d[float],
    reaches: wp.array2d[float],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    origin = origins[surface]
    normal = normals[surface]
    u, v = plane_axes(normal)
    cosines = wp.array(ptr=compass[0].ptr, shape=(_DIRECTIONS,), dtype=float)
    sines = wp.array(ptr=compass[1].ptr, shape=(_DIRECTIONS,), dtype=float)
    farthest = _Rose(-wp.inf)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        h = heights(a, b, c, origin, normal)
        if is_cut(h):
            p, _q, _edge = cut_face(a, b, c, h)
            pu, pv = wp.dot(p, u), wp.dot(p, v)
            k = int(0)
            while k < _DIRECTIONS:
                far = pu * cosines[k] + pv * sines[k]
                farthest[k] = wp.where(far > farthest[k], far, farthest[k])
                k += 1
        face += 1
    if farthest[0] > -wp.inf:
        for direction in range(_DIRECTIONS):
            wp.atomic_max(reaches, surface, direction, farthest[direction])


def measure_calipers(surfaces: Surfaces, origins: torch.Tensor, normals: torch.Tensor) -> Calipers:
    """Cut each surface by one plane. The bytes do not depend on the batch."""
    surfaces.require_points(origins=origins, normals=normals)
    angles = torch.arange(_DIRECTIONS, device=origins.device) * (2 * torch.pi / _DIRECTIONS)
    reaches = origins.new_full((len(surfaces), _DIRECTIONS), -torch.inf)
    surfaces.launch(_reach, origins, normals, torch.stack([angles.cos(), angles.sin()]), reaches)
    total = widths = torch.add(*reaches.chunk(2, dim=1)).clamp(min=0)
    while total.shape[1] > 1:  # `sum` would choose its order by the batch's size
        total = torch.add(*total.chunk(2, dim=1))
    tapes = total[:, 0] * (2 * torch.pi / _DIRECTIONS)
    return Calipers(tapes, widths[:, 0], widths[:, _DIRECTIONS // 4])
