"""Applies a trained image network to image files and to datasets."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from fastbody.devices import (
    Device,
    core_count,
    describe_device,
    map_threads,
    resolve_device,
    upload,
)
from fastbody.errors import FastbodyError, UsageError
from fastbody.learn.dimensions.feeding import in_order, pieces
from fastbody.learn.dimensions.fitting import TARGETS
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.dimensions.likeness import REASONS, Likeness
from fastbody.learn.dimensions.networks import architecture
from fastbody.learn.dimensions.pictures import SUFFIXES, is_dataset, read_picture
from fastbody.learn.dimensions.spreads import Spreads
from fastbody.learn.loop import Progress
from fastbody.learn.runs import Run
from fastbody.learn.tensors import under_prefix
from fastbody.render.scene import Scene
from fastbody.scans.files import find_files
from fastbody.scans.names import OK

DISTANCE_SLACK = 0.02  # beyond the distances of training


class _Inputs(NamedTuple):
    names: dict[str, Any]  # the columns that say which they are
    images: torch.Tensor
    distances: np.ndarray  # all NaN if unknown
    statuses: np.ndarray  # OK, or why an image could not be read
    trusted: bool  # whether they are known to be made like the training images


def predict_dimensions(
    run: Run,
    paths: Sequence[Path],
    *,
    distance: float | None,
    device: Device,
    progress: Progress | None,
) -> pd.DataFrame:
    model = Predictor(run, resolve_device(device))
    if distance is not None and not model.reaches(np.array(distance)):
        raise UsageError(f"{run.path} was trained {model.reach}, not at {distance:g} m")
    datasets = [path for path in paths if is_dataset(path)]
    if datasets and len(datasets) < len(paths):
        raise UsageError(f"give image files or datasets, not both: {datasets[0]} is a dataset")
    if datasets and distance is not None:
        raise UsageError(f"{datasets[0]} holds its own distances, so it takes no --distance")
    total, batches = _stored(model, datasets) if datasets else _files(model, paths, distance)
    parts, done = [], 0
    for batch in batches:
        parts.append(model.predict(batch))
        done += len(batch.images)
        if progress:
            progress(done, total)
    table = pd.concat(parts, ignore_index=True)
    table.attrs = {"device": describe_device(model.device), "notes": []}
    if run.model.get("useless"):
        table.attrs["notes"].append("In its test, this run did no better than guessing the mean.")
    if not datasets and distance is None and not model.scene.camera(0).orthographic:
        fixed = model.near == model.far
        table.attrs["notes"].append(
            f"The images were taken to be from {model.near:g} m, like all that it was trained on."
            if fixed
            else "The distance is unknown, so the intervals are wide."
            + " --distance narrows them." * (run.settings["arch"] != "paper")
        )
    return table


class Predictor:
    """A run's network, with its intervals and its sense of what it was trained on."""

    def __init__(self, run: Run, device: torch.device) -> None:
        weights = {name: tensor.to(device) for name, tensor in run.weights().items()}
        self.run, self.device = run, device
        with run.explained():
            self.scene, self.together = (
                Scene.from_settings(run.model["scene"]),
                run.settings["together"],
            )
            self.channels = self.scene.angles if self.together else 1
            self.near, self.far = map(float, run.model["distances"])
            self.subjects = run.model["population"]
            self._network = architecture(run.settings["arch"])(self.channels, self.scene.size)
            self._network.load_state_dict(under_prefix("network", weights))
            self._network.to(device).eval()
            self._likeness = Likeness(under_prefix("likeness", weights))
            spreads = weights["spreads"].cpu().numpy().reshape(2, -1, len(TARGETS))
            self._known, self._unknown = (Spreads(*own) for own in spreads)

    @property
    def reach(self) -> str:
        return f"at {self.near:.3g}" + f" to {self.far:.3g}" * (self.far > self.near) + " m"

    def reaches(self, distances: np.ndarray) -> np.ndarray:
        slack = 1 + DISTANCE_SLACK
        return (self.near / slack <= distances) & (distances <= self.far * slack)

    @torch.no_grad()
    def estimate(self, images: torch.Tensor, distances: torch.Tensor) -> np.ndarray:
        with self.run.explained():
            return self._network(images, distances).cpu().numpy()

    def judge(self, images: torch.Tensor, distances: torch.Tensor) -> np.ndarray:
        """OK for each input, or why it is refused."""
        if self.near == self.far:
            distances = distances.nan_to_num(self.near)
        with self.run.explained():
            return np.array(REASONS)[self._likeness.judge(images, distances).cpu().numpy()]

    def predict(self, inputs: _Inputs) -> pd.DataFrame:
        images, distances = upload(inputs.images, self.device), inputs.distances
        statuses, unknown = inputs.statuses.copy(), np.isnan(distances)
        statuses[~unknown & ~self.reaches(distances)] = f"refused: the run was trained {self.reach}"
        told = upload(distances, self.device)
        metres = self.estimate(images, told)
        if not inputs.trusted:
            statuses = np.where(statuses == OK, self.judge(images, told), statuses)
        metres[statuses != OK] = np.nan
        ends = (self._unknown if unknown.any() else self._known).bounds(metres)
        columns = inputs.names | {"status": statuses}
        for index, target in enumerate(TARGETS):
            columns[target] = metres[:, index]
            columns |= {f"{target}_{end}": values[:, index] for end, values in ends.items()}
        return pd.DataFrame(columns)


def _stored(model: Predictor, paths: Sequence[Path]) -> tuple[int, Iterator[_Inputs]]:
    datasets = [ImageDataset(path, together=model.together, unlabelled=True) for path in paths]
    for path, images in zip(paths, datasets, strict=True):
        ours, theirs = images.scene.settings(), model.scene.settings()
        for key in ("size", "projection", "lens_mm", "width_m"):
            if ours[key] != theirs[key]:
                raise UsageError(
                    f"{path} has the {key} {ours[key]}; {model.run.path} needs {theirs[key]}"
                )
        if images.channels != model.channels:
            raise UsageError(f"{model.run.path} needs {model.channels} angles at each distance")

    def batches() -> Iterator[_Inputs]:
        everyone = all(model.run.settings.get(key) is None for key in ("sex", "pose"))
        for images in datasets:
            alike = images.scene.look == model.scene.look and images.population == model.subjects
            first = 0
            for batch in in_order(images, torch.device("cpu")):
                part = images.subset(slice(first, first := first + len(batch.image)))
                names = {
                    "input": Path(str(images.source.path)).name,
                    "mesh": part.mesh,
                    "view": part.view,
                }
                fine = np.full(len(part), OK, object)
                yield _Inputs(names, batch.image, part.distance, fine, everyone and alike)

    return sum(map(len, datasets)), batches()


def _files(
    model: Predictor, paths: Sequence[Path], distance: float | None
) -> tuple[int, Iterator[_Inputs]]:
    inputs, count, size = _grouped(model, paths), model.channels, model.scene.size

    def read(rows: slice) -> _Inputs:
        images = np.zeros((len(inputs[rows]), count, size, size), np.uint8)
        statuses = np.full(len(images), OK, object)
        for index, files in enumerate(inputs[rows]):
            try:
                images[index] = [read_picture(file, size) for _, file in files]
            except FastbodyError as error:
                statuses[index] = str(error)
        distances = np.full(len(images), math.nan if distance is None else distance, np.float32)
        names = [" + ".join(dict(files)) for files in inputs[rows]]
        return _Inputs({"input": names}, torch.from_numpy(images), distances, statuses, False)

    return len(inputs), map_threads(read, pieces(count * size**2, len(inputs)), core_count())


def _grouped(model: Predictor, paths: Sequence[Path]) -> list[list[tuple[str, Path]]]:
    """Each input's files, with their names: from a folder an angle, or else in turn."""
    count = model.channels
    if count > 1 and len(paths) == count and all(path.is_dir() for path in paths):
        folders = [find_files(path, SUFFIXES, "image") for path in paths]
        if all(folder.keys() == folders[0].keys() for folder in folders):
            return [[(name, folder[name]) for folder in folders] for name in folders[0]]
        raise UsageError(
            f"{' and '.join(map(str, paths))}, a folder an angle, must hold the same names"
        )
    files = list(find_files(paths, SUFFIXES, "image").items())
    if len(files) % count:
        raise UsageError(
            f"{model.run.path} takes {count} images a body, one for each angle, in turn; "
            f"{len(files)} were given"
        )
    return [files[first : first + count] for first in range(0, len(files), count)]
