"""Makes the synthetic dataset: bodies in two poses, their dimensions and six images of each."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fastbody
from fastbody import randomness
from fastbody.bodies.model import BodyModel
from fastbody.bodies.population import beta_count, sample_bodies
from fastbody.bodies.poses import POSES
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.datasets.schema import FORMAT, FORMAT_VERSION, Array
from fastbody.datasets.writer import writing
from fastbody.devices import Device, core_count, describe_device, download, map_threads, upload
from fastbody.errors import UsageError
from fastbody.measure.dimensions import measure_meshes, standard_meshes
from fastbody.measure.names import DIMENSIONS
from fastbody.render.images import Renderer, choose_rasterizer
from fastbody.render.scene import BACKGROUND, LIGHTING, Camera
from fastbody_kernels.projection import SAMPLES

SHARD_MESHES = 128
MOST_MESHES = 100_000_000
FIXED_DISTANCES = (4.0, 5.0, 6.0)
DRAWN_DISTANCES, DISTANCE_RANGE = 3, (4.2, 7.2)
VIEWS = len(FIXED_DISTANCES) + DRAWN_DISTANCES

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

    @property
    def images_per_second(self) -> float:
        return (self.images - self.resumed_images) / self.seconds


def synthesize(
    out: str | os.PathLike[str] = "bodies.zarr",
    n: int = 12000,
    *,
    seed: int = 0,
    meshes: bool = False,
    body_model: ModelSource = None,
    population: str = "normal",
    renderer: str = "warp",
    device: Device = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Synthesis:
    """Write `n` meshes, two a subject, to the Zarr dataset `out`. An interrupted call resumes.

    Args:
        out: the dataset's folder.
        n: the number of meshes. Each has six images.
        seed: the same seed gives the same bytes on the same kind of device.
        meshes: also store vertices and faces.
        body_model: whatever `read_body_model` takes; the built-in one by default.
        population: "normal", or "uniform" for ten coefficients from [-3, 3], as in the paper.
        renderer: "warp" or "pytorch3d".
        device: "auto", "cpu", "cuda" or "cuda:N".
        threads: one a core by default. It does not affect the content.
        overwrite: replace a dataset that is already there.
        progress: called with the number of meshes stored so far.
    """
    started = time.perf_counter()
    if not 1 <= n <= MOST_MESHES:
        raise UsageError(f"n must be 1 to {MOST_MESHES:,} meshes, not {n:,}")
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}")
    randomness.check_seed(seed)
    threads = threads or core_count()
    model = read_body_model(body_model, device)
    recipe = Recipe(model, int(n), int(seed), bool(meshes), population, renderer)
    on_gpu = recipe.model.device.type == "cuda"
    layout = recipe.arrays(), {"dimension": DIMENSIONS}, recipe.settings()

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
    seconds = time.perf_counter() - started
    name = describe_device(recipe.model.device)
    return Synthesis(Path(out), n, n * VIEWS, resumed * VIEWS, seconds, name)


def _warn_of_gaps(values: dict[str, np.ndarray]) -> None:
    for row, column in np.argwhere(np.isnan(values["dimensions"][:: len(POSES)])):
        subject = values["subject"][row * len(POSES)]
        _log.warning("Subject %d has no %s: its curve is broken.", subject, DIMENSIONS[column])


class Recipe:
    """Everything that decides a dataset's content. Any shard can be made alone, in any thread."""

    def __init__(
        self, model: BodyModel, n: int, seed: int, meshes: bool, population: str, renderer: str
    ) -> None:
        self.model, self.n, self.seed, self.meshes = model, n, seed, meshes
        self.population, self.renderer = population, renderer
        self.camera = Camera(y=model.chest_y)
        rasterizer = choose_rasterizer(renderer, model.device)
        self._renderer = Renderer(model.skin, self.camera, rasterizer)

    def settings(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "fastbody_version": fastbody.__version__,
            "n": self.n,
            "seed": self.seed,
            "meshes": self.meshes,
            "device": self.model.device.type,
            "body_model": self.model.name,
            "body_model_hash": self.model.hash,
            "population": self.population,
            "renderer": self.renderer,
            "camera": asdict(self.camera),
            "samples_per_pixel": SAMPLES**2,
            "background": BACKGROUND,
            "lighting": LIGHTING._asdict(),
            "fixed_distances": FIXED_DISTANCES,
            "distance_range": DISTANCE_RANGE,
        }

    def arrays(self) -> dict[str, Array]:
        def per_mesh(dtype: str, chunk: Any = None, note: Any = None, **sizes: int) -> Array:
            return Array(dtype, {"mesh": self.n, **sizes}, SHARD_MESHES, chunk, note or {})

        size, metres = self.camera.size, {"units": "m"}
        arrays = {
            "image": per_mesh("uint8", (1, 1, size, size), view=VIEWS, y=size, x=size),
            "distance": per_mesh("float32", note=metres, view=VIEWS),
            "dimensions": per_mesh("float32", note=metres, dimension=len(DIMENSIONS)),
            "subject": per_mesh("int64"),
            "pose": per_mesh("uint8", note={"description": "0 is the T-pose, 1 has lowered arms"}),
            "sex": per_mesh("uint8", note={"description": "0 is female, 1 is male"}),
            "betas": per_mesh("float32", beta=beta_count(self.model, self.population)),
        }
        if self.meshes:
            count, faces = self.model.vertex_count, len(self.model.skin.faces)
            arrays["vertices"] = per_mesh("float32", (1, count, 3), metres, vertex=count, xyz=3)
            arrays["faces"] = Array("int32", {"face": faces, "corner": 3})
        return arrays

    def rows(self, shard: int) -> range:
        return range(shard * SHARD_MESHES, min((shard + 1) * SHARD_MESHES, self.n))

    def make(self, shard: int) -> dict[str, torch.Tensor]:
        """Queue one shard's work on the device, and return its arrays without waiting."""
        rows, poses, device = self.rows(shard), len(POSES), self.model.device
        subjects = range(rows.start // poses, -(-rows.stop // poses))
        bodies = sample_bodies(
            len(subjects),
            seed=self.seed,
            first=subjects.start,
            population=self.population,
            model=self.model,
        )
        distances = torch.from_numpy(self._distances(subjects))
        cameras = self.camera.matrices(upload(distances, device))
        size = self.camera.size
        images = cameras.new_empty((len(distances), VIEWS, size, size), dtype=torch.uint8)

        zero, one = standard_meshes(bodies)
        dimensions = measure_meshes(zero, one, self.model.skin).values
        vertices = torch.stack([zero.vertices, one.vertices], dim=1).flatten(0, 1)
        self._renderer.draw(vertices, cameras, images)

        per_subject = {
            "dimensions": dimensions,
            "sex": bodies.sex.byte(),
            "betas": bodies.betas,
        }
        made = {name: values.repeat_interleave(poses, 0) for name, values in per_subject.items()}
        numbers = torch.arange(rows.start, rows.stop)
        made |= {"subject": numbers // poses, "pose": (numbers % poses).byte()}
        made |= {"image": images, "distance": distances}
        if self.meshes:
            made["vertices"] = vertices
        return {name: values[: len(rows)] for name, values in made.items()}

    def _distances(self, subjects: range) -> np.ndarray:
        """float32 [meshes, VIEWS]."""
        count, (near, far) = len(POSES) * DRAWN_DISTANCES, DISTANCE_RANGE
        shares = randomness.uniform(self.seed, randomness.Purpose.DISTANCE, subjects, count)
        drawn = near + (far - near) * shares.reshape(-1, DRAWN_DISTANCES)
        return np.hstack([np.tile(FIXED_DISTANCES, (len(drawn), 1)), drawn], dtype=np.float32)
