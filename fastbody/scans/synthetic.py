"""The descriptors of synthetic bodies, by the same steps as for a scan."""

import numpy as np
import torch

from fastbody.bodies.batch import Bodies
from fastbody.bodies.model import load_body_model
from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.devices import floats, map_slices
from fastbody.scans.descriptors import describe
from fastbody.scans.figures import Figures
from fastbody.scans.fitting import fit_skins, posed_model
from fastbody.scans.names import FEATURES
from fastbody.scans.parts import Parts
from fastbody.scans.skins import Skins
from fastbody.scans.template import load_template
from fastbody_kernels.surfaces import Surfaces

BATCH = {"cpu": 2, "cuda": 64}
ARMS_DOWN, LEGS_OUT = 52.0, 1.0  # degrees from the T-pose


def scanner_pose() -> np.ndarray:
    """The A-pose that scanners ask for, as axis-angle rotations [22, 3]."""
    pose = np.zeros((BODY_JOINTS, 3), np.float32)
    turns = {Joint.LEFT_SHOULDER: -ARMS_DOWN, Joint.LEFT_HIP: LEGS_OUT, Joint.LEFT_ANKLE: -LEGS_OUT}
    for left, degrees in turns.items():
        pose[left : left + 2, 2] = np.radians([degrees, -degrees])
    return pose


def describe_bodies(bodies: Bodies) -> torch.Tensor:
    """Return [B, len(FEATURES)]. Whatever pose the bodies are in, they are taken in an A-pose."""
    device, posed = bodies.device, bodies.in_pose(scanner_pose())
    template, values = load_template(device), bodies.betas.new_empty((len(bodies), len(FEATURES)))
    builtin = bodies.model.hash == load_body_model(device).hash

    def describe_some(rows: slice) -> None:
        some = posed[rows]
        floor = some.vertices[..., 1].amin(1)[:, None, None] * floats([0, 1, 0], device)
        model, joints = some.vertices - floor, some.joints[:, :BODY_JOINTS] - floor
        skins = Skins.wrap(Surfaces.shared(model, some.faces))
        if not builtin:  # which has the template's vertices, and so needs no fit
            model, joints = posed_model(template, fit_skins(template, skins)[0])
        values[rows] = describe(Parts.cut(Figures.stand(template, skins, model, joints)))

    map_slices(describe_some, len(bodies), BATCH[device.type], device)
    return values
