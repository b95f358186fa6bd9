"""Bodies cut into their six parts, and sections of those parts."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import Joint
from fastbody.scans.cuts import Cuts, find_cuts
from fastbody.scans.figures import Figures, pair
from fastbody.scans.names import LEVELS, Region
from fastbody_kernels.extents import reach, widths
from fastbody_kernels.partition import Partition, partition
from fastbody_kernels.sections import Planes, trace_sections
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces

BOX_POINTS = 1024  # of each limb
BOX_TILTS = 0.1, 0.035  # radians between the directions that are tried, in two rounds
BOX_ROLLS = 6
BOX_TOLERANCE = 0.02  # boxes within this share of the least volume all have a say


@dataclass(frozen=True, eq=False)
class Parts:
    """Surfaces and planes run by body, then by Region."""

    figures: Figures
    cuts: Cuts
    split: Partition
    planes: Planes  # each part's 16 levels, starting at the end nearest the head

    @classmethod
    def cut(cls, figures: Figures) -> Self:
        cuts, skins = find_cuts(figures), figures.skins
        split = partition(skins.surfaces, skins.owners, cuts.walls)
        axes = F.pad(_limb_axes(figures, split.groups % len(Region)), (0, 0, 0, 2))
        axes[:, Region.TRUNK :, 1] = -1
        axes = axes.flatten(0, 1)
        start, end = reach(split.pieces, axes)
        centres = (torch.arange(LEVELS, device=axes.device) + 0.5) / LEVELS
        offsets = start[:, None] + (end - start)[:, None] * centres
        return cls(figures, cuts, split, Planes(torch.zeros_like(axes), axes, offsets))

    def joined(self, first: Region, last: Region) -> Surfaces:
        """One surface a body, of the regions from `first` to `last`."""
        pieces = self.split.pieces
        rows = pieces.ranges.view(-1, len(Region), 3)[:, first : last + 1]
        ranges = torch.cat([rows[:, 0, :2], rows[..., 2].sum(1, keepdim=True).int()], dim=1)
        return replace(pieces, ranges=ranges, most_faces=pieces.most_faces * rows.shape[1])

    def trace(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The skin of every section but the head's: segments [N, 2, 3], and their sections [N]."""
        pieces = self.split.pieces
        ranges = pieces.ranges.clone()
        ranges[Region.HEAD :: len(Region), 2].zero_()
        segments, sources = trace_sections(replace(pieces, ranges=ranges), self.planes)
        return segments, sources[:, 0] * LEVELS + sources[:, 1]

    def closures(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The length and the area [6 B, LEVELS] that each section gains by closing its cuts."""
        chords, centres = self._chords()
        fans = torch.linalg.cross(centres, chords) * self.planes.normals[:, None, None]
        return chords.norm(dim=3).sum(1), fans.sum((1, 3)) / 2

    def _chords(self) -> tuple[torch.Tensor, torch.Tensor]:
        """What each wall adds to each section, and a point on that line: [6 B, walls, LEVELS, 3].

        All its chords lie on one line and point one way, so their ends need not be paired.
        """
        _, normals, offsets = self.planes
        walls, lefts, rights = self.split.sides.T
        rims = torch.cat([self.split.rims, self.split.rims.flip(1)])
        walls, pieces = walls.repeat(2), torch.cat([lefts, rights])
        # Between fused thighs, the right leg is bounded by the left one's wall.
        right_leg = (pieces % len(Region) == Region.RIGHT_LEG) & (walls == Region.LEFT_LEG)
        above = rims @ normals[pieces, :, None] - offsets[pieces, None]
        rim, level = ((above[:, 0] > 0) != (above[:, 1] > 0)).nonzero().T
        first, second = above[rim, :, level, None].unbind(1)
        points = rims[rim, 0].lerp(rims[rim, 1], first / (first - second))
        signs = (first - second).sign()  # 1 where the section's skin begins, and a chord ends
        terms = torch.cat([points, signs * points, signs.abs(), signs], dim=1)
        groups = (pieces * Region.HEAD + walls + right_leg)[rim] * LEVELS + level
        sums = add_up(terms, groups, offsets.numel() * Region.HEAD).view(-1, Region.HEAD, LEVELS, 8)
        centres = sums[..., :3] / sums[..., 6:7].clamp(min=1)
        return sums[..., 3:6] - sums[..., 7:] * centres, centres


def _limb_axes(figures: Figures, regions: torch.Tensor) -> torch.Tensor:
    """The long side [B, 4, 3] of each limb's smallest box, pointing away from the trunk.

    Boxes of nearly the least volume are averaged; otherwise the axis would jump between them.
    """
    skins, joints = figures.skins, figures.joints
    picks = [skins.picks(BOX_POINTS, regions == limb) for limb in range(Region.TRUNK)]
    points = skins.vertices[torch.stack(picks, dim=1).flatten(0, 1)]
    roots = torch.cat([pair(joints, Joint.LEFT_SHOULDER), pair(joints, Joint.LEFT_HIP)], dim=1)
    tips = torch.cat([pair(joints, Joint.LEFT_WRIST), pair(joints, Joint.LEFT_ANKLE)], dim=1)
    axes = F.normalize(tips - roots, dim=2)
    steps = torch.arange(-2.0, 3.0, device=axes.device)
    rolls = torch.arange(BOX_ROLLS, device=axes.device) * (torch.pi / 2 / BOX_ROLLS)
    turns = torch.stack([rolls.cos(), rolls.sin(), -rolls.sin(), rolls.cos()], dim=1).view(-1, 2)
    for tilt in BOX_TILTS:
        tried = axes[:, :, None] + tilt * torch.cartesian_prod(steps, steps) @ _across(axes)
        tried = F.normalize(tried, dim=3)
        sides = torch.cat([tried[..., None, :], turns @ _across(tried)], dim=3)
        sizes = widths(points, sides.flatten(2, 3).flatten(0, 1)).view(sides.shape[:4])
        volumes = sizes[..., 0] * (sizes[..., 1::2] * sizes[..., 2::2]).amin(3)
        says = (volumes.clamp(min=1e-9).log() / -BOX_TOLERANCE).softmax(2)
        axes = F.normalize((says[..., None] * tried).sum(2), dim=2)
    return axes


def _across(axes: torch.Tensor) -> torch.Tensor:
    """Two unit vectors [..., 2, 3] square to axes that are nowhere near z."""
    first = F.normalize(torch.stack([axes[..., 1], -axes[..., 0], 0 * axes[..., 2]], -1), dim=-1)
    return torch.stack([first, torch.linalg.cross(axes, first)], dim=-2)
