"""One ray a surface, without an acceleration structure: for a few rays, building one costs more."""

import torch
import warp as wp

from fastbody_kernels.launch import UNRANKED, configure, rank, unrank
from fastbody_kernels.surfaces import Surfaces, corners, edge_weights, heights, plane_axes

configure(__name__, fused=False)


@wp.kernel
def _cast(
    span: int,
    vertices: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    ranges: wp.array[wp.vec3i],
    origins: wp.array[wp.vec3],
    directions: wp.array[wp.vec3],
    leaving: bool,
    nearest: wp.array[wp.int64],
) -> None:
    surface, chunk = wp.tid()
    extent = ranges[surface]
    origin = origins[surface]
    direction = directions[surface]
    u, v = plane_axes(direction)
    face = chunk * span
    end = wp.min(face + span, extent[2])
    while face < end:
        a, b, c = corners(vertices, faces, extent, face)
        y = heights(a, b, c, origin, v)
        # Only a triangle that touches a plane through the ray can be hit.
        if int(y[0] * y[1] <= 0.0) | int(y[0] * y[2] <= 0.0):
            x = heights(a, b, c, origin, u)
            w = edge_weights(wp.vec2(x[0], y[0]), wp.vec2(x[1], y[1]), wp.vec2(x[2], y[2]))
            # Edges count on both sides, so a ray along a seam cannot slip through.
            exits = int(w[0] >= 0.0) & int(w[1] >= 0.0) & int(w[2] >= 0.0)
            enters = int(w[0] <= 0.0) & int(w[1] <= 0.0) & int(w[2] <= 0.0)
            if (exits ^ enters) & (exits | int(not leaving)):
                distance = wp.dot(w, heights(a, b, c, origin, direction)) / (w[0] + w[1] + w[2])
                if distance >= 0.0:
                    wp.atomic_min(nearest, surface, rank(wp.abs(distance), face))
        face += 1


def first_hits(
    surfaces: Surfaces, origins: torch.Tensor, directions: torch.Tensor, *, leaving: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return where each ray first meets its surface [S, 3], and the face there, int32 [S].

    `origins` and `directions` are [S, 3]. With `leaving`, faces through which the ray enters are
    ignored. A miss gives NaN and -1.
    """
    surfaces.require_points(origins=origins, directions=directions)
    directions = torch.nn.functional.normalize(directions, dim=1)
    nearest = origins.new_full((len(surfaces),), UNRANKED, dtype=torch.int64)
    surfaces.launch(_cast, origins, directions, leaving, nearest)
    distances, faces = unrank(nearest)
    distances = distances.masked_fill(faces < 0, torch.nan)
    return origins + distances[:, None] * directions, faces
