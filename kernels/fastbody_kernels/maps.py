"""Depth, normals and labels at the centres of pixels."""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.lanes import LANES, interleave
from fastbody_kernels.launch import configure, launch_rows, natural, require
from fastbody_kernels.projection import SAMPLES, project
from fastbody_kernels.raster import nearest_faces
from fastbody_kernels.surfaces import edge_weights

configure(__name__)

_Affine = wp.types.matrix((3, 4), wp.float32)


class Maps(NamedTuple):
    """Each is [B, size, size, ...], and zero where no face is seen."""

    depth: torch.Tensor  # along the camera's axis
    normals: torch.Tensor  # float16 unit vectors, in the camera's frame
    labels: torch.Tensor  # uint8: that of the nearest corner


@wp.kernel
def _interpolate(
    span: int,
    seen_faces: wp.array2d[int],
    vertices: wp.array2d[wp.vec3],
    normals: wp.array2d[wp.vec3],
    labels: wp.array[wp.uint8],
    faces: wp.array[wp.vec3i],
    cameras: wp.array[_Affine],
    turns: wp.array[wp.mat33],
    orthographic: bool,
    depths: wp.array3d[float],
    directions: wp.array3d[wp.vec3h],
    names: wp.array3d[wp.uint8],
) -> None:
    mesh, chunk = wp.tid()
    size = depths.shape[1]
    pixel = natural(chunk * span)
    end = wp.min(pixel + span, size * size)
    seen_row = wp.array(ptr=seen_faces[mesh].ptr, shape=(0,), dtype=int)
    while pixel < end:
        face = seen_row[pixel]
        if face >= 0:
            y, x = pixel // size, pixel % size
            index = faces[face % faces.shape[0]]  # the pieces of cut faces come after the faces
            offsets, along = wp.matrix(dtype=float, shape=(3, 2)), wp.vec3()
            for k in range(3):
                point = vertices[mesh, index[k]]
                seen = cameras[mesh] @ wp.vec4(point[0], point[1], point[2], 1.0)
                centre = wp.vec2(float(y) + 0.5, float(x) + 0.5)
                offsets[k] = wp.vec2(seen[1], seen[0]) - centre * wp.where(
                    orthographic, 1.0, seen[2]
                )
                along[k] = seen[2]
            weights = wp.max(edge_weights(offsets[0], offsets[1], offsets[2]), wp.vec3(1e-20))
            weights /= weights[0] + weights[1] + weights[2]
            normal = wp.vec3()
            for k in range(3):
                normal += normals[mesh, index[k]] * weights[k]
            depths[mesh, y, x] = wp.dot(weights, along)
            directions[mesh, y, x] = wp.vec3h(wp.normalize(turns[mesh] @ normal))
            names[mesh, y, x] = labels[index[int(wp.argmax(weights))]]
        pixel += 1


def surface_maps(
    vertices: torch.Tensor,
    normals: torch.Tensor,
    labels: torch.Tensor,
    faces: torch.Tensor,
    cameras: torch.Tensor,
    turns: torch.Tensor,
    size: int,
    *,
    orthographic: bool = False,
    clip: bool = True,
) -> Maps:
    """See `vertices` and `normals` [B, V, 3], with uint8 `labels` [V], as `project` would.

    `turns` [B, 3, 3] take a direction to each camera's frame.
    """
    require("normals", normals, vertices.shape, torch.float32)
    require("labels", labels, (vertices.shape[1],), torch.uint8)
    require("turns", turns, (len(vertices), 3, 3), torch.float32)
    # The samples of an image of half the size are the centres of this one's pixels.
    halved, points = cameras.clone(), interleave(vertices, LANES[vertices.device.type])
    halved[:, :2] /= SAMPLES
    options = {"orthographic": orthographic, "clip": clip}
    screen = project(points, points[:, :, 0], faces, halved, -(-size // SAMPLES), **options)
    seen = nearest_faces(screen)[:, :size, :size].flatten(1)
    shape = len(vertices), size, size
    maps = Maps(
        vertices.new_zeros(shape),
        vertices.new_zeros((*shape, 3), dtype=torch.float16),
        labels.new_zeros(shape),
    )
    mesh = vertices, normals, labels, faces, cameras, turns, orthographic
    launch_rows(_interpolate, len(vertices), size**2, seen, *mesh, *maps)
    return maps
