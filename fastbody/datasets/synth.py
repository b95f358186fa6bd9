"""Makes the synthetic dataset: bodies in two poses, their dimensions and six images of each."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from fastbody import randomness
from fastbody.bodies.population import DEFAULT
from fastbody.bodies.poses import POSES
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.datasets.recipe import RESERVED, Recipe
from fastbody.datasets.schema import SCRATCH
from fastbody.datasets.stores import open_store
from fastbody.datasets.subjects import Drawn, Listed, Subjects
from fastbody.datasets.writer import Writer, check_output, writing
from fastbody.devices import Device, core_count, describe_device, download, map_threads, thread_pool
from fastbody.errors import FastbodyError, UsageError
from fastbody.measure.names import DIMENSIONS
from fastbody.render.scene import Scene

if TYPE_CHECKING:
    from fastbody.cluster.worker import Setup
    from fastbody.datasets.people import PeopleTable

DEFAULT_MESHES, MOST_MESHES = 12000, 100_000_000

_log = logging.getLogger("fastbody")


@dataclass(frozen=True)
class Synthesis:
    """What a call of `synthesize` did."""

    path: Path | str  # a folder, or a URL
    meshes: int
    images: int
    resumed_images: int  # of `images`, those that an earlier run had written
    seconds: float
    device: str
    simulated_composition: bool
    unmatched_rows: tuple[int, ...]  # of the table: those whose body lacks one of their measures

    @property
    def images_per_second(self) -> float:
        return (self.images - self.resumed_images) / self.seconds


def synthesize(
    out: str | os.PathLike[str] = "bodies.zarr",
    n: int | None = None,
    *,
    table: "str | os.PathLike[str] | PeopleTable | None" = None,
    seed: int = 0,
    meshes: bool = False,
    features: bool = False,
    body_model: ModelSource = None,
    population: str | None = None,
    scene: Scene | None = None,
    renderer: str = "warp",
    device: Device = "auto",
    threads: int | None = None,
    ray: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Synthesis:
    """Write `n` meshes, two a subject, to the Zarr dataset `out`. An interrupted call resumes.

    Args:
        out: the dataset's folder, or an s3:// or gs:// URL.
        n: the number of meshes, 12,000 by default. Each has six images.
        table: instead of `n`, a file of people's measurements; each row becomes a subject.
        seed: the same seed gives the same bytes on the same kind of device.
        meshes: also store vertices and faces.
        features: also store each subject's scan descriptors.
        body_model: whatever `read_body_model` takes; the built-in one by default.
        population: "nhanes" (the default) or "ansur2"; "normal" for normal coefficients; "uniform"
            for ten from [-3, 3], as in the paper. With a table, whose statistics fill its gaps.
        scene: cameras, light and extra outputs; the paper's by default.
        renderer: "warp" or "pytorch3d".
        device: "auto", "cpu", "cuda" or "cuda:N".
        threads: one a core by default; with `ray`, those of each worker. It does not affect the
            content.
        ray: "local", "auto" or the "HOST:PORT" of a Ray cluster, whose workers make the shards.
        overwrite: replace a dataset that is already there.
        progress: called with the number of meshes stored so far.
    """
    started = time.perf_counter()
    if table is not None:
        from fastbody.datasets.people import PeopleTable, read_people

        if n is not None:
            raise UsageError("give --n or --from, not both: a table has two meshes a row")
        table = table if isinstance(table, PeopleTable) else read_people(table)
        n = len(POSES) * len(table)
    n = DEFAULT_MESHES if n is None else n
    if not 1 <= n <= MOST_MESHES:
        raise UsageError(f"n must be 1 to {MOST_MESHES:,} meshes, not {n:,}")
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}")
    randomness.check_seed(seed)
    store, own_threads = open_store(out), threads or core_count()
    check_output(store, overwrite)

    with ExitStack() as stack:
        cluster = None
        if ray is not None:
            from fastbody.cluster.pool import open_cluster

            cluster = stack.enter_context(open_cluster(ray, device, threads))
        model = read_body_model(body_model, cluster.own_device if cluster else device)
        if table is None:
            subjects: Subjects = Drawn(model, int(seed), population or DEFAULT)
        else:
            subjects = Listed(model, table, population or table.survey, RESERVED)
        options = bool(meshes), bool(features), renderer, scene or Scene()
        recipe = Recipe(model, subjects, int(n), int(seed), *options)
        settings = recipe.settings() | ({"device": cluster.kind} if cluster else {})
        layout = recipe.arrays(), {"dimension": DIMENSIONS}, settings
        writer = stack.enter_context(
            writing(store, *layout, overwrite=overwrite, threads=own_threads)
        )

        unmatched = subjects.prepare()
        if meshes:
            writer.write_shard(0, {"faces": recipe.model.skin.faces.cpu().numpy()})
        missing = writer.missing_shards()
        stored = resumed = n - sum(len(recipe.rows(shard)) for shard in missing)
        report = progress or (lambda _: None)
        report(stored)
        if cluster:
            counts = cluster.map(_remote_shards(recipe, writer), missing)
        else:
            shards = stack.enter_context(closing(_Shards(recipe, writer, own_threads)))
            counts = map_threads(shards.write, missing, own_threads + 1)  # one waits for the disk
        with closing(counts):
            for count in counts:
                stored += count
                report(stored)
        recipe.write_columns(writer)
    seconds = time.perf_counter() - started
    views = recipe.views
    name = cluster.describe() if cluster else describe_device(recipe.model.device)
    simulated = settings["composition"] == "simulated"
    return Synthesis(store.path, n, n * views, resumed * views, seconds, name, simulated, unmatched)


class _Shards:
    """Makes and stores any shard, from any thread, here or in a worker."""

    def __init__(self, recipe: Recipe, writer: Writer, threads: int) -> None:
        self._recipe, self._writer = recipe, writer
        # One thread feeds a GPU, with one set of buffers, while the others copy and compress.
        self._feeder = thread_pool(1 if recipe.model.device.type == "cuda" else threads)

    def write(self, shard: int) -> int:
        """Return the number of its meshes."""
        values = download(self._feeder.submit(self._recipe.make, shard).result())
        _warn_of_gaps(values)
        self._writer.write_shard(shard, values)
        return len(self._recipe.rows(shard))

    def close(self) -> None:
        self._feeder.shutdown()


def _remote_shards(recipe: Recipe, writer: Writer) -> "Setup":
    from fastbody.cluster.cargo import PackedRecipe

    packed, open_writer = PackedRecipe(recipe), writer.portable()

    def setup(device: torch.device, threads: int) -> Callable[[int], int]:
        own = open_writer(threads)
        if not own.has_claim():
            raise FastbodyError(
                f"it does not see this run's {own.store}. --out must be an s3:// or gs:// URL, or "
                "a folder that every machine has mounted at the same path."
            )
        return _Shards(packed.unpack(device), own, threads).write

    return setup


def _warn_of_gaps(values: dict[str, np.ndarray]) -> None:
    for row, column in np.argwhere(np.isnan(values["dimensions"][:: len(POSES)])):
        subject = values["subject"][row * len(POSES)]
        _log.warning("Subject %d has no %s: its curve is broken.", subject, DIMENSIONS[column])
    if SCRATCH in values:
        for row in np.flatnonzero(~np.isfinite(values[SCRATCH]).all(1)):
            _log.warning("Subject %d lacks some descriptors.", values["subject"][row * len(POSES)])
