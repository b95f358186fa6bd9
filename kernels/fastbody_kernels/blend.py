"""Blend shapes: a base shape plus a weighted sum of directions."""

import torch
import torch.nn.functional as F
import warp as wp

from fastbody_kernels.launch import configure, launch, natural, require

configure(__name__)

TILE = 16  # points summed together, in registers
_WIDTH = 3 * TILE
_Tile = wp.types.vector(_WIDTH, wp.float32)


def tile(points: torch.Tensor) -> torch.Tensor:
    """Regroup [..., N, 3] as [..., T, 3 * TILE], padding N with zeros."""
    padded = F.pad(points, (0, 0, 0, -points.shape[-2] % TILE))
    return padded.reshape(*points.shape[:-2], padded.shape[-2] // TILE, 3 * TILE)


@wp.kernel
def _blend(
    base: wp.array2d[_Tile],
    directions: wp.array3d[_Tile],
    variants: wp.array[int],
    coefficients: wp.array2d[float],
    blended: wp.array2d[_Tile],
) -> None:
    part, body = wp.tid()  # neighbouring threads read the same directions
    own = directions[variants[body], part]
    values = wp.array(ptr=own.ptr, shape=(own.shape[0], _WIDTH), dtype=float)
    total = base[body, part]
    k = int(0)
    while k < coefficients.shape[1]:
        coefficient = coefficients[natural(body), k]
        if coefficient != 0.0:
            lane = int(0)
            while lane < _WIDTH:
                total[lane] += values[k, lane] * coefficient
                lane += 1
        k += 1
    blended[body, part] = total


def blend(
    base: torch.Tensor, directions: torch.Tensor, variants: torch.Tensor, coefficients: torch.Tensor
) -> torch.Tensor:
    """Return base + coefficients @ directions[variants], as [B, T, 3 * TILE].

    Unlike a matrix product, the bytes depend on neither the batch nor the number of threads.

    Args:
        base: [B, T, 3 * TILE], from `tile`.
        directions: [variants, T, K, 3 * TILE].
        variants: int32 [B], which set of directions each body uses.
        coefficients: [B, k] with k <= K. Zeros cost nothing.
    """
    require("base", base, (None, None, 3 * TILE), torch.float32)
    count, tiles, _ = base.shape
    require("directions", directions, (None, tiles, None, 3 * TILE), torch.float32)
    require("variants", variants, (count,), torch.int32)
    require("coefficients", coefficients, (count, None), torch.float32)
    if coefficients.shape[1] > directions.shape[2]:
        raise ValueError(
            f"{coefficients.shape[1]} coefficients for {directions.shape[2]} directions"
        )
    blended = base.new_empty(base.shape)
    launch(_blend, (tiles, count), base, directions, variants, coefficients, blended)
    return blended
