"""Smooth normals of meshes, and the light on their vertices."""

from typing import Any, NamedTuple

import numpy as np
import torch
import warp as wp

from fastbody_kernels.lanes import LANES, part, triple
from fastbody_kernels.launch import launch_rows, natural, require, variants


class Lighting(NamedTuple):
    """Even light plus one lamp, in grey levels, on a surface that is seen from afar."""

    lamp: tuple[float, float, float]  # its position
    ambient: float
    diffuse: float
    gloss: float
    eye: tuple[float, float, float] = (0.0, 0.0, 1.0)  # the direction toward it

    def row(self) -> torch.Tensor:
        """The nine numbers that `light_vertices` takes."""
        return torch.tensor([*self.lamp, *self.eye, self.ambient, self.diffuse, self.gloss])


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


@variants(*LANES.values())
def _normals(lanes: int) -> Any:
    def normals(
        span: int,
        vertices: wp.array2d[float],
        starts: wp.array[int],
        all_edges: wp.array[wp.vec2i],
        out: wp.array2d[float],
    ) -> None:
        group, chunk = wp.tid()
        points, target = vertices[group], out[group]
        edges = wp.array(ptr=all_edges.ptr, shape=(0,), dtype=wp.vec2i)
        vertex = natural(chunk * span)
        end = wp.min(vertex + span, starts.shape[0] - 1)
        while vertex < end:
            own, sums = part(points, vertex, 3 * lanes), wp.matrix(dtype=float, shape=(3, lanes))
            k = natural(starts[vertex])
            last = starts[vertex + 1]
            while k < last:
                b, c = part(points, edges[k][0], 3 * lanes), part(points, edges[k][1], 3 * lanes)
                lane = int(0)
                while lane < lanes:
                    a = triple(own, lane, lanes)
                    area = wp.cross(triple(b, lane, lanes) - a, triple(c, lane, lanes) - a)
                    for axis in range(3):
                        sums[axis, lane] += area[axis]
                    lane += 1
                k += 1
            normal, lane = part(target, vertex, 3 * lanes), int(0)
            while lane < lanes:
                total = wp.vec3(sums[0, lane], sums[1, lane], sums[2, lane])
                scale = 1.0 / wp.sqrt(wp.length_sq(total) + 1e-30)
                for axis in range(3):
                    normal[axis * lanes + lane] = total[axis] * scale
                lane += 1
            vertex += 1

    return normals


def vertex_normals(vertices: torch.Tensor, fans: Fans) -> torch.Tensor:
    """Return the unit normals of interleaved `vertices` [G, V, 3, lanes], weighted by area."""
    require("vertices", vertices, (None, len(fans.starts) - 1, 3, None), torch.float32)
    normals, kernel = vertices.new_empty(vertices.shape), _normals(vertices.shape[3])
    launch_rows(kernel, *vertices.shape[:2], vertices.flatten(1), *fans, normals.flatten(1))
    return normals


@variants(*LANES.values())
def _light(lanes: int) -> Any:
    def light(
        span: int,
        vertices: wp.array2d[float],
        normals: wp.array2d[float],
        lights: wp.array2d[float],
        out: wp.array2d[float],
    ) -> None:
        group, chunk = wp.tid()
        points, turned, target = vertices[group], normals[group], out[group]
        lamps, eyes = part(lights[group], 0, 3 * lanes), part(lights[group], 1, 3 * lanes)
        strengths, levels = part(lights[group], 2, 3 * lanes), wp.vector(dtype=float, length=lanes)
        vertex = natural(chunk * span)
        end = wp.min(vertex + span, out.shape[1] // lanes)
        while vertex < end:
            own, own_normal = part(points, vertex, 3 * lanes), part(turned, vertex, 3 * lanes)
            lane = int(0)
            while lane < lanes:
                normal, eye = triple(own_normal, lane, lanes), triple(eyes, lane, lanes)
                towards = triple(lamps, lane, lanes) - triple(own, lane, lanes)
                towards *= 1.0 / wp.sqrt(wp.length_sq(towards) + 1e-30)
                facing = wp.dot(normal, towards)
                # Blinn's highlight: the squared cosine to the half vector, to the eighth power.
                shine = wp.max(facing + wp.dot(normal, eye), 0.05)
                shine *= shine / (2.0 + 2.0 * wp.dot(towards, eye) + 0.0025)
                for _ in range(3):
                    shine *= shine
                shares = wp.vec3(1.0, wp.max(facing, 0.0), shine)
                levels[lane] = wp.dot(triple(strengths, lane, lanes), shares)
                lane += 1
            greys = part(target, vertex, lanes)
            for each in range(lanes):
                greys[each] = levels[each]
            vertex += 1

    return light


def light_vertices(
    vertices: torch.Tensor, normals: torch.Tensor, lights: torch.Tensor
) -> torch.Tensor:
    """Return the grey levels [G, V, lanes] of interleaved `vertices` [G, V, 3, lanes].

    `lights` [G, 9, lanes] holds a `Lighting.row` for each mesh.
    """
    require("vertices", vertices, (None, None, 3, None), torch.float32)
    groups, count, _, lanes = vertices.shape
    require("normals", normals, vertices.shape, torch.float32)
    require("lights", lights, (groups, 9, lanes), torch.float32)
    greys = vertices.new_empty((groups, count, lanes))
    arrays = (values.flatten(1) for values in (vertices, normals, lights, greys))
    launch_rows(_light(lanes), groups, count, *arrays)
    return greys
