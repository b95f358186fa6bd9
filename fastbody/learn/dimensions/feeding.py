"""Feeds a network shuffled batches that are already on its device.

Batches are cut from pools. A dataset that fits is one pool, which stays; any other is read a few
shards at a time, in a new order each epoch, while the pool before is in use.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import psutil
import torch

from fastbody.bodies.model import BodyModel
from fastbody.bodies.poses import POSES
from fastbody.devices import Device, core_count, map_threads, resolve_device, upload
from fastbody.errors import UsageError
from fastbody.learn.dimensions.images import ImageDataset, Sample
from fastbody.randomness import check_seed

MOST_HOST_BYTES = 4e9  # by default; a container may have far less than its machine
POOL_BYTES = 5e8  # at most, of one that is streamed
READ_BYTES, READ_ITEMS = 8e6, 200  # at most, of one read
POOL_SUBJECTS = 256  # at most, of one that is made; their meshes take room too
FRESH = 1 << 28  # a stream's subjects are numbered from here, past any dataset's


class Batches:
    """Each loop over it is the next epoch: every item once, with a short last batch if need be."""

    def __init__(
        self, pools: Callable[[int], Iterable[Sample]], count: int, size: int, seed: int
    ) -> None:
        """`pools` gives an epoch's `count` items."""
        if size < 1:
            raise UsageError(f"a batch needs at least one item, not {size}")
        check_seed(seed)
        self._pools, self._count, self._size, self._seed = pools, count, size, seed
        self._next = 0

    def __len__(self) -> int:
        return -(-self._count // self._size)

    def __iter__(self) -> Iterator[Sample]:
        self._next += 1
        return self.epoch(self._next - 1)

    def epoch(self, number: int) -> Iterator[Sample]:
        """The batches of one epoch, which depend only on its number and the seed."""
        random, begun = np.random.default_rng([self._seed, number, 1]), None
        for pool in self._pools(number):
            order = upload(random.permutation(len(pool.image)), pool.image.device)
            while len(order):
                wanted = self._size - (len(begun.image) if begun else 0)
                batch = Sample(*(values.index_select(0, order[:wanted]) for values in pool))
                begun = Sample(*map(torch.cat, zip(begun, batch, strict=True))) if begun else batch
                order = order[wanted:]
                if len(begun.image) == self._size:
                    yield begun
                    begun = None
            del pool  # before the next one but one is read
        if begun:
            yield begun


def stored_batches(
    images: ImageDataset, size: int, seed: int, device: Device, memory: float | None
) -> Batches:
    target = resolve_device(device)
    if memory is not None and not memory > 0:
        raise UsageError(f"memory must be a positive number of gigabytes, not {memory}")
    room = _room(target) if memory is None else 1e9 * memory
    everything = cache(lambda: load(images, np.arange(len(images)), target, core_count()))

    def streamed(epoch: int) -> Iterator[Sample]:
        shards = images.mesh // (images.source["image"].shards or (1,))[0]
        places = np.random.default_rng([seed, epoch, 0]).permutation(shards.max() + 1)[shards]
        order = np.argsort(places, kind="stable")
        step = max(1, int(min(room / 2, POOL_BYTES) // images.item_bytes))
        threads = core_count() if target.type == "cuda" else 1  # a CPU's are busy training
        host = torch.device("cpu")  # so that only the training's own thread uses the device
        parts = [np.sort(order[first : first + step]) for first in range(0, len(order), step)]
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(load, images, parts[0], host, threads)
            for part in (*parts[1:], None):
                pool = Sample(*(upload(values, target) for values in coming.result()))
                if part is not None:
                    coming = reader.submit(load, images, part, host, threads)
                yield pool

    fits = len(images) * images.item_bytes <= room
    return Batches((lambda _: [everything()]) if fits else streamed, len(images), size, seed)


def in_order(images: ImageDataset, device: torch.device) -> Iterator[Sample]:
    """Every item in turn, a few megabytes at a time."""
    for rows in pieces(images.item_bytes, len(images)):
        yield Sample(*(upload(v, device) for v in images.read(np.arange(rows.start, rows.stop))))


def load(images: ImageDataset, rows: np.ndarray, device: torch.device, threads: int) -> Sample:
    """The items `rows` as one batch on the device."""
    size = images.scene.size
    pixels = torch.empty((len(rows), images.channels, size, size), dtype=torch.uint8, device=device)
    parts = pieces(images.item_bytes, len(rows))
    if threads == 1:
        reads = (images.read(rows[piece]) for piece in parts)
    else:
        reads = map_threads(lambda piece: images.read(rows[piece]), parts, threads)
    with closing(reads):
        for piece, read in zip(parts, reads, strict=True):
            pixels[piece] = upload(read.image, device)
    labels = images.distance[rows], images.dimensions[rows]
    return Sample(pixels, *(upload(values, device) for values in labels))


def pieces(item_bytes: int, count: int) -> list[slice]:
    """Slices of `count` items, each few enough to read, and to put through a network, at once."""
    step = max(1, min(int(READ_BYTES // item_bytes), READ_ITEMS))
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def _room(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] / 2
    return min(psutil.virtual_memory().total / 4, MOST_HOST_BYTES)


def endless_batches(like: ImageDataset, model: BodyModel | None, size: int, seed: int) -> Batches:
    """As many items an epoch as `like` has, of subjects that no dataset holds, made on the way."""
    from fastbody.datasets.stream import BodyStream

    about, path = like.source.attributes, like.source.path
    if "table_hash" in about:
        raise UsageError(f"{path} was made from a table, so no stream can make more like it")
    if model is None:
        raise UsageError(f"a stream like {path} needs its --body-model")
    scene, selection = replace(like.scene, outputs=()), like.selection
    stream = BodyStream(
        seed=about["seed"], scene=scene, population=about["population"], model=model
    )
    views = upload(selection.views(scene)[:, None] + np.arange(like.channels), model.device)
    step = max(2, int(POOL_BYTES / 4 // (len(POSES) * scene.view_count * scene.size**2)))

    def pools(epoch: int) -> Iterator[Sample]:
        first, wanted = FRESH + epoch * 8 * (len(like) + 8), len(like)  # more than it can use up
        while wanted:
            subjects = range(
                first,
                first := first + min(step, POOL_SUBJECTS, 2 + wanted // len(views) // len(POSES)),
            )
            made = stream.make(subjects)
            sexes = model.sexes_in_turn(subjects).repeat(len(POSES))
            meshes = selection.meshes(sexes, np.arange(len(sexes)) % len(POSES))
            rows = upload(meshes, model.device)[:, None]
            pool = (
                made["image"][rows[..., None], views],
                made["distance"][rows, views[:, 0]],
                made["dimensions"][rows.expand(-1, len(views))],
            )
            image, distance, labels = (values.flatten(0, 1)[:wanted] for values in pool)
            wanted -= len(image)
            yield Sample(image, distance, labels.where(labels.isfinite(), labels.nanmean(0)))

    return Batches(pools, len(like), size, seed)
