"""Skins that stand upright, each with a posed model that says where its joints are."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F

from fastbody.bodies.skeleton import Joint
from fastbody.scans.skins import Skins
from fastbody.scans.template import Template
from fastbody_kernels.extents import reach


@dataclass(frozen=True, eq=False)
class Figures:
    """B bodies in metres, facing +z, with their lowest point at y = 0 and their pelvis above it."""

    template: Template
    skins: Skins
    model: torch.Tensor  # [B, V, 3]
    joints: torch.Tensor  # [B, J, 3]
    heights: torch.Tensor  # [B]
    turns: torch.Tensor  # [B, 3, 3]: what stood them up, with any scaling

    @classmethod
    def stand(
        cls,
        template: Template,
        skins: Skins,
        model: torch.Tensor,
        joints: torch.Tensor,
        known_heights: torch.Tensor | None = None,
    ) -> Self:
        """Stand skins and their models up. `known_heights` [B] scales those where it is not NaN.

        The vertical comes from the body, not from a floor or the file, so that neither matters.
        """
        turns = _axes(template.joints[None]).mT @ _axes(joints)
        floors, tops = reach(skins.surfaces, turns[:, 1])
        heights = tops - floors
        origins = (joints[:, Joint.PELVIS, None] @ turns.mT)[:, 0]
        origins[:, 1] = floors
        if known_heights is not None:
            scales = (known_heights / heights).nan_to_num(1.0)
            turns, origins = turns * scales[:, None, None], origins * scales[:, None]
            heights = heights * scales
        model, joints = (points @ turns.mT - origins[:, None] for points in (model, joints))
        return cls(template, skins.moved(turns, -origins), model, joints, heights, turns)

    def __len__(self) -> int:
        return len(self.heights)


def pair(joints: torch.Tensor, left: Joint) -> torch.Tensor:
    """A left joint and its right twin, [B, 2, 3]."""
    return joints[:, left : left + 2]


def _axes(joints: torch.Tensor) -> torch.Tensor:
    """Rows [B, 3, 3]: across the hips and shoulders, from the ankles to the neck, and forward."""
    up = F.normalize(joints[:, Joint.NECK] - pair(joints, Joint.LEFT_ANKLE).mean(1), dim=1)
    left, right = (pair(joints, Joint.LEFT_HIP) + pair(joints, Joint.LEFT_SHOULDER)).unbind(1)
    forward = F.normalize(torch.linalg.cross(left - right, up), dim=1)
    return torch.stack([torch.linalg.cross(up, forward), up, forward], dim=1)
