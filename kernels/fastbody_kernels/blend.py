"""Blend shapes: a base shape plus a weighted sum of directions."""

from typing import Any

import torch
import torch.nn.functional as F
import warp as wp

from fastbody_kernels.lanes import interleave
from fastbody_kernels.launch import launch, natural, require, variants

TILE = 16  # points summed together, in registers
# Bodies for each load of a direction, and their tiles in a row. A CPU prefetches along such a run;
# on CUDA, neighbouring threads read the same directions.
STRIDES = {"cpu": (4, 16), "cuda": (1, 1)}
_WIDTH = 3 * TILE
_Tile = wp.types.vector(_WIDTH, wp.float32)


def tile(points: torch.Tensor) -> torch.Tensor:
    """Regroup [..., N, 3] as [..., T, 3 * TILE], padding N with zeros."""
    padded = F.pad(points, (0, 0, 0, -points.shape[-2] % TILE))
    return padded.reshape(*points.shape[:-2], padded.shape[-2] // TILE, 3 * TILE)


@variants(*STRIDES.values())
def _blend(together: int, run: int) -> Any:
    def blend(
        base: wp.array2d[_Tile],
        directions: wp.array3d[_Tile],
        kinds: wp.array[int],
        order: wp.array[wp.int64],
        coefficients: wp.array3d[float],
        blended: wp.array2d[_Tile],
    ) -> None:
        """A thread takes a few bodies, in an `order` in which most share their directions."""
        stretch, group, step = wp.tid()
        part = stretch * run + step
        if part >= base.shape[1]:
            return
        bodies = wp.vector(dtype=int, length=together)
        own_kinds = wp.vector(dtype=int, length=together)
        totals = wp.matrix(dtype=float, shape=(together, _WIDTH))
        for n in range(together):
            bodies[n] = natural(int(order[wp.min(group * together + n, order.shape[0] - 1)]))
            own_kinds[n] = kinds[bodies[n]]
            # Adding zero now keeps a zero's sign from depending on the other bodies.
            totals[n] = base[bodies[n], part] + _Tile(0.0)
        count = coefficients.shape[1]
        weights = wp.array(ptr=coefficients[group].ptr, shape=(0,), dtype=float)
        kind = own_kinds[0]
        while kind >= 0:
            values = wp.array(ptr=directions[kind, part].ptr, shape=(0,), dtype=float)
            k = int(0)
            while k < count:
                own, needed = wp.vector(dtype=float, length=together), int(0)
                for n in range(together):
                    own[n] = wp.where(own_kinds[n] == kind, weights[k * together + n], 0.0)
                    needed |= wp.cast(own[n], wp.int32)
                if needed != 0:
                    lane = int(0)
                    while lane < _WIDTH:
                        for n in range(together):
                            totals[n, lane] += values[k * _WIDTH + lane] * own[n]
                        lane += 1
                k += 1
            later = int(-1)
            for n in range(together):
                later = wp.where(later < 0 and own_kinds[n] > kind, own_kinds[n], later)
            kind = later
        for n in range(together):
            blended[bodies[n], part] = totals[n]

    return blend


def blend(
    base: torch.Tensor, directions: torch.Tensor, kinds: torch.Tensor, coefficients: torch.Tensor
) -> torch.Tensor:
    """Return base + coefficients @ directions[kinds], as [B, T, 3 * TILE].

    Unlike a matrix product, the bytes depend on neither the batch nor the number of threads.

    Args:
        base: [B, T, 3 * TILE], from `tile`.
        directions: [kinds, T, K, 3 * TILE].
        kinds: int32 [B], which set of directions each body uses.
        coefficients: [B, k] with k <= K. Zeros cost nothing.
    """
    require("base", base, (None, None, 3 * TILE), torch.float32)
    count, tiles, _ = base.shape
    require("directions", directions, (None, tiles, None, 3 * TILE), torch.float32)
    require("kinds", kinds, (count,), torch.int32)
    require("coefficients", coefficients, (count, None), torch.float32)
    if coefficients.shape[1] > directions.shape[2]:
        raise ValueError(
            f"{coefficients.shape[1]} coefficients for {directions.shape[2]} directions"
        )
    blended = base.new_empty(base.shape)
    together, run = STRIDES[base.device.type]
    order = kinds.argsort()
    arrays = base, directions, kinds, order, interleave(coefficients[order], together), blended
    launch(_blend(together, run), (-(-tiles // run), -(-count // together), run), *arrays)
    return blended
