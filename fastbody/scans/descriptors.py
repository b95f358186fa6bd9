"""The descriptors from which body composition is learned. docs/scans.md defines them."""

from collections.abc import Callable

import torch

from fastbody.scans.names import LEVELS, PARTS, Region
from fastbody.scans.parts import Parts
from fastbody.scans.skins import CURVATURE_BLUR, PITCH
from fastbody_kernels.areas import areas_and_volumes
from fastbody_kernels.curvature import Balls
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
    areas, _ = areas_and_volumes(parts.split.pieces)
    volumes = voxelizer(figures.skins.surfaces, parts.cuts.walls, VOXEL).flatten() * VOXEL**3
    table = torch.cat([*_profiles(parts, radius), areas[:, None], volumes[:, None]], dim=1)
    table = table.unflatten(0, (-1, len(Region)))
    described = (table[:, Region[part.upper()]] for part in PARTS)
    return torch.cat([figures.heights[:, None], *described, table[:, Region.HEAD, -2:]], dim=1)


def _profiles(parts: Parts, radius: float) -> tuple[torch.Tensor, ...]:
    """Each section's length, its skin's mean and variance of curvature, and its area: [6 B, 16]."""
    skins, count = parts.figures.skins, len(parts.split.pieces)
    segments, sections = parts.trace()
    (starts, ends), pieces = segments.unbind(1), sections // LEVELS
    steps, middles = ends - starts, (starts + ends) / 2
    balls = Balls(skins.vertices, skins.defects, parts.split.groups, count, radius)
    values, lengths = balls.sums(middles, pieces), torch.linalg.vecdot(steps, steps).sqrt()
    normals = parts.planes.normals.index_select(0, pieces)
    fans = torch.linalg.vecdot(torch.linalg.cross(middles, steps), normals) / 2
    terms = torch.stack([lengths, lengths * values, lengths * values.square(), fans], dim=1)
    length, first, second, area = add_up(terms, sections, count * LEVELS).T.view(4, count, LEVELS)
    mean, square = first / length.clamp(min=1e-9), second / length.clamp(min=1e-9)
    chords, caps = parts.closures()
    return length + chords, mean, (square - mean.square()).clamp(min=0), area + caps
