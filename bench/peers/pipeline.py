"""The whole job from the fastest peers, a process a core: smplx, trimesh, llvmpipe, tensorstore.

Run `python -m bench.peers.pipeline N FOLDER`.
"""

import functools
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
import torch
import zarr
from zarr.codecs import ZstdCodec

from bench.peers.dimensions import TrimeshMeasurer
from bench.peers.llvmpipe import LlvmpipeRenderer
from bench.peers.posing import SmplxPoser
from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.poses import standard_pose
from fastbody.bodies.skeleton import SEXES
from fastbody.devices import core_count

SHARD, BATCH = 128, 16


@functools.cache
def _tools() -> tuple[list[SmplxPoser], TrimeshMeasurer, LlvmpipeRenderer, int]:
    torch.set_num_threads(1)
    models = [builtin_arrays(sex) for sex in SEXES]
    faces, weights, betas = models[0]["f"], models[0]["weights"], models[0]["shapedirs"].shape[2]
    return (
        list(map(SmplxPoser, models)),
        TrimeshMeasurer(faces, weights),
        LlvmpipeRenderer(faces),
        betas,
    )


def _write_shard(out: Path, n: int, first: int) -> None:
    posers, measure, render, components = _tools()
    rng, count = np.random.default_rng(first), min(SHARD, n - first)
    poses = torch.from_numpy(np.stack([standard_pose(pose, 24) for pose in (0, 1)] * (BATCH // 2)))
    betas = rng.standard_normal((SHARD // 2, components), np.float32).clip(-3, 3).repeat(2, 0)
    distances = np.c_[np.tile([4, 5, 6], (SHARD, 1)), rng.uniform(4.2, 7.2, (SHARD, 3))]
    images: list[np.ndarray] = []
    labels = []
    for start in range(0, count, BATCH):
        batch = torch.from_numpy(betas[start : start + BATCH])
        vertices, joints = posers[start // BATCH % 2](batch, poses)
        for i in range(0, BATCH, 2):
            labels += [measure(vertices[i], joints[i], vertices[i + 1], joints[i + 1])] * 2
        images += map(render, vertices, distances[start:])
    values: dict[str, Any] = {
        "image": images,
        "dimensions": labels,
        "distance": distances,
        "betas": betas,
    }
    for name, rows in values.items():
        array = ts.open(
            {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(out / name)}}
        ).result()
        array[first : first + count] = np.asarray(rows[:count], array.dtype.numpy_dtype)


def main(n: int, out: Path) -> None:
    group = zarr.create_group(str(out))
    tail = (6, 200, 200)
    group.create_array(
        "image",
        shape=(n, *tail),
        dtype="u1",
        chunks=(1, 1, 200, 200),
        shards=(SHARD, *tail),
        compressors=ZstdCodec(level=1),
    )
    components = builtin_arrays(SEXES[0])["shapedirs"].shape[2]
    for name, width in (("dimensions", 8), ("distance", 6), ("betas", components)):
        group.create_array(name, shape=(n, width), dtype="f4", chunks=(SHARD, width))
    with multiprocessing.get_context("fork").Pool(core_count()) as pool:
        pool.map(functools.partial(_write_shard, out.resolve(), n), range(0, n, SHARD), chunksize=1)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
