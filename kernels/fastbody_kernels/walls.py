"""Divides space by walls whose every horizontal slice is a straight line."""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require

configure(__name__, fused=False)


class Walls(NamedTuple):
    """W walls for each of S scenes. A wall's value at a point is `a x + b z + c`.

    A point lies in the region of the first wall whose value there is positive, or else in region W.
    """

    lines: torch.Tensor  # [S, W, L, 3]: a, b and c at L heights, and linear in between
    step: float  # the heights are 0, step, 2 step, ...; the end ones hold beyond


@wp.func
def line_at(lines: wp.array3d[wp.vec3], step: float, scene: int, wall: int, y: float) -> wp.vec3:
    """A wall's a, b and c at a height."""
    own = wp.array(ptr=lines[natural(scene), natural(wall)].ptr, shape=(0,), dtype=wp.vec3)
    last = lines.shape[2] - 1
    place = wp.where(y > 0.0, wp.min(y * (1.0 / step), float(last)), 0.0)  # in range even for NaN
    below = int(place)
    return wp.lerp(own[below], own[wp.min(below + 1, last)], place - float(below))


@wp.kernel
def _evaluate(
    points: wp.array[wp.vec3],
    scenes: wp.array[int],
    lines: wp.array3d[wp.vec3],
    step: float,
    values: wp.array2d[float],
    regions: wp.array[int],
) -> None:
    number = natural(wp.tid())
    point = points[number]
    region = int(lines.shape[1])
    wall = int(region)
    while wall > 0:
        wall -= 1
        line = line_at(lines, step, scenes[number], wall, point[1])
        value = line[0] * point[0] + line[1] * point[2] + line[2]
        values[number, natural(wall)] = value
        region = wp.where(value > 0.0, wall, region)
    regions[number] = region


def locate(
    points: torch.Tensor, scenes: torch.Tensor, walls: Walls
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return every wall's value [N, W] at `points` [N, 3], and their regions, int32 [N]."""
    require("points", points, (None, 3), torch.float32)
    require("scenes", scenes, (len(points),), torch.int32)
    require("lines", walls.lines, (None, None, None, 3), torch.float32)
    values, regions = (
        points.new_empty((len(points), walls.lines.shape[1])),
        torch.empty_like(scenes),
    )
    launch(_evaluate, len(points), points, scenes, *walls, values, regions)
    return values, regions
