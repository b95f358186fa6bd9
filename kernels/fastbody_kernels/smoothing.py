"""Laplacian smoothing."""

from collections.abc import Iterable

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require

configure(__name__)

_Ring = wp.types.vector(6, wp.int32)


@wp.kernel
def _step(
    span: int,
    source: wp.array[wp.vec4],
    neighbours: wp.array[_Ring],
    pull: float,
    out: wp.array[wp.vec4],
) -> None:
    """Lane by lane, which a CPU's compiler joins into whole vectors; it halves a `wp.vec4`."""
    _, chunk = wp.tid()
    points = wp.array(ptr=source.ptr, shape=(0, 4), dtype=float)
    rings = wp.array(ptr=neighbours.ptr, shape=(0, 6), dtype=int)
    target = wp.array(ptr=out.ptr, shape=(0, 4), dtype=float)
    vertex = natural(chunk * span)
    end = wp.min(vertex + span, source.shape[0])
    while vertex < end:
        moved = wp.vec4()
        for lane in range(4):
            point, total = float(points[vertex, lane]), float(points[rings[vertex, 0], lane])
            for k in range(1, 6):
                total += points[rings[vertex, k], lane]
            moved[lane] = point + (total - 6.0 * point) * (pull / 4.0)
        for lane in range(4):
            target[vertex, lane] = moved[lane]
        vertex += 1


def smooth(
    vertices: torch.Tensor, neighbours: torch.Tensor, pulls: Iterable[float]
) -> torch.Tensor:
    """Move `vertices` [N, 3] by each of `pulls` times a quarter of their offsets to `neighbours`.

    `neighbours` is int32 [N, 6], as `remesh` gives it, with four distinct ones on average. A
    negative pull undoes the shrinking that a positive one causes.
    """
    require("vertices", vertices, (None, 3), torch.float32)
    require("neighbours", neighbours, (len(vertices), 6), torch.int32)
    source = torch.nn.functional.pad(vertices, (0, 1))  # four lanes make one instruction
    target = torch.empty_like(source)
    for pull in pulls:
        launch_rows(_step, 1, len(source), source, neighbours, pull, target)
        source, target = target, source
    return source[:, :3].contiguous()
