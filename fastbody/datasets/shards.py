"""Reads images and meshes straight from Zarr's shard files.

zarr-python spends ten times as long on a small chunk as decoding it takes, and tensorstore aborts
in a forked process, such as a worker of torch's DataLoader.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr
from numcodecs import CRC32C, Zstd

ABSENT = 2**64 - 1  # the offset of a chunk that holds only zeros
MOST_SKIPPED = 1 << 18  # bytes between two chunks that are still fetched together

Fetch = Callable[[str, slice], bytes]


def read_shards(array: zarr.Array, index: Any, fetch: Fetch) -> np.ndarray | None:
    """Return `array[index]`, or None unless that is a plain selection of whole chunks.

    `fetch` returns a span of one of the array's files.
    """
    index = index if isinstance(index, tuple) else (index,)
    lead = next((axis for axis, size in enumerate(array.chunks) if size > 1), array.ndim)
    if not (array.shards and len(index) <= lead and array.chunks[lead:] == array.shape[lead:]):
        return None
    index += (slice(None),) * (lead - len(index))
    axes = [_positions(part, size) for part, size in zip(index, array.shape, strict=False)]
    if not axes or any(axis is None for axis in axes) or any(map(np.ndim, index[1:])):
        return None

    numbers = np.zeros((), np.int64)
    for axis, size in zip(axes, array.shape, strict=False):
        numbers = np.add.outer(numbers * size, np.asarray(axis))
    count = math.prod(array.shards[:lead])
    shards, places = np.divmod(numbers.ravel(), count)
    values = np.empty((numbers.size, *array.shape[lead:]), array.dtype)
    for shard in np.unique(shards):
        file = f"c.{shard}" + ".0" * (array.ndim - 1)
        table = CRC32C().decode(fetch(file, slice(-16 * count - 4, None)))
        rows = np.flatnonzero(shards == shard)
        _decode(file, np.frombuffer(table, "<u8").reshape(-1, 2)[places[rows]], rows, values, fetch)
    return values.reshape(numbers.shape + array.shape[lead:])


def _positions(part: Any, size: int) -> np.ndarray | None:
    if isinstance(part, slice):
        return np.arange(*part.indices(size))
    positions = np.asarray(part)
    if positions.dtype.kind not in "iu" or positions.ndim > 1:
        return None
    if ((positions < -size) | (positions >= size)).any():
        raise IndexError(f"index {part} is out of bounds for a dimension of size {size}")
    return positions.astype(np.int64) % size


def _decode(file: str, spans: np.ndarray, rows: np.ndarray, out: np.ndarray, fetch: Fetch) -> None:
    """Fill `out[rows]` from the chunks at `spans` [rows, (offset, length)]."""
    runs: list[list[tuple[int, int, int]]] = []
    for (start, length), row in sorted(zip(spans.tolist(), rows.tolist(), strict=True)):
        if start == ABSENT:
            out[row] = 0
            continue
        if not runs or start > runs[-1][-1][1] + MOST_SKIPPED:
            runs.append([])
        runs[-1].append((start, start + length, row))
    codec = Zstd()
    for run in runs:
        first = run[0][0]
        content = memoryview(fetch(file, slice(first, run[-1][1])))
        for start, stop, row in run:
            chunk = codec.decode(content[start - first : stop - first])
            out[row] = np.frombuffer(chunk, out.dtype).reshape(out.shape[1:])
