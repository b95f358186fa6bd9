"""Meshes side by side in memory, so that a CPU's vector unit takes one step for 16 at once.

They share their faces, so a face's corners are plain loads for the whole group, where one mesh at
a time would need a gather. On CUDA a group is one mesh, and its threads run side by side instead.
"""

import torch
import warp as wp

LANES = {"cpu": 16, "cuda": 1}


def interleave(values: torch.Tensor, lanes: int) -> torch.Tensor:
    """Regroup [B, ...] as [G, ..., lanes]. Spare lanes repeat the last entry."""
    if spare := -len(values) % lanes:
        values = torch.cat([values, values[-1:].expand(spare, *values.shape[1:])])
    groups = values.reshape(len(values) // lanes, lanes, values.shape[1:].numel())
    # torch transposes a plain matrix in blocks, several times faster than any other copy.
    turned = groups[0].T.contiguous() if len(groups) == 1 else groups.mT.contiguous()
    return turned.view(len(groups), *values.shape[1:], lanes)


def separate(values: torch.Tensor, count: int) -> torch.Tensor:
    """Undo `interleave` for `count` entries."""
    return values.movedim(-1, 1).flatten(0, 1)[:count]


@wp.func
def part(values: wp.array[float], index: int, size: int) -> wp.array[float]:
    """A view from the start of part `index`, where each part holds `size` numbers."""
    return wp.array(
        ptr=values.ptr + wp.uint64(4 * size) * wp.uint64(index), shape=(0,), dtype=float
    )


@wp.func
def triple(values: wp.array[float], lane: int, lanes: int) -> wp.vec3:
    return wp.vec3(values[lane], values[lanes + lane], values[2 * lanes + lane])


@wp.func
def row_of(values: wp.array2d[float], row: int) -> wp.array[float]:
    """A row whose stride the compiler knows."""
    return part(values[row], 0, 0)
