"""Measures model bodies in the T-pose, where surveyors put their tapes and calipers."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch

from fastbody.bodies.model import BodyModel
from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.devices import floats, upload
from fastbody.errors import FastbodyError
from fastbody.measure.dimensions import Meshes, find_crotch
from fastbody.measure.sites import DENSITY, NAMES
from fastbody_kernels.calipers import measure_calipers
from fastbody_kernels.enclosed import enclosed_volumes
from fastbody_kernels.extents import bounds
from fastbody_kernels.surfaces import Surfaces


class Mark(IntEnum):
    """Landmarks, numbered after the joints. Only their level counts; of the fingertip, its x."""

    FLOOR = BODY_JOINTS
    FINGERTIP = BODY_JOINTS  # the box's lowest corner gives both
    CROWN = BODY_JOINTS + 1
    CROTCH = BODY_JOINTS + 2
    BUST = BODY_JOINTS + 3  # the chest's foremost vertex, which sinks as a body grows heavy


Point = Joint | Mark
X, Y, Z = range(3)
UP, LEFT, ALONG_NECK = (0.0, 1.0, 0.0), (1.0, 0.0, 0.0), (0.0, 0.94, 0.3412)
BUST_LEVELS = (0.45, 0.475)  # on the template, from the crotch to the crown
# How far a site may lie from its skin on the template, as a share of the height.
BANDS = {"trunk": 0.07, "ribs": 0.07, "leg": 0.035, "arm": 0.03, "head": 0.025}


class Ring(NamedTuple):
    """A tape at some share of the way from one point to another; of several, the shortest."""

    part: str
    start: Point
    end: Point
    shares: tuple[float, ...]
    normal: tuple[float, float, float] = UP
    male_shift: float = 0.0  # added to the shares


def _trunk(*shares: float, male_shift: float = 0.0) -> Ring:
    return Ring("trunk", Mark.CROTCH, Mark.CROWN, shares, UP, male_shift)


# The trunk's levels are ANSUR II's mean heights of the navel, the hip bone and the tenth rib.
RINGS = {
    "hip": _trunk(0.06),
    "waist_navel": _trunk(0.234, male_shift=-0.003),
    "chest": Ring("ribs", Mark.BUST, Mark.BUST, (0.0,)),
    "waist": _trunk(0.253, male_shift=-0.016),
    "waist_midpoint": _trunk(0.289, male_shift=-0.019),
    "waist_narrowest": _trunk(0.23, 0.27, 0.31, 0.35),
    "thigh": Ring("leg", Mark.FLOOR, Mark.CROTCH, (0.965,)),
    "lower_thigh": Ring("leg", Joint.RIGHT_KNEE, Mark.CROTCH, (0.08,)),
    "calf": Ring("leg", Mark.FLOOR, Joint.RIGHT_KNEE, (0.71,)),
    "ankle": Ring("leg", Mark.FLOOR, Joint.RIGHT_KNEE, (0.23, 0.28)),
    "arm_circumference": Ring("arm", Joint.RIGHT_ELBOW, Joint.RIGHT_SHOULDER, (0.45,), LEFT),
    "wrist": Ring("arm", Joint.RIGHT_WRIST, Joint.RIGHT_ELBOW, (0.0, 0.05), LEFT),
    "neck": Ring("head", Joint.NECK, Mark.CROWN, (0.0, 0.08), ALONG_NECK),
    "head_circumference": Ring("head", Mark.CROTCH, Mark.CROWN, (0.915,)),
}
BREADTHS = {"hip_breadth": "hip", "waist_breadth": "waist_navel"}
DEPTHS = {"hip_depth": "hip", "waist_depth": "waist_navel", "chest_depth": "chest"}
BONES = {
    "shoulder_height": (Mark.FLOOR, Joint.RIGHT_SHOULDER, Y),
    "shoulder_breadth": (Joint.RIGHT_SHOULDER, Joint.LEFT_SHOULDER, X),
    "knee_height": (Mark.FLOOR, Joint.RIGHT_KNEE, Y),
    "arm_length": (Joint.RIGHT_WRIST, Joint.RIGHT_SHOULDER, X),
    "upper_arm_length": (Joint.RIGHT_ELBOW, Joint.RIGHT_SHOULDER, X),
    "forearm_length": (Joint.RIGHT_WRIST, Joint.RIGHT_ELBOW, X),
    "hand_length": (Mark.FINGERTIP, Joint.RIGHT_WRIST, X),
    "upper_leg_length": (Joint.RIGHT_KNEE, Mark.CROTCH, Y),
}
# Surveyors press calipers into flesh and feel for bones, and a model has neither. What it gives for
# these must be scaled.
STAND_INS = (*BREADTHS, *DEPTHS, *BONES)


def _find_busts(vertices: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    crotch, crown = points[:, Mark.CROTCH, Y, None], points[:, Mark.CROWN, Y, None]
    level = (vertices[..., Y] - crotch) / (crown - crotch)
    aside = (vertices[..., X] - points[:, Joint.PELVIS, X, None]) / (crown - crotch)
    near = (level > BUST_LEVELS[0]) & (level < BUST_LEVELS[1]) & (aside > 0.08) & (aside < 0.16)
    return vertices[..., Z].masked_fill(~near, -torch.inf).argmax(1)


class Surveyor:
    """Finds each site's skin on a model, of any topology, and then measures its bodies."""

    def __init__(self, model: BodyModel) -> None:
        self._model, device = model, model.device
        self._planes = [(name, r, share) for name, r in RINGS.items() for share in r.shares]
        rings = [ring for _, ring, _ in self._planes]
        shares = [[share + sex * r.male_shift for _, r, share in self._planes] for sex in (0, 1)]
        self._shares = floats(shares, device)
        self._ends = upload(np.array([(ring.start, ring.end) for ring in rings]).T.ravel(), device)
        self._normals = floats([ring.normal for ring in rings], device)

        sex = torch.arange(2, dtype=torch.int32, device=device)
        self._busts = torch.zeros_like(sex, dtype=torch.int64)
        self._busts = _find_busts(*self._landmarks(sex, model.templates))
        vertices, points = self._landmarks(sex, model.templates)
        levels = self._levels(sex, points).cpu().numpy()
        bands, foot = self._skin(vertices.cpu().numpy(), points.cpu().numpy(), levels)
        self._bands, self._foot = [upload(band, device) for band in bands], upload(foot, device)

    def __call__(self, sex: torch.Tensor, betas: torch.Tensor) -> torch.Tensor:
        """Return [B, sites] in metres and kilograms, with raw `STAND_INS`; NaN where missed."""
        vertices, points = self._landmarks(sex, self._model.shape(sex, betas))
        normals = self._normals.expand(len(sex), -1, -1)
        origins = normals * self._levels(sex, points)[..., None]
        bands = Surfaces.shared(vertices, *self._bands)
        cuts = measure_calipers(bands, origins.flatten(0, 1), normals.flatten(0, 1))
        tapes, depths, breadths = (values.view(len(sex), -1) for values in cuts)
        names = [name for name, *_ in self._planes]
        values = {
            name: tapes.narrow(1, names.index(name), names.count(name)).amin(1) for name in RINGS
        }
        values |= {name: breadths[:, names.index(ring)] for name, ring in BREADTHS.items()}
        values |= {name: depths[:, names.index(ring)] for name, ring in DEPTHS.items()}

        lengths = BONES | {
            "height": (Mark.FLOOR, Mark.CROWN, Y),
            "span": (Mark.FINGERTIP, Mark.CROWN, X),
            "crotch_height": (Mark.FLOOR, Mark.CROTCH, Y),
        }
        for name, (start, end, axis) in lengths.items():
            values[name] = points[:, end, axis] - points[:, start, axis]
        heel, toe = bounds(vertices.index_select(1, self._foot))
        values["foot_length"] = toe[:, Z] - heel[:, Z]
        whole = Surfaces.shared(vertices, self._model.skin.faces)
        values["weight"] = DENSITY * enclosed_volumes(whole, points[:, Joint.NECK])
        table = torch.stack([values[name] for name in NAMES], dim=1)
        return table.masked_fill(table <= 0, torch.nan)

    def _landmarks(
        self, sex: torch.Tensor, shapes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The vertices [B, V, 3] of shapes, and their joints and marks [B, points, 3]."""
        count, everything = self._model.vertex_count, shapes.view(len(shapes), -1, 3)
        vertices = everything[:, :count].contiguous()
        joints = everything[:, count : count + BODY_JOINTS]
        crotch = find_crotch(Meshes(vertices, joints), self._model.skin)
        bust = vertices.gather(1, self._busts.index_select(0, sex)[:, None, None].expand(-1, 1, 3))
        marks = torch.stack([*bounds(vertices), crotch], dim=1)
        return vertices, torch.cat([joints, marks, bust], dim=1)

    def _levels(self, sex: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """The planes' offsets [B, planes] along their normals."""
        start, end = points.index_select(1, self._ends).chunk(2, dim=1)
        shares, normals = self._shares.index_select(0, sex), self._normals
        # A slanted ring climbs straight up from its start, so that only its end's level counts.
        x, y, z = (start * normals).unbind(2)
        across, rise, _ = ((end - start) * normals).unbind(2)
        return x + y + z + (across + rise) * shares

    def _skin(
        self, vertices: np.ndarray, points: np.ndarray, levels: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The faces near each plane, and the right foot's vertices, from both sexes' templates."""
        skin = self._model.skin
        faces, trunk = skin.faces.cpu().numpy(), skin.trunk.cpu().numpy()
        template, marks = vertices.mean(0), points.mean(0)
        height = marks[Mark.CROWN, Y] - marks[Mark.FLOOR, Y]
        centres = template[faces].mean(1) - marks[Joint.PELVIS] * LEFT
        right = centres[:, X] < 0
        ribs = marks[Joint.LEFT_SHOULDER, X] - marks[Joint.PELVIS, X] + 0.012 * height
        parts = {
            "trunk": trunk,
            # Heavy arms hang down to the chest's level, but a tape passes under them.
            "ribs": trunk[np.abs(template[trunk, X] - marks[Joint.PELVIS, X]).max(1) < ribs],
            "leg": faces[right & (centres[:, Y] < marks[Joint.RIGHT_HIP, Y])],
            "arm": faces[right & (centres[:, Y] > marks[Joint.SPINE2, Y])],
            "head": faces[np.abs(centres[:, X]) < 0.065 * height],
        }
        bands = []
        for (name, ring, _), level in zip(self._planes, levels.mean(0), strict=True):
            along = (template * ring.normal).sum(1)[parts[ring.part]]
            band = BANDS[ring.part] * height
            near = (along.max(1) > level - band) & (along.min(1) < level + band)
            if not near.any():
                raise FastbodyError(
                    f"body model {self._model.name} has no skin where {name} is measured, so it "
                    "cannot be fitted to people; --population uniform needs no fit"
                )
            bands.append(parts[ring.part][near])
        low = right & (centres[:, Y] < marks[Mark.FLOOR, Y] + 0.03 * height)
        return bands, np.unique(faces[low]).astype(np.int64)
