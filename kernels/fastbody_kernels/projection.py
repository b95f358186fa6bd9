"""Projects meshes onto the sample grid of their images."""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require

configure(__name__)

SAMPLES = 2  # along each side of a pixel
BLOCK = 4  # samples along each side of the blocks that are rasterized at once
MAX_SIZE = 8192  # pixels; a vertex's cell must fit in 15 bits
NEAR = 0.01


class Screen(NamedTuple):
    """B meshes of one topology, each seen in K square images.

    `points` is float32 [B, K, V, 4]: x and y in samples, with the top left sample at (0, 0) and y
    running down; 1 / depth; and the bits of the vertex's cell, `ceil(y) << 16 | ceil(x)`, kept
    inside the image.
    """

    points: torch.Tensor
    faces: torch.Tensor  # int32 [F, 3]
    size: int  # pixels along each side

    @property
    def blocks(self) -> int:
        """Blocks along each side."""
        return -(-self.size * SAMPLES // BLOCK)


@wp.kernel
def _project(
    span: int,
    vertices: wp.array2d[wp.vec3],
    cameras: wp.array2d[wp.types.matrix((3, 4), wp.float32)],
    side: float,
    points: wp.array3d[wp.vec4],
) -> None:
    image, chunk = wp.tid()
    mesh, view = image // cameras.shape[1], image % cameras.shape[1]
    count = vertices.shape[1]
    camera = cameras[mesh, view]
    source = wp.array(ptr=vertices[mesh].ptr, shape=(count, 3), dtype=float)
    target = wp.array(ptr=points[mesh, view].ptr, shape=(count, 4), dtype=float)
    vertex = natural(chunk * span)
    end = wp.min(vertex + span, count)
    while vertex < end:
        seen = camera @ wp.vec4(source[vertex, 0], source[vertex, 1], source[vertex, 2], 1.0)
        closeness = wp.where(seen[2] > NEAR, 1.0 / seen[2], wp.nan)
        x = seen[0] * closeness * float(SAMPLES) - 0.5
        y = seen[1] * closeness * float(SAMPLES) - 0.5
        cell = int(wp.ceil(wp.clamp(y, 0.0, side))) << 16 | int(wp.ceil(wp.clamp(x, 0.0, side)))
        target[vertex, 0] = x
        target[vertex, 1] = y
        target[vertex, 2] = closeness
        target[vertex, 3] = wp.cast(cell, wp.float32)
        vertex += 1


def project(
    vertices: torch.Tensor, faces: torch.Tensor, cameras: torch.Tensor, size: int
) -> Screen:
    """See `vertices` [B, V, 3] through `cameras` [B, K, 3, 4].

    A camera maps a point to depth * (column, row, 1), with pixel centres at halves. A vertex nearer
    than NEAR becomes NaN, and its triangles are not drawn.
    """
    require("vertices", vertices, (None, None, 3), torch.float32)
    require("faces", faces, (None, 3), torch.int32)
    require("cameras", cameras, (len(vertices), None, 3, 4), torch.float32)
    if not 0 < size <= MAX_SIZE:
        raise ValueError(f"the image size must be 1 to {MAX_SIZE} pixels, not {size}")
    (meshes, views), count = cameras.shape[:2], vertices.shape[1]
    points = vertices.new_empty((meshes, views, count, 4))
    launch_rows(_project, meshes * views, count, vertices, cameras, float(size * SAMPLES), points)
    return Screen(points, faces, size)
