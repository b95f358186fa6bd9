"""Fits the template to skins: iterated closest points, with Gauss-Newton steps in shape and pose.

The fit finds where a body faces and where its joints are. The numbers come from the skin itself.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.devices import floats, upload
from fastbody.scans.skins import Skins
from fastbody.scans.template import COMPONENTS, SITES, Sites, Template
from fastbody_kernels.areas import areas_and_volumes
from fastbody_kernels.nearest import nearest
from fastbody_kernels.skinning import articulate
from fastbody_kernels.sums import add_up

SAMPLES = 2400  # points of each skin
ARM_ANGLES = 0, 25, 48, 70  # degrees below the horizontal, from which a fit may start
SHAPE_SPREAD = 2.0  # of the coefficients; people who are scanned vary more than ordinary adults
# Radians about x, y and z by which a standing person's joints usually differ from the template's.
POSE_SPREAD = {
    "PELVIS": (0.1, 0.3, 0.1),
    "HIP": (0.08, 0.2, 0.15),
    "KNEE": (0.1, 0.05, 0.02),
    "ANKLE": (0.12, 0.2, 0.12),
    "FOOT": (0.05, 0.02, 0.02),
    "SPINE": (0.03, 0.03, 0.03),
    "NECK": (0.1, 0.1, 0.05),
    "HEAD": (0.12, 0.15, 0.08),
    "COLLAR": (0.02, 0.05, 0.05),
    "SHOULDER": (0.3, 0.3, 1.0),
    "ELBOW": (0.3, 0.4, 0.1),
    "WRIST": (0.4, 0.2, 0.2),
}


class Stage(NamedTuple):
    sites: int
    samples: int
    components: int
    reaches: Sequence[float]  # a step for each: metres beyond which a match hardly counts
    sliding: float  # the weight of distance along the skin, which pulls a far limb into place
    noise: float  # metres: how far a match is believed


COARSE = Stage(256, 512, 12, (0.25, 0.2, 0.15, 0.1, 0.08, 0.06), 0.15, 0.012)
MIDDLE = Stage(500, 1000, 32, (0.06, 0.04, 0.03), 0.0, 0.007)
FINE = Stage(SITES, SAMPLES, COMPONENTS, (0.025, 0.02, 0.02), 0.0, 0.008)
COVER = 0.005  # metres
NORMAL_SCALE = 0.03  # metres that count as much as a radian between two normals


class State(NamedTuple):
    betas: torch.Tensor  # [B, K]
    pose: torch.Tensor  # [B, J, 3]
    shift: torch.Tensor  # [B, 3]


class Posed(NamedTuple):
    points: torch.Tensor  # [B, M, 6]: positions and unit normals
    joints: torch.Tensor  # [B, J, 3]
    turns: torch.Tensor  # [B, M, 3, 3], from the T-pose
    joint_turns: torch.Tensor  # [B, J, 3, 3]


class Fit(NamedTuple):
    """Fits, each to its samples as they are, or turned half-way about y where `signs` says so."""

    state: State
    signs: torch.Tensor  # [B, 3]: (1, 1, 1) or (-1, 1, -1)
    doubt: torch.Tensor  # [B]: its coarse misfit, over that of facing the other way


def rest_shape(template: Template, sites: Sites, betas: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The sites [B, M, 6] and the joints [B, J, 3] in the T-pose."""
    count = len(sites.directions)
    changes = betas[:, :count] @ sites.directions.flatten(1)
    joints = betas[:, :count] @ template.joint_directions[..., :count].flatten(0, 1).T
    points = sites.means + changes.unflatten(1, (-1, 6))
    return points, template.joints + joints.unflatten(1, (-1, 3))


def pose_sites(template: Template, sites: Sites, state: State) -> Posed:
    rest, joints = rest_shape(template, sites, state.betas)
    skeleton = articulate(joints, state.pose, template.parents)
    mixed = (sites.weights @ skeleton.transforms.flatten(2)).unflatten(2, (3, 4))
    turns, shift = mixed[..., :3], state.shift[:, None]
    positions, normals = (rest.unflatten(2, (2, 3)) @ turns.mT).unbind(2)
    points = torch.cat([positions + mixed[..., 3] + shift, F.normalize(normals, dim=2)], dim=2)
    return Posed(points, skeleton.joints + shift, turns, skeleton.transforms[..., :3])


def closest(queries: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The nearest of oriented `targets` [B, T, 6] to each of `queries` [B, Q, 6], and its index."""
    scale = F.pad(queries.new_ones(3), (0, 3), value=NORMAL_SCALE)
    found = nearest(queries * scale, targets * scale)
    return targets.gather(1, found[..., None].expand(-1, -1, 6)), found


def gaps(starts: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    """How far the skin at `ends` lies outside that at `starts`; both are oriented points.

    Along the mean of the two normals, two points of one circle have no gap.
    """
    between = F.normalize(starts[..., 3:] + ends[..., 3:], dim=-1)
    return ((ends[..., :3] - starts[..., :3]) * between).sum(-1)


def posed_model(template: Template, fit: Fit) -> tuple[torch.Tensor, torch.Tensor]:
    """All vertices [B, V, 3] and the joints [B, J, 3] of fits, where their skins are."""
    points, joints, *_ = pose_sites(template, template.sites(None, COMPONENTS), fit.state)
    return points[..., :3] * fit.signs[:, None], joints * fit.signs[:, None]


def fit_skins(template: Template, skins: Skins) -> tuple[Fit, torch.Tensor]:
    """Fit to skins that are roughly upright, along x. Also returns points [B, SAMPLES, 6]."""
    samples = skins.oriented_points(skins.picks(SAMPLES))
    _, volumes = areas_and_volumes(skins.surfaces)
    count, device = len(samples), samples.device
    signs = floats([[1, 1, 1], [-1, 1, -1]], device)
    both = (samples[:, None] * signs.repeat(1, 2)[:, None]).flatten(0, 1)
    state = _start(template, both[:, : COARSE.samples], volumes.repeat_interleave(2))
    state, misfit = _descend(template, COARSE, state, both)
    misfit, turned = misfit.view(count, 2).sort(1)
    rows = 2 * torch.arange(count, device=device) + turned[:, 0]
    state, facing = State(*(part[rows] for part in state)), both[rows]
    for stage in (MIDDLE, FINE):
        state, _ = _descend(template, stage, state, facing)
    return Fit(state, signs[turned[:, 0]], misfit[:, 0] / misfit[:, 1]), samples


def _start(template: Template, samples: torch.Tensor, volumes: torch.Tensor) -> State:
    """A body of the right height and volume, in the right place, with the best of a few poses."""
    count, tries = len(samples), len(ARM_ANGLES)
    low, high = samples[..., 1].aminmax(dim=1)
    height = high - low + 0.02
    size = torch.stack([height, (volumes.clamp(0.02, 0.25) / height).sqrt()], dim=1)
    betas = ((size - template.size) @ template.size_to_betas).repeat_interleave(tries, 0)
    poses = np.zeros((tries, BODY_JOINTS, 3), np.float32)
    poses[:, Joint.RIGHT_SHOULDER, 2] = np.radians(ARM_ANGLES)
    poses[:, Joint.LEFT_SHOULDER] = -poses[:, Joint.RIGHT_SHOULDER]
    pose = upload(poses, samples.device).repeat(count, 1, 1)
    sites = template.sites(COARSE.sites, COARSE.components)
    points = pose_sites(template, sites, State(betas, pose, torch.zeros_like(pose[:, 0]))).points
    samples = samples.repeat_interleave(tries, 0)
    shift = (samples.mean(1) - points.mean(1))[:, :3]
    shift[:, 1] = low.repeat_interleave(tries) - points[..., 1].amin(1)
    points[..., :3] += shift[:, None]
    misses = (closest(samples, points)[0] - samples)[..., :3].square().sum((1, 2))
    rows = tries * torch.arange(count, device=samples.device) + misses.view(count, tries).argmin(1)
    return State(betas[rows], pose[rows], shift[rows])


def _descend(
    template: Template, stage: Stage, state: State, samples: torch.Tensor
) -> tuple[State, torch.Tensor]:
    """Return the improved state, and its misfit [B] before the last step."""
    sites, samples = template.sites(stage.sites, stage.components), samples[:, : stage.samples]
    used, device = stage.components, samples.device
    kinds = (joint.name.rpartition("_")[2].rstrip("123") for joint in list(Joint)[:BODY_JOINTS])
    spreads = np.r_[[SHAPE_SPREAD] * used, *(POSE_SPREAD[kind] for kind in kinds), [1e3] * 3]
    prior = floats(spreads**-2, device)
    values = torch.cat([state.betas[:, :used], state.pose.flatten(1), state.shift], dim=1)
    for reach in stage.reaches:
        posed = pose_sites(template, sites, state)
        weights, pulls, misfit = _match(stage, reach, posed.points, sites, samples)
        along = posed.points[:, :, None, 3:]
        if stage.sliding:
            axes = math.sqrt(stage.sliding) * torch.eye(3, device=device)
            along = torch.cat([along, axes.expand(*along.shape[:2], 3, 3)], dim=2)
            pulls[..., 1:] *= math.sqrt(stage.sliding)
        roots = weights.sqrt()[..., None] / stage.noise
        rows = _derivatives(template, sites, posed, along * roots[..., None])
        wanted = (pulls[..., : along.shape[2]] * roots).flatten(1)[:, None]
        slope = (wanted @ rows)[:, 0] - prior * values
        factor, _ = torch.linalg.cholesky_ex(rows.mT @ rows + prior.diag())
        # On CUDA, `cholesky_solve` may hand a batch to MAGMA, which has a queue of its own.
        half = torch.linalg.solve_triangular(factor, slope[..., None], upper=False)
        step = torch.linalg.solve_triangular(factor.mT, half, upper=True)
        values = values + step[..., 0].nan_to_num(0, 0, 0)
        betas = F.pad(values[:, :used], (0, COMPONENTS - used))
        state = State(betas, values[:, used:-3].unflatten(1, (-1, 3)), values[:, -3:])
    return state, misfit


def _match(
    stage: Stage, reach: float, points: torch.Tensor, sites: Sites, samples: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Pair sites and samples both ways.

    Returns each site's weight [B, M], its mean pull [B, M, 4] (outward, then as a vector), and the
    misfit [B].
    """
    (count, size, _), device = points.shape, points.device
    seen, _ = closest(points, samples)
    near, owners = closest(samples, points)
    starts, ends = torch.cat([points, near], dim=1), torch.cat([seen, samples], dim=1)
    offsets, outward = (ends - starts)[..., :3], gaps(starts, ends)
    spacing = math.sqrt(2.0 / size)  # between sites, on two square metres of skin
    squares = outward.square() + (offsets.norm(dim=2) - spacing).clamp(min=0).square()
    agreement = (starts[..., 3:] * ends[..., 3:]).sum(2).clamp(min=0)
    owners = torch.cat([torch.arange(size, device=device).expand(count, -1), owners], dim=1)
    shares = F.pad(points.new_ones(size), (0, stage.samples), value=size / stage.samples)
    shares = shares * (0.05 + sites.trust[owners])
    # What covers the crotch lies outside it, and must not drag it down.
    shares = shares / (1 + sites.hidden[owners] * (outward.clamp(min=0) / COVER).square())
    weights = shares * agreement / (1 + squares / reach**2).square()
    terms = torch.cat([torch.ones_like(offsets[..., :1]), outward[..., None], offsets], dim=2)
    owners += size * torch.arange(count, device=device)[:, None]
    sums = add_up((terms * weights[..., None]).flatten(0, 1), owners.flatten(), count * size)
    sums = sums.view(count, size, 5)
    misfit = (shares * (1 - agreement / (1 + squares / 0.02**2))).mean(1)
    return sums[..., 0], sums[..., 1:] / (sums[..., :1] + 1e-6), misfit


def _derivatives(
    template: Template, sites: Sites, posed: Posed, along: torch.Tensor
) -> torch.Tensor:
    """How far each site moves `along` [B, M, R, 3] with each unknown: [B, M R, K + 3 J + 3]."""
    own, used = posed.joint_turns, len(sites.directions)
    above = own[:, template.parents]
    above[:, 0] = torch.eye(3, device=own.device)
    # A joint that moves with the shape carries along all that it has turned.
    drifts = (above - own) @ template.joint_directions[..., :used]
    drifts = (template.lineage @ drifts.flatten(2)).unflatten(2, (3, used)).transpose(1, 2)
    shares = (along[..., None] * sites.weights[:, None, None]).flatten(3).flatten(1, 2)
    shape = (shares @ drifts.flatten(1, 2)).unflatten(1, along.shape[1:3])
    for at_rest, moves in zip((along @ posed.turns).unbind(3), sites.moves, strict=True):
        shape.addcmul_(at_rest[..., None], moves[:, None])
    axes = ((above + own) / 2).mT  # those of an axis-angle vector, to first order
    screws = torch.cat([axes, torch.linalg.cross(posed.joints[:, :, None], axes)], dim=3)
    lines = torch.cat([torch.linalg.cross(posed.points[:, :, None, :3], along), along], dim=3)
    pose = (lines.flatten(1, 2) @ screws.flatten(1, 2).mT).unflatten(1, along.shape[1:3])
    return torch.cat([shape, pose * sites.carried[:, None], along], dim=3).flatten(1, 2)
