"""Applies a trained run to new inputs, whatever its task."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device
from fastbody.errors import UsageError
from fastbody.learn.loop import Progress
from fastbody.learn.runs import Run, open_run

if TYPE_CHECKING:
    import pandas as pd


def predict(
    run: PathLike | Run,
    inputs: PathLike | Sequence[PathLike],
    *,
    labels: PathLike | None = None,
    distance: float | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """Return a row an input: its `status`, and each target with its `_low` and `_high`.

    Args:
        run: a folder that `train_dimensions` or `train_composition` wrote.
        inputs: for dimensions, images, folders of them or datasets; for composition, scans.
        labels: for composition, a table of the people who were scanned.
        distance: for dimensions, the metres from the camera in image files, if known.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: called with the number of inputs done, and their total.
    """
    run = open_run(run)
    paths = [Path(p) for p in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not paths:
        raise UsageError("there are no inputs to predict for")
    if run.task not in ("dimensions", "composition"):
        raise UsageError(f"{run.path} holds no model: its task is {run.task!r}, not a training")
    if run.task == "dimensions" and labels is not None:
        raise UsageError(f"{run.path} predicts dimensions from images, and takes no --labels")
    if run.task == "composition" and distance is not None:
        raise UsageError(f"{run.path} predicts composition from scans, and takes no --distance")
    options = {"distance": distance} if run.task == "dimensions" else {"labels": labels}
    job = getattr(import_module(f"fastbody.learn.{run.task}.predicting"), f"predict_{run.task}")
    return job(run, paths, device=device, progress=progress, **options)
