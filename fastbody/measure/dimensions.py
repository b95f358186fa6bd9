"""The eight body dimensions. docs/dimensions.md defines them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F

from fastbody.bodies.batch import Bodies, batch_size
from fastbody.bodies.skeleton import Joint
from fastbody.bodies.skin import Skin
from fastbody.devices import map_slices
from fastbody.measure.names import DIMENSIONS
from fastbody_kernels.arcs import measure_arcs
from fastbody_kernels.extents import bounds, lowest_in_ball
from fastbody_kernels.rays import first_hits
from fastbody_kernels.sections import Planes, measure_sections, section_segments
from fastbody_kernels.surfaces import Surfaces

STEP = 0.005  # metres between the sections of a band
MOST_STEPS = 128  # a band of more than 0.63 m is searched in longer steps
ARMPIT_PATCH = 0.03  # its radius, as a share of the height
SHOULDER_FRONT = 0.65  # of the height


class Meshes(NamedTuple):
    vertices: torch.Tensor  # [B, V, 3]
    joints: torch.Tensor  # [B, J, 3]


class Measured(NamedTuple):
    values: torch.Tensor  # [B, 8], in the order of DIMENSIONS
    curves: dict[str, torch.Tensor]  # segments [B, N, 2, 3], padded with NaN; empty unless asked


def measure_bodies(bodies: Bodies) -> torch.Tensor:
    """Return the eight dimensions [B, 8] in metres, in the order of `DIMENSIONS`.

    They belong to the subject: whatever pose the bodies are in, they are measured in poses 0 and 1.
    """
    values = bodies.betas.new_empty((len(bodies), len(DIMENSIONS)))

    def measure(rows: slice) -> None:
        values[rows] = measure_meshes(*standard_meshes(bodies[rows]), bodies.model.skin).values

    map_slices(measure, len(bodies), batch_size(bodies.device), bodies.device)
    return values


def standard_meshes(bodies: Bodies) -> tuple[Meshes, Meshes]:
    """The bodies in pose 0 and in pose 1."""
    model = bodies.model
    shapes = model.shape(bodies.sex, bodies.betas)
    zero, one = (Meshes(*model.pose(bodies.sex, shapes, bodies.in_pose(n).pose)) for n in (0, 1))
    return zero, one


def measure_meshes(zero: Meshes, one: Meshes, skin: Skin, curves: bool = False) -> Measured:
    """Measure subjects from their meshes in both poses. A dimension that has no curve is NaN."""
    low, high = bounds(zero.vertices)
    height = high[:, 1] - low[:, 1]
    girths, levels = _girths(zero, skin, height)
    box = bounds(one.vertices)
    starts, ends, normals = _arc_planes(one, skin, box)
    whole = Surfaces.shared(one.vertices, skin.faces).repeat(3)
    arcs = measure_arcs(
        whole, skin.neighbours, *(x.flatten(0, 1) for x in (starts, ends, normals)), segments=curves
    )
    crotch = _leave(one, [skin.trunk], one.joints[:, :1], -_axis(1, one.joints[:, :1]))[:, 0]

    girth_names = "pelvis_circumference", "waist_circumference", "chest_circumference"
    arc_names = "shoulder_width", "left_arm_length", "right_arm_length"
    values = {"height": height, "inseam": crotch[:, 1] - box[0][:, 1]}
    values |= zip(girth_names, girths.unbind(1), strict=True)
    values |= zip(arc_names, arcs.lengths.view(-1, 3).unbind(1), strict=True)
    drawn: dict[str, torch.Tensor] = {}
    if arcs.segments is not None:
        up = _axis(1, levels.view(-1, 1).expand(-1, 3))
        trunks = Surfaces.shared(zero.vertices, skin.trunk).repeat(3)
        rings = section_segments(trunks, up * levels.view(-1, 1), up)
        drawn |= zip(girth_names, rings.unflatten(0, (-1, 3)).unbind(1), strict=True)
        drawn |= zip(arc_names, arcs.segments.unflatten(0, (-1, 3)).unbind(1), strict=True)
        drawn["height"] = _plumb_line(high * _axis(1, high), height)
        drawn["inseam"] = _plumb_line(crotch, values["inseam"])
    return Measured(torch.stack([values[name] for name in DIMENSIONS], dim=1), drawn)


def _axis(axis: int, like: torch.Tensor) -> torch.Tensor:
    """Unit vectors along an axis, shaped like `like`."""
    return torch.eye(3, device=like.device)[axis].expand_as(like)


def _outward(pairs: torch.Tensor) -> torch.Tensor:
    """+x for the left and -x for the right of `pairs` [B, 2 n, 3]."""
    signs = 1 - 2 * (torch.arange(pairs.shape[1], device=pairs.device) % 2)
    return _axis(0, pairs) * signs[:, None]


def _plumb_line(top: torch.Tensor, length: torch.Tensor) -> torch.Tensor:
    return torch.stack([top, top - _axis(1, top) * length[:, None]], dim=1)[:, None]


def _leave(
    meshes: Meshes, parts: list[torch.Tensor], origins: torch.Tensor, directions: torch.Tensor
) -> torch.Tensor:
    """Where rays [B, parts, 3] first leave the skin of their own part."""
    surfaces = Surfaces.shared(meshes.vertices, *parts)
    hits, _ = first_hits(surfaces, origins.flatten(0, 1), directions.flatten(0, 1), leaving=True)
    return hits.view(origins.shape)


def _armpit_level(zero: Meshes, skin: Skin, height: torch.Tensor) -> torch.Tensor:
    """The height [B] of the lower armpit."""
    shoulders = zero.joints[:, Joint.LEFT_SHOULDER : Joint.RIGHT_SHOULDER + 1]
    directions = 0.25 * _outward(shoulders) - _axis(1, shoulders)
    hits = _leave(zero, [*skin.shoulders], shoulders, directions)
    patches = Surfaces.shared(zero.vertices, *skin.shoulders)
    radii = (ARMPIT_PATCH * height)[:, None].expand(-1, 2).flatten()
    return lowest_in_ball(patches, hits.flatten(0, 1), radii).view(-1, 2).amin(1)


def _girths(zero: Meshes, skin: Skin, height: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The pelvis, waist and chest [B, 3], and the heights at which they lie."""
    y = zero.joints[..., 1]
    hips = (y[:, Joint.LEFT_HIP] + y[:, Joint.RIGHT_HIP]) / 2
    armpit = _armpit_level(zero, skin, height)
    ends = torch.stack([hips, y[:, Joint.PELVIS], y[:, Joint.SPINE1], armpit], dim=1)
    bottom, top = ends[:, :-1, None], ends[:, 1:, None]
    step = ((top - bottom) / (MOST_STEPS - 2)).clamp(min=STEP)
    ladder = bottom + step * torch.arange(MOST_STEPS, device=y.device)
    levels = torch.where(ladder - step < top, ladder.minimum(top), torch.inf)

    trunks = Surfaces.shared(zero.vertices, skin.trunk).repeat(3)
    up = _axis(1, y.new_empty((len(trunks), 3)))
    planes = Planes(torch.zeros_like(up), up, levels.flatten(0, 1))
    lengths = measure_sections(trunks, planes).lengths.view(levels.shape)
    scores = lengths.clone()
    scores[:, 1].neg_()  # the waist is the shortest; the others are the longest
    best = scores.masked_fill(lengths == 0, -torch.inf).argmax(2, keepdim=True)
    girths = lengths.gather(2, best)[..., 0]
    return girths.masked_fill(girths == 0, torch.nan), levels.gather(2, best)[..., 0]


def _arc_planes(
    one: Meshes, skin: Skin, box: tuple[torch.Tensor, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The start, end and normal [B, 3, 3] of the shoulder arc and of both arms."""
    low, high = box
    joints = one.joints[:, Joint.LEFT_SHOULDER : Joint.RIGHT_WRIST + 1]
    directions = _outward(joints)
    directions[:, :2, 0] = 0
    directions[:, :2, 1] = high[:, None, 1] - joints[:, :2, 1]
    directions[:, :2, 2] = low[:, None, 2] - joints[:, :2, 2]
    landmarks = _leave(one, [*skin.shoulders, *skin.arms, *skin.arms], joints, directions)
    shoulders, elbows, wrists = landmarks.split(2, dim=1)

    left, right = shoulders.unbind(1)
    level = torch.lerp(low[:, 1], high[:, 1], SHOULDER_FRONT)
    front = torch.stack([(left[:, 0] + right[:, 0]) / 2, level, high[:, 2]], dim=1)
    # Three points lie counter-clockwise about the normal of their own triangle. So the first arc
    # avoids the front, and the other two pass the elbows.
    across = torch.linalg.cross(right - left, front - left)
    along = torch.linalg.cross(elbows - shoulders, wrists - shoulders)
    starts = torch.cat([left[:, None], shoulders], dim=1)
    ends = torch.cat([right[:, None], wrists], dim=1)
    return starts, ends, F.normalize(torch.cat([across[:, None], along], dim=1), dim=2)
