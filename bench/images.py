"""The image network: its accuracy and time beside the paper's, and in richer scenes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh

import fastbody
from bench.report import Fact, Result
from fastbody.bodies.model import CHEST_LEVEL
from fastbody.devices import floats, upload
from fastbody.learn.dimensions.fitting import TARGETS
from fastbody.learn.dimensions.predicting import Predictor
from fastbody.render.images import Views, camera_places
from fastbody.render.look import BACKGROUND
from fastbody.scans.units import METRES
from fastbody_kernels.lighting import Fans, light_vertices, vertex_fans, vertex_normals
from fastbody_kernels.projection import project
from fastbody_kernels.raster import Rasterizer

SCENES = {
    "paper": fastbody.Scene(),
    "two-sides": fastbody.Scene(distances=5, azimuths="front, side"),
    "varied": fastbody.Scene(
        distances="4.2:7.2",
        views=6,
        azimuths="-20:20",
        elevations="-5:10",
        lighting="random",
        background="random",
        pose_jitter=15,
    ),
}
GIRTHS = [name for name in TARGETS if "circumference" in name]


class Runs(ExitStack):
    """Datasets of 12,000 meshes and runs on them, made once in `cache` or else for the while."""

    def __init__(self, device: torch.device, cache: Path | None) -> None:
        super().__init__()
        self._device = device
        self._folder = cache or Path(self.enter_context(tempfile.TemporaryDirectory()))

    def train(self, scene: str, **options: Any) -> fastbody.Run:
        dataset = self._folder / f"{scene}.zarr"
        out = self._folder / "-".join(map(str, [scene, *options.keys(), *options.values()]))
        if not (dataset / "zarr.json").exists():
            fastbody.synthesize(dataset, scene=SCENES[scene], device=self._device)
        if (out / "settings.json").exists():
            return fastbody.open_run(out)
        return fastbody.train_dimensions(dataset, out, device=self._device, **options)


def _errors(run: fastbody.Run, targets: list[str]) -> str:
    return ", ".join(f"{1000 * run.metrics['scores'][name]['mae']:.1f}" for name in targets)


def training(device: torch.device, cache: Path | None) -> Iterator[Result]:
    with Runs(device, cache) as runs:
        run = runs.train("paper")
        yield Fact("`train dimensions`", f"{run.metrics['seconds']:.0f} s")
        yield Fact("Of its training, waiting for data", f"{run.metrics['waiting_share']:.1%}")
        yield Fact("Its result", run.metrics["summary"])
        yield Fact(f"Its errors in mm: {', '.join(TARGETS)}", _errors(run, list(TARGETS)))


def beside_the_paper(device: torch.device, cache: Path | None) -> Iterator[Result]:
    with Runs(device, cache) as runs:
        for arch in ("default", "paper"):
            run = runs.train("paper", distance=5, arch=arch)
            yield Fact(f"`--distance 5 --arch {arch}`", run.metrics["summary"])
            yield Fact("Its errors in mm", _errors(run, list(TARGETS)))


def side_view(device: torch.device, cache: Path | None) -> Iterator[Result]:
    with Runs(device, cache) as runs:
        for name, run in (
            ("front", runs.train("paper", distance=5, arch="default")),
            ("front and side", runs.train("two-sides", together=True)),
        ):
            mean = run.metrics["mean_mae_mm"]["scores"]
            yield Fact(
                f"Chest, pelvis, waist; mean: {name}", f"{_errors(run, GIRTHS)}; {mean:.1f} mm"
            )


def outside_meshes(device: torch.device, cache: Path | None) -> Iterator[Result]:
    """Networks on renders of public meshes, against what `fastbody measure` finds on them."""
    if "FASTBODY_TEST_DATA" not in os.environ:
        yield Fact("Public meshes", "FASTBODY_TEST_DATA is not set")
        return
    folder = Path(os.environ["FASTBODY_TEST_DATA"], "meshes")
    table, distances = fastbody.measure_scans(folder, device=device), np.linspace(4.2, 7.2, 12)
    images = [_render(folder / row.scan, row, distances, device) for row in table.itertuples()]
    true = table[list(TARGETS)].to_numpy()[:, None]
    with Runs(device, cache) as runs:
        for scene in ("paper", "varied"):
            run = runs.train(scene)
            yield Fact(f"Trained on the {scene} scene", run.metrics["summary"])
            predictor, metres = Predictor(run, device), floats(distances, device)
            misses = np.abs(np.stack([predictor.estimate(own, metres) for own in images]) - true)
            taken = np.stack([predictor.judge(own, metres) == "ok" for own in images])
            own = ", ".join(f"{1000 * miss:.0f}" for miss in misses.mean((0, 1)))
            yield Fact(
                f"On {len(images)} public meshes", f"{own}; mean {1000 * misses.mean():.1f} mm"
            )
            each = zip(table.scan, misses.mean((1, 2)), taken.sum(1), strict=True)
            yield Fact(
                f"Each one's mean, and its images of {len(distances)} that `predict` takes",
                "; ".join(f"{name} {1000 * miss:.0f} mm, {count}" for name, miss, count in each),
            )
        mean = fastbody.measure_bodies(fastbody.sample_bodies(6000, device=device)).mean(0)
        yield Fact("Guessing the mean", f"{1000 * np.abs(mean.cpu().numpy() - true).mean():.1f} mm")


def _render(file: Path, found: Any, distances: np.ndarray, device: torch.device) -> torch.Tensor:
    """uint8 [distances, 1, 200, 200] of a mesh, stood as the model's bodies stand."""
    mesh = trimesh.load_mesh(file)
    up, facing = (
        np.eye(3)["xyz".index(way[0])] * int(f"{way[1]}1") for way in (found.up, found.facing)
    )
    points = mesh.vertices @ np.array([np.cross(up, facing), up, facing]).T * METRES[found.units]
    model = fastbody.make_bodies([[]], 1, device="cpu").vertices[0].numpy()
    points += _chest(model) - _chest(points)

    vertices, faces = floats(points, device)[None, ..., None], mesh.faces.astype(np.int32)
    fans = Fans(*(upload(part, device) for part in vertex_fans(faces, len(points))))
    views = Views.aimed(fastbody.Camera(), camera_places(1, distances), device)
    greys = light_vertices(vertices, vertex_normals(vertices, fans), views.lights.mT)
    images = vertices.new_full((1, len(distances), 200, 200), BACKGROUND, dtype=torch.uint8)
    for view, camera in enumerate(views.cameras.unbind(1)):
        Rasterizer()(project(vertices, greys, upload(faces, device), camera, 200), images, view)
    return images[0, :, None]


def _chest(points: np.ndarray) -> np.ndarray:
    low, high = points.min(0), points.max(0)
    middle, level = (low[0] + high[0]) / 2, low[1] + CHEST_LEVEL * (high[1] - low[1])
    ring = points[(abs(points[:, 1] - level) < 0.04) & (abs(points[:, 0] - middle) < 0.12), 2]
    return np.array([middle, level, (ring.min() + ring.max()) / 2])
