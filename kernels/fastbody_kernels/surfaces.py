"""A batch of triangle surfaces, whether they share one topology or differ in size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import warp as wp

from fastbody_kernels.launch import launch_rows, require


@dataclass(frozen=True)
class Surfaces:
    """S surfaces in packed arrays. Several may share vertices or faces.

    Attributes:
        vertices: float32 [N, 3].
        faces: int32 [M, 3], counter-clockwise seen from outside, counted from a surface's first
            vertex.
        ranges: int32 [S, 3]: each surface's first vertex, first face and number of faces.
        most_faces: the largest number of faces, known without asking the device.
    """

    vertices: torch.Tensor
    faces: torch.Tensor
    ranges: torch.Tensor
    most_faces: int

    def __post_init__(self) -> None:
        require("vertices", self.vertices, (None, 3), torch.float32)
        require("faces", self.faces, (None, 3), torch.int32)
        require("ranges", self.ranges, (None, 3), torch.int32)
        if max(len(self.vertices), len(self.faces)) >= 2**31:
            raise ValueError("a batch holds at most 2**31 vertices and faces")

    def __len__(self) -> int:
        return len(self.ranges)

    @classmethod
    def shared(cls, vertices: torch.Tensor, *parts: torch.Tensor) -> Self:
        """Every part (faces [F, 3]) of every mesh (vertices [B, V, 3]), ordered by mesh."""
        require("vertices", vertices, (None, None, 3), torch.float32)
        count, size, _ = vertices.shape
        ranges = vertices.new_empty((count, len(parts), 3), dtype=torch.int32)
        ranges[..., 0] = torch.arange(count, device=vertices.device)[:, None] * size
        first = 0
        for column, part in enumerate(parts):
            ranges[:, column, 1].fill_(first)
            ranges[:, column, 2].fill_(len(part))
            first += len(part)
        most = max(map(len, parts))
        return cls(vertices.reshape(-1, 3), torch.cat(parts), ranges.flatten(0, 1), most)

    @classmethod
    def packed(cls, meshes: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> Self:
        """Meshes of any sizes, as (vertices [V, 3], faces [F, 3]) pairs."""
        vertices, faces = map(torch.cat, zip(*meshes, strict=True))
        sizes = torch.tensor([[len(part) for part in mesh] for mesh in meshes])
        ranges = torch.cat([sizes.cumsum(0) - sizes, sizes[:, 1:]], dim=1)
        ranges = ranges.int().pin_memory() if vertices.is_cuda else ranges.int()
        placed = ranges.to(vertices.device, non_blocking=True)
        return cls(vertices, faces, placed, int(sizes[:, 1].max()))

    @classmethod
    def grouped(
        cls, vertices: torch.Tensor, faces: torch.Tensor, sizes: torch.Tensor, most_faces: int
    ) -> Self:
        """Runs of `sizes` [S] faces, which all count from the first of `vertices` [N, 3]."""
        ranges = torch.stack([torch.zeros_like(sizes), sizes.cumsum(0) - sizes, sizes], dim=1)
        return cls(vertices, faces, ranges.int(), most_faces)

    def at(self, vertices: torch.Tensor) -> Self:
        """The same faces on other vertices."""
        return replace(self, vertices=vertices)

    def repeat(self, times: int) -> Self:
        """Each surface `times` in a row, to ask it several questions at once."""
        return replace(self, ranges=self.ranges[:, None].expand(-1, times, -1).flatten(0, 1))

    def require_points(self, **points: torch.Tensor) -> None:
        """Raise unless each argument holds one 3-vector a surface."""
        for name, tensor in points.items():
            require(name, tensor, (len(self), 3), torch.float32)

    def launch(self, kernel: Any, *arguments: Any) -> None:
        """Run a kernel over all faces. It takes `span, vertices, faces, ranges` first."""
        arrays = self.vertices, self.faces, self.ranges
        launch_rows(kernel, len(self), self.most_faces, *arrays, *arguments)


@wp.func
def corners(
    vertices: wp.array[wp.vec3], faces: wp.array[wp.vec3i], extent: wp.vec3i, face: int
) -> tuple[wp.vec3, wp.vec3, wp.vec3]:
    """The corners of one face of the surface whose row of `ranges` is `extent`.

    The views have no length, so Warp has nothing to add to a negative index and drops the check.
    """
    size = wp.uint64(12)
    own_faces = wp.array(ptr=faces.ptr + size * wp.uint64(extent[1]), shape=(0,), dtype=wp.vec3i)
    points = wp.array(ptr=vertices.ptr + size * wp.uint64(extent[0]), shape=(0,), dtype=wp.vec3)
    index = own_faces[face]
    return points[index[0]], points[index[1]], points[index[2]]


@wp.func
def corner_numbers(faces: wp.array[wp.vec3i], extent: wp.vec3i, face: int) -> wp.vec3i:
    """Where `corners` finds its points, counted from the first vertex of the whole batch."""
    every_face = wp.array(ptr=faces.ptr, shape=(0,), dtype=wp.vec3i)
    return every_face[extent[1] + face] + wp.vec3i(extent[0])


@wp.func
def heights(a: wp.vec3, b: wp.vec3, c: wp.vec3, origin: wp.vec3, normal: wp.vec3) -> wp.vec3:
    """How far three corners lie above a plane."""
    level = wp.dot(origin, normal)
    return wp.vec3(wp.dot(a, normal) - level, wp.dot(b, normal) - level, wp.dot(c, normal) - level)


@wp.func
def plane_axes(normal: wp.vec3) -> tuple[wp.vec3, wp.vec3]:
    """Two unit vectors that form a right-handed frame with `normal`."""
    helper = wp.where(wp.abs(normal[0]) < 0.6, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))
    u = wp.normalize(wp.cross(helper, normal))
    return u, wp.normalize(wp.cross(normal, u))


@wp.func
def edge_weights(a: wp.vec2, b: wp.vec2, c: wp.vec2) -> wp.vec3:
    """Twice the signed areas that the origin spans with each edge: its barycentric weights."""
    return wp.vec3(b[0] * c[1] - b[1] * c[0], c[0] * a[1] - c[1] * a[0], a[0] * b[1] - a[1] * b[0])
