"""Tape girths at survey sites."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import Joint
from fastbody.measure.dimensions import Meshes
from fastbody.scans.names import TAPES, Region
from fastbody.scans.parts import Parts
from fastbody_kernels.sections import Planes, measure_sections
from fastbody_kernels.surfaces import Surfaces

TRIES = 12  # planes in each band
NECK_SLOPE = 0.35  # a tape around the neck lies lower in front
# Each band, as shares of the way from one joint to the next, and 1 for most or -1 for least.
LIMB_BANDS = {
    "upper_arm": ("ARM", "SHOULDER", "ELBOW", 0.55, 0.55, 1),
    "forearm": ("ARM", "ELBOW", "WRIST", 0.1, 0.45, 1),
    "wrist": ("ARM", "ELBOW", "WRIST", 0.8, 1.02, -1),
    "calf": ("LEG", "KNEE", "ANKLE", 0.25, 0.55, 1),
}


class Band(NamedTuple):
    """Where to look for one girth on each of B bodies."""

    surfaces: Surfaces
    start: torch.Tensor  # [B, 3]
    end: torch.Tensor  # [B, 3]
    normal: torch.Tensor  # [B, 3], from the start toward the end
    sign: int


class Tapes(NamedTuple):
    """Girths, and their sections, which run by body and then as in TAPES."""

    lengths: torch.Tensor  # [B, len(TAPES)]
    surfaces: Surfaces
    planes: Planes


def measure_tapes(parts: Parts, rest: Meshes) -> Tapes:
    """Levels come from `rest`, the fitted model in a T-pose, so that no stance moves them."""
    found = _trunk_bands(parts, rest) | _limb_bands(parts)
    bands = [found[name] for name in TAPES]
    ranges = torch.stack([band.surfaces.ranges for band in bands], dim=1).flatten(0, 1)
    most = max(band.surfaces.most_faces for band in bands)
    surfaces = replace(parts.split.pieces, ranges=ranges, most_faces=most)
    starts, ends, normals = (
        torch.stack([getattr(band, field) for band in bands], dim=1).flatten(0, 1)
        for field in ("start", "end", "normal")
    )
    shares = torch.linspace(0, 1, TRIES, device=starts.device)
    offsets = ((ends - starts) * normals).sum(1, keepdim=True).clamp(min=0) * shares
    tapes = measure_sections(surfaces, Planes(starts, normals, offsets), tapes=True).tapes
    assert tapes is not None
    by_site = tapes.view(-1, len(bands), TRIES).unbind(1)
    best = torch.stack([(t * b.sign).argmax(1) for t, b in zip(by_site, bands, strict=True)], dim=1)
    lengths, chosen = (values.gather(1, best.view(-1, 1)) for values in (tapes, offsets))
    return Tapes(lengths.view_as(best), surfaces, Planes(starts, normals, chosen))


def _trunk_bands(parts: Parts, rest: Meshes) -> dict[str, Band]:
    figures = parts.figures
    joints, heights = figures.joints, figures.heights[:, None]
    _, up, forward = torch.eye(3, device=heights.device)[:, None].expand(3, len(figures), 3)
    trunk = parts.joined(Region.TRUNK, Region.TRUNK)

    neck, slanted = joints[:, Joint.NECK], F.normalize(up + NECK_SLOPE * forward, dim=1)
    armpits = rest.vertices[:, figures.template.landmarks[:2], 1].mean(1)
    top = armpits - rest.joints[:, Joint.SPINE3, 1] + joints[:, Joint.SPINE3, 1]
    top = up * (top[:, None] - 0.012 * heights)
    waist = joints[:, Joint.SPINE1]
    # A buttock's farthest point is flat, so its level is a mean over skin that is nearly as far.
    y, z = figures.model[..., 1], rest.vertices[..., 2]
    lowest = parts.cuts.landmarks[:, 2, 1:2] + 0.01 * heights
    seat = (y > lowest) & (y < joints[:, Joint.PELVIS, 1:2] + 0.02 * heights)
    hip = up * ((-z / 0.008).masked_fill(~seat, -1e3).softmax(1) * y).sum(1, keepdim=True)
    return {
        "neck": Band(
            parts.joined(Region.TRUNK, Region.HEAD),
            neck - 0.005 * heights * slanted,
            neck + 0.03 * heights * slanted,
            slanted,
            -1,
        ),
        "chest": Band(trunk, top - 0.04 * heights * up, top, up, 1),
        "waist": Band(trunk, waist, waist, up, 1),
        "hip": Band(parts.joined(Region.LEFT_LEG, Region.TRUNK), hip, hip, up, 1),
    }


def _limb_bands(parts: Parts) -> dict[str, Band]:
    joints, heights = parts.figures.joints, parts.figures.heights[:, None]
    bands = {}
    for side in ("LEFT", "RIGHT"):
        for site, (limb, upper, lower, first, last, sign) in LIMB_BANDS.items():
            region = Region[f"{side}_{limb}"]
            start, end = (joints[:, Joint[f"{side}_{name}"]] for name in (upper, lower))
            ends, normal = (start.lerp(end, first), start.lerp(end, last)), F.normalize(end - start)
            bands[f"{side.lower()}_{site}"] = Band(
                parts.joined(region, region), *ends, normal, sign
            )
        leg, hip = Region[f"{side}_LEG"], joints[:, Joint[f"{side}_HIP"]]
        down = F.normalize(joints[:, Joint[f"{side}_KNEE"]] - hip)
        crotch = parts.cuts.landmarks[:, 2]
        ends = crotch + 0.018 * heights * down, crotch + 0.04 * heights * down
        bands[f"{side.lower()}_thigh"] = Band(parts.joined(leg, leg), *ends, down, 1)
    return bands
