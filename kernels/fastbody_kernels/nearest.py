"""Nearest neighbours among oriented points, by trying them all."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require

configure(__name__)

_BITS = 13  # of a squared distance give way to the index, which leaves it three digits
MOST_TARGETS = 1 << _BITS


@wp.kernel
def _search(queries: wp.array3d[float], targets: wp.array3d[float], found: wp.array2d[int]) -> None:
    cloud, number = wp.tid()
    count = targets.shape[2]
    table = wp.array(ptr=targets[cloud].ptr, shape=(6, count), dtype=float)
    query = wp.vector(dtype=float, length=6)
    for axis in range(6):
        query[axis] = queries[cloud, number, axis]
    best, target = int(0x7FFFFFFF), int(0)
    while target < count:
        squared = float(0.0)
        for axis in range(6):
            offset = table[axis, natural(target)] - query[axis]
            squared += offset * offset
        best = wp.min(best, wp.cast(squared, wp.int32) & -MOST_TARGETS | target)
        target += 1
    found[cloud, number] = wp.min(best & (MOST_TARGETS - 1), count - 1)  # whatever NaN does


def nearest(queries: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return which of `targets` [B, T, 6] is nearest to each of `queries` [B, Q, 6]: int64 [B, Q].

    A row is a position and a scaled normal, so skin that faces the other way counts as far.
    """
    require("queries", queries, (None, None, 6), torch.float32)
    require("targets", targets, (len(queries), None, 6), torch.float32)
    if not 0 < targets.shape[1] <= MOST_TARGETS:
        raise ValueError(f"there must be 1 to {MOST_TARGETS} targets, not {targets.shape[1]}")
    found = queries.new_empty(queries.shape[:2], dtype=torch.int32)
    launch(_search, tuple(found.shape), queries, targets.mT, found)
    return found.long()
