"""What `fastbody measure` reports: the eight dimensions of a standing scan, and tape girths."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F

from fastbody.bodies.batch import make_bodies
from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.measure.dimensions import Meshes, measure_meshes
from fastbody.measure.names import DIMENSIONS
from fastbody.scans.figures import Figures
from fastbody.scans.fitting import closest, gaps, rest_shape
from fastbody.scans.parts import Parts
from fastbody.scans.tapes import Tapes, measure_tapes
from fastbody.scans.template import COMPONENTS
from fastbody_kernels.areas import areas_and_volumes, vertex_normals
from fastbody_kernels.blend import tile
from fastbody_kernels.nearest import MOST_TARGETS
from fastbody_kernels.rays import first_hits
from fastbody_kernels.sums import add_up
from fastbody_kernels.surfaces import Surfaces

HIDDEN_CROTCH = 0.015  # metres of fused thigh or cloth from which the crotch is an estimate
MOST_RESIDUAL = 0.04  # metres between the model and skin that is still taken to be its own


class Measures(NamedTuple):
    values: torch.Tensor  # [B, len(MEASURES)]
    tapes: Tapes
    crotch_hidden: torch.Tensor  # bool [B]


def measure(parts: Parts, betas: torch.Tensor) -> Measures:
    """The dimensions are defined in two poses in which nobody is scanned.

    So the fitted model, whose shape is `betas` [B, K], is put into those poses and measured like a
    synthetic body, with whatever it misses of the scan's trunk added to its skin.
    """
    figures, template = parts.figures, parts.figures.template
    rest, joints = rest_shape(template, template.sites(None, COMPONENTS), betas)
    scales = figures.turns[:, :1].norm(dim=2, keepdim=True)
    vertices, joints = rest[..., :3] * scales, joints * scales
    bodies = make_bodies(betas[:, :0], 0, 1, device=betas.device)
    model, hands = bodies.model, joints[:, Joint.LEFT_WRIST : BODY_JOINTS]
    one = model.pose(bodies.sex, tile(torch.cat([vertices, joints, hands], dim=1)), bodies.pose)
    skin = vertices + _residuals(figures, model.skin.trunk)[..., None] * rest[..., 3:]
    dimensions = measure_meshes(Meshes(skin, joints), Meshes(*one), model.skin).values

    # One ray meets both the model and the skin. `find_crotch` follows a seam that no skin has.
    pelvis, down = figures.joints[:, Joint.PELVIS], torch.zeros_like(joints[:, 0])
    down[:, 1] = -1
    posed = Surfaces.shared(figures.model, model.skin.around[Joint.PELVIS])
    expected, _ = first_hits(posed, pelvis, down, leaving=True)
    seen, _ = first_hits(figures.skins.surfaces, pelvis, down, leaving=True)
    lower = (expected - seen)[:, 1].nan_to_num(torch.inf)
    # The skin has the last word where the two agree, and less of a say as they part.
    say = (2 - 2 * lower / HIDDEN_CROTCH).clamp(0, 1)
    dimensions[:, DIMENSIONS.index("inseam")] -= say * lower.clamp(-MOST_RESIDUAL, HIDDEN_CROTCH)
    dimensions[:, DIMENSIONS.index("height")] = figures.heights

    tapes = measure_tapes(parts, Meshes(vertices, joints))
    areas, volumes = areas_and_volumes(figures.skins.surfaces)
    values = torch.cat([dimensions, tapes.lengths, volumes[:, None], areas[:, None]], dim=1)
    return Measures(values, tapes, lower > HIDDEN_CROTCH)


@functools.cache
def _renumbered(faces: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The vertices that faces use, and the faces on those alone. Finding them waits for a GPU."""
    used, corners = faces.unique(return_inverse=True)
    return used, corners


def _residuals(figures: Figures, faces: torch.Tensor) -> torch.Tensor:
    """How far [B, V] the skin lies outside the model's `faces`; hidden skin follows the rest."""
    skins, model = figures.skins, figures.model
    normals = F.normalize(vertex_normals(Surfaces.shared(model, faces)), dim=1).view_as(model)
    used, corners = _renumbered(faces)
    points = torch.cat([model, normals], dim=2)[:, used]
    seen, _ = closest(points, skins.oriented_points(skins.picks(MOST_TARGETS)))
    outward, apart = gaps(points, seen), (seen - points)[..., :3].norm(dim=2)
    own = ((seen * points)[..., 3:].sum(2) > 0.7) & (apart < (outward.abs() + 0.015))
    own &= outward.abs() < MOST_RESIDUAL
    sums = torch.stack([outward * own, own], dim=2).transpose(0, 1)
    for _ in range(2):
        sums = add_up(sums[corners].mean(1).repeat_interleave(3, 0), corners.flatten(), len(used))
    residuals = torch.zeros_like(model[..., 0])
    residuals[:, used] = (sums[..., 0] / (sums[..., 1] + 0.5)).T
    return residuals
