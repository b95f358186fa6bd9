"""The descriptors from which body composition is learned. docs/scans.md defines them."""

from collections.abc import Callable

import torch

from fastbody.scans.names import LEVELS, PARTS, Region
from fastbody.scans.parts import Parts
from fastbody.scans.skins import CURVATURE_BLUR, PITCH
from fastbody_kernels.areas import areas_and_volumes
from fastbody_kernels.curvature import Balls
from fastbody_kernels.sections import trace_sections
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.voxels import count_voxels
from fastbody_kernels.walls import Walls

BALL_RADIUS = 0.03  # metres
VOXEL = 0.005  # metres

Voxelizer = Callable[[Surfaces, Walls, float], torch.Tensor]


def settings(radius: float = BALL_RADIUS) -> dict[str, float]:
    """What must agree for two sets of descriptors to mean the same."""
    return {
        "descriptor_version": 1,
        "curvature_radius_m": radius,
        "curvature_blur_m": CURVATURE_BLUR,
        "skin_pitch_m": PITCH,
        "voxel_m": VOXEL,
    }


def describe(
    parts: Parts, voxelizer: Voxelizer = count_voxels, radius: float = BALL_RADIUS
) -> torch.Tensor:
    """Return [B, len(FEATURES)]."""
    figures = parts.figures
    lengths, section_areas = parts.sections()
    areas, _ = areas_and_volumes(parts.split.pieces)
    volumes = voxelizer(figures.skins.surfaces, parts.cuts.walls, VOXEL).flatten() * VOXEL**3
    profiles = lengths, *_curvatures(parts, radius), section_areas
    table = torch.cat([*profiles, areas[:, None], volumes[:, None]], dim=1)
    table = table.unflatten(0, (-1, len(Region)))
    described = (table[:, Region[part.upper()]] for part in PARTS)
    return torch.cat([figures.heights[:, None], *described, table[:, Region.HEAD, -2:]], dim=1)


def _curvatures(parts: Parts, radius: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the variance [6 B, LEVELS] of ball curvature along the skin of each section."""
    skins, pieces = parts.figures.skins, parts.split.pieces
    segments, sources = trace_sections(pieces, parts.planes)
    starts, ends = segments.unbind(1)
    balls = Balls(skins.vertices, skins.defects, parts.split.groups, len(pieces), radius)
    values, lengths = balls.sums((starts + ends) / 2, sources[:, 0]), (ends - starts).norm(dim=1)
    terms = torch.stack([lengths, lengths * values, lengths * values.square()], dim=1)
    sums = add_up(terms, sources[:, 0] * LEVELS + sources[:, 1], len(pieces) * LEVELS)
    mean, square = (sums[:, 1:] / sums[:, :1].clamp(min=1e-9)).view(-1, LEVELS, 2).unbind(2)
    return mean, (square - mean.square()).clamp(min=0)
