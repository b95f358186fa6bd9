"""Finds the body model and the scene that made a dataset."""

from fastbody.bodies.model import BodyModel
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.datasets.reader import Dataset
from fastbody.devices import Device
from fastbody.errors import FastbodyError, UsageError
from fastbody.render.scene import Scene


def scene_of(dataset: Dataset) -> Scene:
    try:
        return Scene.from_settings(dataset.attributes.get("scene", {}))
    except (AttributeError, UsageError) as error:
        raise FastbodyError(f"{dataset.path} has damaged scene settings: {error}") from None


def model_of(dataset: Dataset, source: ModelSource, device: Device) -> BodyModel | None:
    """The model in `source`, which must be the dataset's; without one, the built-in or None."""
    model = read_body_model(source, device)
    name, wanted = dataset.attributes["body_model"], dataset.attributes["body_model_hash"]
    if model.hash == wanted:
        return model
    if source is None:
        return None
    raise UsageError(
        f"{dataset.path} was made with body model {name} ({wanted[:12]}), "
        f"not with this {model.name} ({model.hash[:12]})"
    )
