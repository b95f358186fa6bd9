"""Makes the synthetic dataset: bodies in two poses, their dimensions and six images of each."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastbody import randomness
from fastbody.bodies.population import DEFAULT
from fastbody.bodies.poses import POSES
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.datasets.recipe import RESERVED, Recipe
from fastbody.datasets.schema import SCRATCH
from fastbody.datasets.subjects import Drawn, Listed, Subjects
from fastbody.datasets.writer import writing
from fastbody.devices import Device, core_count, describe_device, download, map_threads
from fastbody.errors import UsageError
from fastbody.measure.names import DIMENSIONS
from fastbody.render.scene import Scene

if TYPE_CHECKING:
    from fastbody.datasets.people import PeopleTable

DEFAULT_MESHES, MOST_MESHES = 12000, 100_000_000

_log = logging.getLogger("fastbody")


@dataclass(frozen=True)
class Synthesis:
    """What a call of `synthesize` did."""

    path: Path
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
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Synthesis:
    """Write `n` meshes, two a subject, to the Zarr dataset `out`. An interrupted call resumes.

    Args:
        out: the dataset's folder.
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
        threads: one a core by default. It does not affect the content.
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
    threads = threads or core_count()
    model = read_body_model(body_model, device)
    if table is None:
        subjects: Subjects = Drawn(model, int(seed), population or DEFAULT)
    else:
        subjects = Listed(model, table, population or table.survey, RESERVED)
    recipe = Recipe(
        model, subjects, int(n), int(seed), bool(meshes), bool(features), renderer, scene or Scene()
    )
    on_gpu = recipe.model.device.type == "cuda"
    settings = recipe.settings()
    layout = recipe.arrays(), {"dimension": DIMENSIONS}, settings

    # One thread feeds a GPU, with one set of buffers, while the others copy and compress.
    with (
        writing(Path(out), *layout, overwrite=overwrite, threads=threads) as writer,
        ThreadPoolExecutor(1) as feeder,
    ):

        def write_shard(shard: int) -> int:
            made = feeder.submit(recipe.make, shard).result() if on_gpu else recipe.make(shard)
            values = download(made)
            _warn_of_gaps(values)
            writer.write_shard(shard, values)
            return len(recipe.rows(shard))

        unmatched = subjects.prepare()
        if meshes:
            writer.write_shard(0, {"faces": recipe.model.skin.faces.cpu().numpy()})
        missing = writer.missing_shards()
        stored = resumed = n - sum(len(recipe.rows(shard)) for shard in missing)
        report = progress or (lambda _: None)
        report(stored)
        with closing(map_threads(write_shard, missing, threads)) as counts:
            for count in counts:
                stored += count
                report(stored)
        recipe.write_columns(writer)
    seconds = time.perf_counter() - started
    views = recipe.views
    name = describe_device(recipe.model.device)
    simulated = settings["composition"] == "simulated"
    return Synthesis(Path(out), n, n * views, resumed * views, seconds, name, simulated, unmatched)


def _warn_of_gaps(values: dict[str, np.ndarray]) -> None:
    for row, column in np.argwhere(np.isnan(values["dimensions"][:: len(POSES)])):
        subject = values["subject"][row * len(POSES)]
        _log.warning("Subject %d has no %s: its curve is broken.", subject, DIMENSIONS[column])
    if SCRATCH in values:
        for row in np.flatnonzero(~np.isfinite(values[SCRATCH]).all(1)):
            _log.warning("Subject %d lacks some descriptors.", values["subject"][row * len(POSES)])
