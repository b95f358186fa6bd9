"""Lights the vertices of meshes, with smooth normals."""

from typing import NamedTuple

import numpy as np
import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require

configure(__name__)


class Lighting(NamedTuple):
    """Even light plus one lamp, in grey levels, on a surface seen from far along +z."""

    lamp: tuple[float, float, float]  # its position
    ambient: float
    diffuse: float
    gloss: float


class Fans(NamedTuple):
    """The far edge of every triangle around each vertex."""

    starts: torch.Tensor  # int32 [V + 1], into `edges`
    edges: torch.Tensor  # int32 [3 F, 2]


def vertex_fans(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the arrays of `Fans` for `faces` [F, 3] over `count` vertices."""
    turns = np.concatenate([np.roll(faces, turn, axis=1) for turn in range(3)]).astype(np.int32)
    turns = turns[np.argsort(turns[:, 0], kind="stable")]
    starts = np.searchsorted(turns[:, 0], np.arange(count + 1)).astype(np.int32)
    return starts, turns[:, 1:].copy()


@wp.kernel
def _light(
    span: int,
    vertices: wp.array2d[wp.vec3],
    starts: wp.array[int],
    all_edges: wp.array[wp.vec2i],
    lamp: wp.vec3,
    ambient: float,
    diffuse: float,
    gloss: float,
    all_normals: wp.array2d[wp.vec3],
    all_greys: wp.array2d[float],
) -> None:
    """Two loops, so that the second vectorizes. A thread reads only the normals that it wrote."""
    mesh, chunk = wp.tid()
    count = vertices.shape[1]
    points = wp.array(ptr=vertices[mesh].ptr, shape=(0,), dtype=wp.vec3)
    edges = wp.array(ptr=all_edges.ptr, shape=(0,), dtype=wp.vec2i)
    normals = wp.array(ptr=all_normals[mesh].ptr, shape=(0,), dtype=wp.vec3)
    greys = wp.array(ptr=all_greys[mesh].ptr, shape=(0,), dtype=float)
    vertex = natural(chunk * span)
    end = wp.min(vertex + span, count)
    while vertex < end:
        point = points[vertex]
        normal = wp.vec3()
        k = natural(starts[vertex])
        last = starts[vertex + 1]
        while k < last:
            edge = edges[k]
            normal += wp.cross(points[edge[0]] - point, points[edge[1]] - point)
            k += 1
        normals[vertex] = normal
        vertex += 1

    vertex = natural(chunk * span)
    while vertex < end:
        point = points[vertex]
        normal = normals[vertex]
        normal *= 1.0 / wp.sqrt(wp.length_sq(normal) + 1e-30)
        towards = (lamp - point) * (1.0 / wp.length(lamp - point))
        facing = wp.dot(normal, towards)
        # Blinn's highlight: the squared cosine to the half vector, raised to the eighth power.
        shine = wp.max(facing + normal[2], 0.0)
        shine *= shine / (2.0 + 2.0 * towards[2] + 1e-6)
        for _ in range(3):
            shine *= shine
        greys[vertex] = ambient + diffuse * wp.max(facing, 0.0) + gloss * shine
        vertex += 1


def light_vertices(vertices: torch.Tensor, fans: Fans, lighting: Lighting) -> torch.Tensor:
    """Return the grey level [B, V] of `vertices` [B, V, 3]."""
    require("vertices", vertices, (None, len(fans.starts) - 1, 3), torch.float32)
    greys = vertices.new_empty(vertices.shape[:2])
    lamp, *strengths = lighting
    outputs = vertices.new_empty(vertices.shape), greys
    launch_rows(_light, *greys.shape, vertices, *fans, wp.vec3(lamp), *strengths, *outputs)
    return greys
