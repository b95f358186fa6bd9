"""Decides whether a fit can be trusted, and if not, says why."""

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.devices import download
from fastbody.scans.figures import pair
from fastbody.scans.fitting import Fit, closest, gaps, pose_sites
from fastbody.scans.preparing import NOT_A_BODY
from fastbody.scans.template import COMPONENTS, SITES, Template

TOLERANCE = 0.025  # metres by which hair, clothes and the model's limits may part skin and model
MOST_STRAY = 0.07  # of the skin, beyond that tolerance
MOST_ABSENT = 0.3  # of any one stretch of the model
MOST_SHAPE = 5.0  # the root mean square of the shape coefficients
MOST_DOUBT = 0.92
MOST_FLAT = 0.05  # of the skin, in one plane; the soles are a third of that
MOST_GUESSED = 0.06  # of the skin, in gaps and patches
LARGEST_PATCH = 0.03  # square metres
LEAST_HEAD = 0.14  # of the height, above the shoulders; usually 0.2
LEAST_ANKLE = 0.031  # of the height, below the ankles; usually 0.045
# Degrees.
MOST_KNEE, MOST_HIP, MOST_ELBOW, MOST_RAISE = 30.0, 35.0, 75.0, 30.0
STRETCHES = {
    "head": ["HEAD"],
    **{
        f"{side.lower()} {name}": [f"{side}_{joint}" for joint in joints]
        for side in ("LEFT", "RIGHT")
        for name, joints in {
            "arm": ["ELBOW"],
            "hand": ["WRIST"],
            "leg": ["KNEE"],
            "foot": ["ANKLE", "FOOT"],
        }.items()
    },
}


def examine(template: Template, fit: Fit, samples: torch.Tensor) -> list[dict[str, np.ndarray]]:
    """The evidence on each fit, on the host. `samples` face the way that it does."""
    sites = template.sites(SITES, COMPONENTS)
    points, joints, *_ = pose_sites(template, sites, fit.state)
    near, _ = closest(samples, points)
    apart = (near - samples)[..., :3].norm(dim=2)
    stray = (gaps(near, samples).abs() > TOLERANCE) | (apart > 3 * TOLERANCE)
    # Skin that another limb has swallowed lies inside the scan, and is not absent.
    seen = samples.take_along_dim(closest(F.pad(points[..., :3], (0, 3)), samples)[1][..., None], 1)
    offsets = (points - seen)[..., :3]
    absent = (offsets.norm(dim=2) > TOLERANCE) & ((offsets * seen[..., 3:]).sum(2) > TOLERANCE / 2)
    weights = sites.weights * sites.trust[:, None]

    def bone(upper: Joint, lower: Joint) -> torch.Tensor:
        return F.normalize(pair(joints, lower) - pair(joints, upper), dim=2)

    def angle(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return (first * second).sum(2).clamp(-1, 1).acos().rad2deg().amax(1)

    down = F.normalize(joints[:, Joint.PELVIS] - joints[:, Joint.NECK], dim=1)[:, None]
    thigh, arm = bone(Joint.LEFT_HIP, Joint.LEFT_KNEE), bone(Joint.LEFT_SHOULDER, Joint.LEFT_ELBOW)
    floor, top = samples[..., 1].aminmax(dim=1)
    seeds = samples[:, :128]
    heights = seeds[..., 3:] @ samples[..., :3].mT - (seeds[..., :3] * seeds[..., 3:]).sum(2, True)
    coplanar = (heights.abs() < 0.003) & (seeds[..., 3:] @ samples[..., 3:].mT > 0.995)
    evidence = {
        "flat": coplanar.sum(2).amax(1) / samples.shape[1],
        "ankle": (pair(joints, Joint.LEFT_ANKLE)[..., 1].mean(1) - floor) / (top - floor),
        "head": (top - pair(joints, Joint.LEFT_SHOULDER)[..., 1].mean(1)) / (top - floor),
        "stray": stray.float().mean(1),
        "absent": absent.float() @ weights,
        "present": weights.sum(0).expand(len(points), BODY_JOINTS),
        "shape": fit.state.betas.square().mean(1).sqrt(),
        "doubt": fit.doubt,
        "hip": angle(thigh, down),
        "knee": angle(thigh, bone(Joint.LEFT_KNEE, Joint.LEFT_ANKLE)),
        "elbow": angle(arm, bone(Joint.LEFT_ELBOW, Joint.LEFT_WRIST)),
        "raise": angle(bone(Joint.LEFT_SHOULDER, Joint.LEFT_WRIST), down) - 90,
    }
    found = download(evidence)
    return [{name: values[row] for name, values in found.items()} for row in range(len(points))]


def objection(evidence: dict[str, np.ndarray], guessed: float, patches: np.ndarray) -> str | None:
    """`guessed` is the skin's share in gaps. `patches` holds the areas of those that show."""
    if not (evidence["stray"] < 2 * MOST_STRAY and evidence["shape"] < 1.5 * MOST_SHAPE):
        return NOT_A_BODY
    if evidence["flat"] > MOST_FLAT:
        return f"{NOT_A_BODY}: a flat face cuts it off"
    if evidence["hip"] > MOST_HIP or evidence["knee"] > MOST_KNEE:
        return "not standing upright on straight legs"
    for name, joints in STRETCHES.items():
        rows = [Joint[joint] for joint in joints]
        if evidence["absent"][rows].sum() > MOST_ABSENT * evidence["present"][rows].sum():
            return f"the {name} is missing, cut off or not in an A-pose or T-pose"
    if evidence["head"] < LEAST_HEAD:
        return "the head is missing or cut off"
    if evidence["ankle"] < LEAST_ANKLE:
        return "the feet are cut off"
    if evidence["elbow"] > MOST_ELBOW or evidence["raise"] > MOST_RAISE:
        return "the arms are not in an A-pose or T-pose"
    if evidence["stray"] > MOST_STRAY or evidence["shape"] > MOST_SHAPE:
        return "too unlike an adult in an A-pose or T-pose, in close-fitting clothes"
    if guessed + patches.sum() / 1.8 > MOST_GUESSED or (patches > LARGEST_PATCH).any():
        return "too much of the skin is missing"
    if evidence["doubt"] > MOST_DOUBT:
        return "the front cannot be told from the back"
    return None
