"""Makes a body model from whatever a user has: SMPL-family files, or layers of `smplx`."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fastbody.bodies.model import Arrays, BodyModel, load_body_model
from fastbody.bodies.skeleton import NEUTRAL, SEXES
from fastbody.bodies.smpl_files import find_files, read_arrays
from fastbody.devices import Device, resolve_device
from fastbody.errors import UsageError

Layers = torch.nn.Module | Sequence[torch.nn.Module]
ModelSource = BodyModel | str | os.PathLike[str] | Layers | None

FAMILIES = {24: "smpl", 52: "smplh", 55: "smplx"}  # by the number of joints

_log = logging.getLogger("fastbody")


def read_body_model(source: ModelSource, device: Device = "auto") -> BodyModel:
    """Return the model that `source` holds. Read it once, and pass the result on.

    Args:
        source: a SMPL, SMPL+H or SMPL-X file (.pkl or .npz) or a folder that holds some; an `smplx`
            layer, or a female and a male one; None for the built-in model. A `BodyModel` is
            returned as it is, on its own device.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """
    if isinstance(source, BodyModel):
        return source
    if source is None:
        return load_body_model(device)
    device = resolve_device(device)
    if not isinstance(source, str | os.PathLike):
        return _combine("from smplx", _read_layers(source), device)
    files = find_files(Path(source).expanduser())
    model = _combine(str(source), {sex: read_arrays(file) for sex, file in files.items()}, device)
    if len(files) == 1:
        [(sex, file)] = files.items()
        effect = "it shapes women and men alike" if sex == NEUTRAL else f"every body is {sex}"
        _log.warning(
            "%s is taken as a %s model, so %s. A folder with a female and a male model gives each "
            "sex its own.",
            *(file, sex, effect),
        )
    return model


def _combine(origin: str, by_sex: Mapping[str, Arrays], device: Device) -> BodyModel:
    female, male = (by_sex.get(sex, by_sex.get(NEUTRAL)) for sex in SEXES)
    model = BodyModel.from_arrays(origin, female, male, device)
    # A dataset records the name, which must not change when the files move.
    return replace(model, name=FAMILIES.get(len(model.parents), "custom"))


def _read_layers(source: Layers) -> dict[str, Arrays]:
    layers = list(source) if isinstance(source, Sequence) else [source]
    if not layers or not all(hasattr(layer, "lbs_weights") for layer in layers):
        raise UsageError(
            f"a body model must be a BodyModel, a path or smplx layers, not {type(source).__name__}"
        )
    sexes = [str(getattr(layer, "gender", NEUTRAL)).lower() for layer in layers]
    if len(layers) == 1:
        sexes = [sex if sex in SEXES else NEUTRAL for sex in sexes]
    elif sorted(sexes) != list(SEXES):
        raise UsageError(f"the layers' genders must be female and male, not {' and '.join(sexes)}")
    return {sex: _layer_arrays(layer) for sex, layer in zip(sexes, layers, strict=True)}


def _layer_arrays(layer: torch.nn.Module) -> Arrays:
    def array(name: str) -> np.ndarray:
        return getattr(layer, name).detach().cpu().numpy()

    template, parents = array("v_template"), array("parents")
    arrays = {
        "v_template": template,
        "f": array("faces_tensor"),
        "shapedirs": array("shapedirs"),
        "posedirs": array("posedirs").T.reshape(*template.shape, -1),
        "J_regressor": array("J_regressor"),
        "weights": array("lbs_weights"),
        "kintree_table": np.stack([parents, np.arange(len(parents))]),
    }
    # SMPLH and SMPLX curl their fingers by this; SMPLHLayer and SMPLXLayer hold it, but do not.
    adds_mean = not any(kind.__name__.endswith("Layer") for kind in type(layer).__mro__)
    if hasattr(layer, "pose_mean") and adds_mean:
        arrays["pose_mean"] = array("pose_mean").reshape(-1, 3)
    return arrays
