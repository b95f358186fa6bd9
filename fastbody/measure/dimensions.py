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
MOST_STEPS = 160  # a trunk of more than 0.77 m is searched in longer steps
ARMPIT_PATCH = 0.03  # its radius, as a share of the height
SHOULDER_FRONT = 0.65  # of the height

# Slices, because a list of indices would have to be copied to the device.
_PELVIS = slice(Joint.PELVIS, Joint.PELVIS + 1)
_SHOULDERS = slice(Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER + 1)
_ARM_JOINTS = slice(Joint.LEFT_SHOULDER, Joint.RIGHT_WRIST + 1)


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
    crotch = find_crotch(one, skin)
    girths, levels = _girths(zero, skin, crotch[:, 1], _armpit_level(zero, skin, height))
    box = bounds(one.vertices)
    starts, ends, normals = _arc_planes(one, skin, box)
    regions = Surfaces.shared(one.vertices, *skin.arc_regions)
    arcs = measure_arcs(
        regions,
        skin.arc_neighbours,
        *(x.flatten(0, 1) for x in (starts, ends, normals)),
        segments=curves,
    )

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
        drawn["height"] = _plumb_line(high * _axis(1, high) + 0.4 * _axis(0, high), height)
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


def _around(meshes: Meshes, skin: Skin, joints: slice) -> Surfaces:
    return Surfaces.shared(meshes.vertices, *(skin.around[joint] for joint in list(Joint)[joints]))


def _leave(meshes: Meshes, skin: Skin, joints: slice, directions: torch.Tensor) -> torch.Tensor:
    """Where rays [B, joints, 3] first leave their own joint's skin, whatever overlaps it."""
    rays = meshes.joints[:, joints].flatten(0, 1), directions.flatten(0, 1)
    return first_hits(_around(meshes, skin, joints), *rays, leaving=True)[0].view(directions.shape)


def find_crotch(meshes: Meshes, skin: Skin) -> torch.Tensor:
    """Where [B, 3] a ray down from the pelvis, in line with the thighs' seam, leaves the skin."""
    back, front = meshes.vertices.index_select(1, skin.seam).unbind(1)
    origins = meshes.joints[:, Joint.PELVIS].clone()
    origins[:, 0] = (back[:, 0] + front[:, 0]) / 2
    near = _around(meshes, skin, _PELVIS)
    hits = first_hits(near, origins, -_axis(1, origins), leaving=True)[0]
    # Very heavy thighs cross and turn the seam inside out, so that the ray never leaves.
    share = ((origins - back) / (front - back))[:, 2:].clamp(0, 1)
    return hits.where(hits.isfinite(), back + (front - back) * share)


def _armpit_level(zero: Meshes, skin: Skin, height: torch.Tensor) -> torch.Tensor:
    """The height [B] of the lower armpit."""
    shoulders = zero.joints[:, _SHOULDERS]
    directions = 0.25 * _outward(shoulders) - _axis(1, shoulders)
    hits = _leave(zero, skin, _SHOULDERS, directions)
    wider = _leave(zero, skin, _SHOULDERS, 0.6 * _outward(shoulders) - _axis(1, shoulders))
    hits = hits.where(hits.isfinite(), wider)  # the first ray can stay inside a very wide trunk
    patches = _around(zero, skin, _SHOULDERS)
    radii = (ARMPIT_PATCH * height)[:, None].expand(-1, 2).flatten()
    return lowest_in_ball(patches, hits.flatten(0, 1), radii).view(-1, 2).amin(1)


def _girths(
    zero: Meshes, skin: Skin, crotch: torch.Tensor, armpit: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The pelvis, waist and chest [B, 3], and the heights at which they lie."""
    y = zero.joints[..., 1]
    hips = (y[:, Joint.LEFT_HIP] + y[:, Joint.RIGHT_HIP]) / 2
    hips = hips.fmax(crotch + STEP)  # lower down, a section would be the two thighs
    ends = torch.stack([hips, y[:, Joint.PELVIS], y[:, Joint.SPINE1], armpit], dim=1)
    ends = ends.nan_to_num(-1e3, posinf=-1e3).cummax(1).values

    # One ladder of planes climbs through all three bands, and starts anew at each band's end.
    step = ((ends[:, 3:] - ends[:, :1]) / (MOST_STEPS - 5)).clamp(min=STEP)
    marks = F.pad((ends.diff(dim=1) / step).ceil().cumsum(1), (1, 0))  # the rung at each end
    rungs = torch.arange(MOST_STEPS, dtype=y.dtype, device=y.device).repeat(len(y), 1)
    band = torch.searchsorted(marks, rungs, right=True) - 1
    levels = ends.gather(1, band) + step * (rungs - marks.gather(1, band))
    levels.masked_fill_(rungs > marks[:, 3:], torch.inf)

    up = _axis(1, ends[:, :3])
    planes = Planes(torch.zeros_like(up), up, levels)
    lengths = measure_sections(Surfaces.shared(zero.vertices, skin.trunk), planes).lengths
    outside = (rungs[:, None] < marks[:, :3, None]) | (rungs[:, None] > marks[:, 1:, None])
    scores = torch.stack([lengths, -lengths, lengths], dim=1)  # the waist is the shortest
    best = scores.masked_fill_(outside, -torch.inf).argmax(2)
    girths = lengths.gather(1, best)
    girths[:, 2].masked_fill_(~armpit.isfinite(), torch.nan)
    return girths, levels.gather(1, best)


def _arc_planes(
    one: Meshes, skin: Skin, box: tuple[torch.Tensor, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The start, end and normal [B, 3, 3] of the shoulder arc and of both arms."""
    low, high = box
    joints = one.joints[:, _ARM_JOINTS]
    directions = _outward(joints)
    directions[:, :2, 0] = 0
    directions[:, :2, 1] = high[:, None, 1] - joints[:, :2, 1]
    directions[:, :2, 2] = low[:, None, 2] - joints[:, :2, 2]
    landmarks = _leave(one, skin, _ARM_JOINTS, directions)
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
