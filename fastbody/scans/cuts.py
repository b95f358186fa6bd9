"""Where a body is cut into parts: the regions of a DXA report, as five walls.

Above an armpit or the crotch a wall is a plane. Below, it follows the gap between two limbs, or
the narrowest place where they have fused.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import Joint
from fastbody.devices import floats
from fastbody.scans.figures import Figures, pair
from fastbody.scans.names import Region
from fastbody_kernels.crossings import find_crossings, thicknesses
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.walls import Walls, locate

STEP, LEVELS = 0.01, 240  # a wall is given at these heights
LANDMARK_REACH = 0.02  # metres from the model's armpit or crotch in which curvature counts
LANDMARK_TRUST = 1.0  # radians of curvature that count as much as the model
HIP_CREST = 0.13  # of the height: how far above the crotch a leg can reach
CHIN_SLOPE = 0.25  # the cut rises toward the nape, clear of the shoulders
SLANTS = -0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9  # metres of x that a wall may gain in a metre of z
SEAM_STEP, SEAM_STEPS = 0.003, 12  # metres, and how many, that a wall may leave the model's gap by
# A shift of 1 cm is worth this many tenths of a millimetre less flesh to cut through: near the
# landmark, and 30 cm or more below it, where a wall must not slip past a hand.
SEAM_STIFFNESS = 70.0, 300.0
_DEPTH = 0.8  # metres that a body can reach to the front or the back


class Cuts(NamedTuple):
    walls: Walls  # in the order of Region
    landmarks: torch.Tensor  # [B, 3, 3]: the left armpit, the right armpit and the crotch


def find_cuts(figures: Figures) -> Cuts:
    """Lines are worked out as x = offset + slant z, with the right arm's x mirrored."""
    device = figures.heights.device
    y = torch.arange(LEVELS, device=device) * STEP
    guesses = figures.model[:, figures.template.landmarks]
    landmarks = _saddles(figures, guesses[:, :3])
    signs = floats([1, -1, 1], device)
    above = y - landmarks[..., 1, None]

    offsets, slants = _model_gaps(figures, signs, above)
    lines = _lines(offsets, slants, signs[:, None])
    offsets, slants = _steady(offsets + _seams(figures, lines, above)), _steady(slants)

    # From where its seam ends, a wall runs straight to the shoulder joint, or up the middle.
    z = landmarks[..., 2, None]
    at_landmark = (-(above / STEP + 1).square()).softmax(2)
    x, slant = ((v * at_landmark).sum(2, keepdim=True) for v in (offsets + slants * z, slants))
    shoulders = pair(figures.joints, Joint.LEFT_SHOULDER)
    rise = F.pad(shoulders[..., 1] - landmarks[:, :2, 1], (0, 1)).clamp(min=0.05)[..., None]
    tops = torch.cat([(shoulders[..., 0] * signs[:2])[..., None], x[:, 2:]], dim=1)
    share = (above / rise).clamp(0, 1.5)
    slant = slant * (1 - share).clamp(min=0)
    on_plane = (1 + above / STEP).clamp(0, 1)
    offsets = offsets.lerp(x.lerp(tops, share) - slant * z, on_plane)
    slants = slants.lerp(slant, on_plane)

    arms = _lines(offsets[:, :2], slants[:, :2], signs[:2, None])
    # Each leg's wall leaves the crotch at 45 degrees, which takes it through the neck of the femur.
    crest = HIP_CREST * figures.heights[:, None]
    outward = above[:, 2].clamp(min=0) + 4 * (above[:, 2] - crest).clamp(min=0)
    middle = _lines(offsets[:, 2], slants[:, 2], signs[2])
    legs = torch.stack([middle, -middle], dim=1) - F.pad(outward[:, None, :, None], (2, 0))
    chin = guesses[:, 3, 1:2] - 0.005 + CHIN_SLOPE * guesses[:, 3, 2:] - y
    under_chin = torch.stack([0 * chin, torch.full_like(chin, -CHIN_SLOPE), chin], dim=2)
    return Cuts(Walls(torch.cat([arms, legs, under_chin[:, None]], dim=1), STEP), landmarks)


def _lines(offsets: torch.Tensor, slants: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    return torch.stack([signs.expand_as(offsets), -slants, -offsets], dim=-1)


def _saddles(figures: Figures, guesses: torch.Tensor) -> torch.Tensor:
    """Move guesses [B, 3, 3] toward the skin's strongest saddle nearby, if it has one."""
    skins = figures.skins
    vertices, bends = skins.rows(skins.vertices), skins.rows(skins.defects).clamp(max=0).neg()
    closeness = (1 - torch.cdist(guesses, vertices).square() / (2 * LANDMARK_REACH) ** 2).relu()
    weights = closeness.square() * bends[:, None]
    total = weights.sum(2, keepdim=True) + LANDMARK_TRUST
    return (weights @ vertices + LANDMARK_TRUST * guesses) / total


def _model_gaps(
    figures: Figures, signs: torch.Tensor, above: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The offsets and slants [B, 3, LEVELS] of lines that part the model's arms and its legs."""
    count, columns, device = len(figures), round(2 * _DEPTH / STEP), signs.device
    gridded = figures.model / STEP
    gridded[..., 2] += columns // 2
    limbs = Surfaces.shared(gridded, *figures.template.region_faces[: Region.HEAD])
    lines, depths = find_crossings(limbs, 0, (LEVELS, columns))
    x, z = depths[:, None] * STEP, (lines[:, 2:3] - columns // 2) * STEP
    slants = floats(SLANTS, device)
    values = torch.cat([x - slants * z, -x - slants * z], dim=1)
    rows = (lines[:, :1] * LEVELS + lines[:, 1:2]).long().expand_as(values)

    def ends(which: str, absent: float) -> torch.Tensor:
        """[B, region, LEVELS, plain or mirrored, slant]."""
        table = values.new_full((len(limbs) * LEVELS, values.shape[1]), absent)
        return table.scatter_reduce_(0, rows, values, which).view(count, -1, LEVELS, 2, len(SLANTS))

    low, high = ends("amin", torch.inf), ends("amax", -torch.inf)
    body = high[:, Region.LEFT_LEG :].amax(1)
    inner = torch.stack([body[:, :, 0], body[:, :, 1], high[:, Region.RIGHT_LEG, :, 0]], dim=1)
    outer = torch.stack([low[:, 0, :, 0], low[:, 1, :, 1], low[:, Region.LEFT_LEG, :, 0]], dim=1)
    # Real fingers and sagging arms may hang lower than the model's, and real soles too.
    inner = _held(inner).nan_to_num(neginf=0.0)
    gaps = (-_held(-outer) - inner).minimum(0.04 + above.neg().clamp(min=0)[..., None])
    gaps = gaps.where(outer < torch.inf, gaps.clamp(min=0.025))
    clearances = gaps.minimum(gaps.clamp(max=0.03) / (1 + slants**2).sqrt())
    choice = ((clearances - 0.015 * slants.abs()) / 0.002).softmax(3)
    # An arm that overlaps the trunk meets it in two creases, near the trunk's own outline.
    lines = inner + gaps / 2
    lines[:, :2] -= 0.35 * gaps[:, :2].clamp(max=0)
    return (choice * lines).sum(3), choice @ slants


def _held(ends: torch.Tensor) -> torch.Tensor:
    """Where `ends` [B, 3, LEVELS, slants] is -inf, its greatest value in the 10 levels above."""
    ahead = F.pad(ends, (0, 0, 0, 10), value=-torch.inf).unfold(2, 11, 1).amax(4)
    return ends.where(ends > -torch.inf, ahead)


def _steady(values: torch.Tensor) -> torch.Tensor:
    """Average neighbouring levels, so that a wall has no ledges."""
    padded = F.pad(values, (1, 1), mode="replicate")
    return (padded[..., :-2] + values + padded[..., 2:]) / 3


def _seams(figures: Figures, lines: torch.Tensor, above: torch.Tensor) -> torch.Tensor:
    """How far [B, 3, LEVELS] to shift lines [B, 3, LEVELS, 3] so that they cut the least flesh."""
    skins = figures.skins
    values, _ = locate(skins.vertices, skins.owners, Walls(lines, STEP))
    shifts = torch.arange(-SEAM_STEPS, SEAM_STEPS + 1, device=lines.device) * SEAM_STEP
    flesh = []
    for wall in values.unbind(1):
        warped = skins.vertices.clone()
        warped[:, 0] = wall / SEAM_STEP + SEAM_STEPS
        warped[:, 1] /= STEP
        flesh.append(thicknesses(skins.surfaces.at(warped), 2, (len(shifts), LEVELS)))
    near, far = SEAM_STIFFNESS
    stiffness = near + (far - near) * (above / -0.1 - 2).clamp(0, 1)
    # Mirroring the right arm turns its skin inside out.
    costs = torch.stack(flesh, dim=1).mT.abs() + stiffness[..., None] * shifts**2
    return (costs / -0.004).softmax(3) @ shifts
