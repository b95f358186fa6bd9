"""Synthetic human bodies with exact dimensions, and descriptors of scans, on CUDA or a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastbody.errors import FastbodyError, UsageError
from fastbody.measure.names import DIMENSIONS
from fastbody.scans.names import FEATURES, MEASURES

if TYPE_CHECKING:
    from fastbody.bodies.batch import Bodies as Bodies
    from fastbody.bodies.batch import make_bodies as make_bodies
    from fastbody.bodies.measured import fit_bodies as fit_bodies
    from fastbody.bodies.measured import survey_bodies as survey_bodies
    from fastbody.bodies.model import BodyModel as BodyModel
    from fastbody.bodies.model import load_body_model as load_body_model
    from fastbody.bodies.population import sample_bodies as sample_bodies
    from fastbody.bodies.sources import read_body_model as read_body_model
    from fastbody.datasets.export import export_dataset as export_dataset
    from fastbody.datasets.preview import preview_dataset as preview_dataset
    from fastbody.datasets.reader import Dataset as Dataset
    from fastbody.datasets.reader import open_dataset as open_dataset
    from fastbody.datasets.stream import BodyStream as BodyStream
    from fastbody.datasets.synth import synthesize as synthesize
    from fastbody.datasets.tables import open_table as open_table
    from fastbody.datasets.tables import write_table as write_table
    from fastbody.learn.composition.experiment import (
        experiment_composition as experiment_composition,
    )
    from fastbody.learn.composition.training import train_composition as train_composition
    from fastbody.learn.dimensions.experiment import experiment_dimensions as experiment_dimensions
    from fastbody.learn.dimensions.images import ImageDataset as ImageDataset
    from fastbody.learn.dimensions.training import train_dimensions as train_dimensions
    from fastbody.learn.predicting import predict as predict
    from fastbody.learn.runs import Run as Run
    from fastbody.learn.runs import open_run as open_run
    from fastbody.measure.dimensions import measure_bodies as measure_bodies
    from fastbody.render.camera import Camera as Camera
    from fastbody.render.convert import to_pytorch3d as to_pytorch3d
    from fastbody.render.images import render_bodies as render_bodies
    from fastbody.render.overlay import draw_dimensions as draw_dimensions
    from fastbody.render.scene import Scene as Scene
    from fastbody.scans.jobs import describe_scans as describe_scans
    from fastbody.scans.jobs import measure_scans as measure_scans
    from fastbody.scans.synthetic import describe_bodies as describe_bodies

__version__ = "0.1.0"

# Imported on first use, so that `import fastbody` costs neither torch nor Warp.
_HOMES = {
    "Bodies": "bodies.batch",
    "BodyModel": "bodies.model",
    "BodyStream": "datasets.stream",
    "Camera": "render.camera",
    "Dataset": "datasets.reader",
    "describe_bodies": "scans.synthetic",
    "describe_scans": "scans.jobs",
    "draw_dimensions": "render.overlay",
    "Run": "learn.runs",
    "open_run": "learn.runs",
    "predict": "learn.predicting",
    "train_composition": "learn.composition.training",
    "experiment_composition": "learn.composition.experiment",
    "Scene": "render.scene",
    "ImageDataset": "learn.dimensions.images",
    "train_dimensions": "learn.dimensions.training",
    "experiment_dimensions": "learn.dimensions.experiment",
    "export_dataset": "datasets.export",
    "fit_bodies": "bodies.measured",
    "load_body_model": "bodies.model",
    "make_bodies": "bodies.batch",
    "measure_bodies": "measure.dimensions",
    "measure_scans": "scans.jobs",
    "open_dataset": "datasets.reader",
    "open_table": "datasets.tables",
    "preview_dataset": "datasets.preview",
    "read_body_model": "bodies.sources",
    "render_bodies": "render.images",
    "sample_bodies": "bodies.population",
    "survey_bodies": "bodies.measured",
    "synthesize": "datasets.synth",
    "to_pytorch3d": "render.convert",
    "write_table": "datasets.tables",
}
__all__ = ["DIMENSIONS", "FEATURES", "MEASURES", "FastbodyError", "UsageError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastbody' has no attribute {name!r}")
    return getattr(import_module(f"fastbody.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
