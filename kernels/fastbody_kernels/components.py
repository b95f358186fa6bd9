"""The connected components of a graph, by union and find."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require

configure(__name__)


@wp.func
def _root(parents: wp.array[int], start: int) -> int:
    """Halves the path on its way. A parent is never above its child, and only ever falls."""
    node, parent = int(start), int(parents[start])
    while parent != node:
        above = int(parents[parent])
        if above != parent:
            wp.atomic_min(parents, node, above)
        node = int(above)
        parent = int(parents[above])
    return node


@wp.kernel
def _join(rows: wp.array2d[int], all_parents: wp.array[int]) -> None:
    row = natural(wp.tid())
    parents = wp.array(ptr=all_parents.ptr, shape=(0,), dtype=int)
    column, one = int(1), _root(parents, rows[row, 0])
    while column < rows.shape[1]:
        other = _root(parents, rows[row, column])
        while one != other:
            high, low = wp.max(one, other), wp.min(one, other)
            # Another thread may have given `high` a parent, which must then be joined as well.
            before = wp.atomic_min(parents, high, low)
            one = _root(parents, low)
            other = wp.where(before == high, one, _root(parents, before))
        column += 1


@wp.kernel
def _label(parents: wp.array[int], roots: wp.array[int]) -> None:
    node = wp.tid()
    roots[node] = _root(parents, node)


def components(count: int, rows: torch.Tensor) -> torch.Tensor:
    """Return the lowest node that each of `count` is connected to, int32 [count].

    Each of `rows`, int32 [L, K], connects its K nodes: a link's two, or a face's three.
    """
    require("rows", rows, (None, None), torch.int32)
    parents = torch.arange(count, dtype=torch.int32, device=rows.device)
    roots = torch.empty_like(parents)
    launch(_join, len(rows), rows, parents)
    launch(_label, count, parents, roots)
    return roots
