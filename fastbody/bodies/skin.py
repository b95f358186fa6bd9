"""A body model's triangles, and the regions in which each measure looks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody_kernels.arcs import face_neighbours
from fastbody_kernels.lighting import Fans, vertex_fans

# Skin is arm only where the arm holds most of its weight, so the trunk keeps its whole armpit.
ARM_SHARE = 0.6
# How far from a joint its landmarks can lie, as a share of the template's height.
REACH = {"PELVIS": 0.12, "SHOULDER": 0.1, "ELBOW": 0.05, "WRIST": 0.03}
FARTHEST = 1.25  # of any skin from the chest, in the same measure


@dataclass(frozen=True, eq=False)
class Skin:
    """Sets of faces, each int32 [F, 3]."""

    faces: torch.Tensor
    fans: Fans
    trunk: torch.Tensor  # from the thighs to the shoulders, without the arms
    around: dict[Joint, torch.Tensor]  # near the pelvis, and each shoulder, elbow and wrist
    seam: torch.Tensor  # int32 [2]: the ends of the edge at the top of the gap between the thighs
    arc_regions: tuple[torch.Tensor, ...]  # the upper back, the left arm and the right arm
    arc_neighbours: torch.Tensor  # of those three, one after another
    parts: torch.Tensor  # uint8 [V]: one more than the joint, up to a wrist, that moves it most
    reach: float  # metres from the chest beyond which no skin comes, in any pose

    @classmethod
    def build(
        cls,
        faces: np.ndarray,
        template: np.ndarray,
        joints: np.ndarray,
        weights: np.ndarray,
        parents: np.ndarray,
        device: torch.device,
    ) -> Self:
        """Regions come from the T-pose `template`, its `joints` and the skinning `weights` [V, J].

        No vertex number is assumed, so any topology serves.
        """
        shares, centres, height = (
            weights[faces].mean(1),
            template[faces].mean(1),
            np.ptp(template[:, 1]),
        )

        def weight_from(root: Joint) -> np.ndarray:
            """Each face's weight on a joint and all that hang from it."""
            limb = [int(root)]
            for joint in range(1, len(parents)):
                limb += [joint] * (parents[joint] in limb)
            return shares[:, limb].sum(1)

        def on_device(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        around = {
            joint: np.linalg.norm(centres - joints[joint], axis=1) < REACH[kind] * height
            for joint in Joint
            if (kind := joint.name.rpartition("_")[2]) in REACH
        }
        around[Joint.PELVIS] &= np.abs(centres[:, 0] - joints[Joint.PELVIS, 0]) < 0.03 * height
        shoulders = Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER
        arms = [weight_from(shoulder) > ARM_SHARE for shoulder in shoulders]
        level, core = centres[:, 1], ~(arms[0] | arms[1])
        thigh, neck = joints[Joint.LEFT_HIP, 1] - 0.08 * height, joints[Joint.NECK, 1]
        back = (
            core & (level > joints[Joint.SPINE3, 1]) | around[shoulders[0]] | around[shoulders[1]]
        )
        back &= (level < joints[Joint.HEAD, 1]) | (centres[:, 2] < joints[Joint.HEAD, 2])
        fingers = np.abs(centres[:, 0]) > joints[Joint.LEFT_WRIST, 0] + 0.03 * height
        regions = [
            back,
            *(arm & ~fingers | around[j] for arm, j in zip(arms, shoulders, strict=True)),
        ]
        owners = np.arange(len(parents))
        for finger in owners[BODY_JOINTS:].tolist():  # or jaw, or eye
            owners[finger] = owners[parents[finger]]
        moved = weights @ (owners[:, None] == np.arange(BODY_JOINTS))
        return cls(
            on_device(faces),
            Fans(*map(on_device, vertex_fans(faces, len(weights)))),
            on_device(faces[core & (level > thigh) & (level < neck)]),
            {joint: on_device(faces[near]) for joint, near in around.items()},
            on_device(_seam(faces[around[Joint.PELVIS]], template, joints[Joint.PELVIS])),
            tuple(on_device(faces[region]) for region in regions),
            on_device(np.concatenate([face_neighbours(faces[region]) for region in regions])),
            on_device((moved.argmax(1) + 1).astype(np.uint8)),
            float(FARTHEST * height),
        )


def _seam(faces: np.ndarray, template: np.ndarray, pelvis: np.ndarray) -> np.ndarray:
    """Of the edges that pass under the pelvis from back to front, the one that passes highest.

    SMPL's thighs nearly touch and its pelvis is a little off centre, so a ray from the joint itself
    can run down inside a thigh.
    """
    edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
    ends = template[edges] - pelvis
    passing = (ends[:, 0, 2] < 0) & (ends[:, 1, 2] >= 0)
    back, front = ends[passing, 0], ends[passing, 1]
    levels = back[:, 1] + (front - back)[:, 1] * back[:, 2] / (back - front)[:, 2]
    return edges[passing][np.argsort(levels)[-1:]].ravel()
