"""An endless supply of labelled images, made on the device."""

import itertools
from collections.abc import Iterator

import torch
from torch import distributed

from fastbody import randomness
from fastbody.bodies.population import DEFAULT
from fastbody.bodies.poses import POSES
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.datasets.studio import Studio
from fastbody.datasets.subjects import Drawn
from fastbody.devices import Device, core_count, map_threads
from fastbody.errors import UsageError
from fastbody.render.scene import Scene

Batch = dict[str, torch.Tensor]


class BodyStream(torch.utils.data.IterableDataset[Batch]):
    """Yields batches with a dataset's arrays, and `vertices`, as tensors on the device.

    Its subjects are those of `synthesize` with the same seed, in order, and the ranks take batches
    in turn. Loop over it directly, or give it to a DataLoader with `batch_size=None`.

    Args:
        meshes: in a batch; an even number, since each subject has two.
        seed, scene, population, model, device: as for `synthesize`.
        rank, world_size: this process's place; by default from torch.distributed, or 0 of 1.
        start: the number of this rank's batches to skip, such as those before a checkpoint.
        threads: that work ahead on a CPU; one a core by default.
    """

    def __init__(
        self,
        meshes: int = 128,
        *,
        seed: int = 0,
        scene: Scene | None = None,
        population: str = DEFAULT,
        model: ModelSource = None,
        device: Device = "auto",
        rank: int | None = None,
        world_size: int | None = None,
        start: int = 0,
        threads: int | None = None,
    ) -> None:
        if meshes < 1 or meshes % len(POSES):
            raise UsageError(f"a batch must have a positive, even number of meshes, not {meshes}")
        if (rank is None) != (world_size is None) or not 0 <= (rank or 0) < (world_size or 1):
            raise UsageError("give a rank from 0 together with a larger world_size, or neither")
        if start < 0 or (threads is not None and threads < 1):
            raise UsageError("start must be at least 0, and threads at least 1")
        randomness.check_seed(seed)
        self.model, self.scene, self.seed = read_body_model(model, device), scene or Scene(), seed
        self._subjects, self._count = Drawn(self.model, seed, population), meshes // len(POSES)
        self._place = None if rank is None or world_size is None else (rank, world_size)
        self._start, self._threads = start, threads
        self._studio = Studio(self.model, self.scene, seed)

    def make(self, subjects: range) -> Batch:
        """The batch of any subjects."""
        return self._studio.shoot(self._subjects.bodies(subjects), subjects)

    def __iter__(self) -> Iterator[Batch]:
        rank, ranks = self._rank()
        worker = torch.utils.data.get_worker_info()
        own, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        steps = itertools.count(self._start + own, workers)
        firsts = ((step * ranks + rank) * self._count for step in steps)
        batches = (range(first, first + self._count) for first in firsts)
        if worker or self.model.device.type == "cuda":
            return map(self.make, batches)
        return map_threads(self.make, batches, self._threads or core_count())

    def _rank(self) -> tuple[int, int]:
        if self._place is None and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self._place or (0, 1)

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker belongs to no process group, and needs scratch memory of its own."""
        return vars(self) | {"_place": self._rank(), "_studio": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._studio = Studio(self.model, self.scene, self.seed)
