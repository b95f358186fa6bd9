"""A body model's triangles, and the regions that its skinning weights mark out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from fastbody.bodies.skeleton import Joint
from fastbody_kernels.arcs import face_neighbours
from fastbody_kernels.lighting import Fans, vertex_fans

# Skin is arm only where the arm holds most of its weight, so the trunk keeps its whole armpit.
ARM_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Skin:
    """Faces are int32 [F, 3]. Pairs are (left, right)."""

    faces: torch.Tensor
    neighbours: torch.Tensor
    fans: Fans
    trunk: torch.Tensor  # from the knees to the neck, without the arms
    shoulders: tuple[torch.Tensor, torch.Tensor]  # the trunk and neck, with one upper arm
    arms: tuple[torch.Tensor, torch.Tensor]  # without the fingers

    @classmethod
    def build(
        cls, faces: np.ndarray, weights: np.ndarray, parents: np.ndarray, device: torch.device
    ) -> Self:
        """`weights` is [V, J]. No vertex number is assumed, so any topology serves."""
        shares = weights[faces].mean(1)

        def below(*roots: int) -> np.ndarray:
            """Each face's weight on these joints and all that hang from them."""
            limb = set(roots)
            for joint in range(1, len(parents)):
                if parents[joint] in limb:
                    limb.add(joint)
            return shares[:, sorted(limb)].sum(1)

        def on_device(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        def side(name: str) -> tuple[torch.Tensor, torch.Tensor]:
            shoulder, elbow, wrist = (Joint[f"{name}_{j}"] for j in ("SHOULDER", "ELBOW", "WRIST"))
            arm, fingers = below(shoulder) > ARM_SHARE, below(wrist) - shares[:, wrist] > 0.5
            upper_body = core & (below(Joint.SPINE1) > 0.5)
            upper_arm = arm & (below(elbow) < 0.5)
            return on_device(faces[upper_body | upper_arm]), on_device(faces[arm & ~fingers])

        core = (below(Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER) <= ARM_SHARE) & (
            below(Joint.HEAD, Joint.LEFT_KNEE, Joint.RIGHT_KNEE) < 0.9
        )
        shoulders, arms = zip(side("LEFT"), side("RIGHT"), strict=True)
        return cls(
            on_device(faces),
            on_device(face_neighbours(faces)),
            Fans(*map(on_device, vertex_fans(faces, len(weights)))),
            on_device(faces[core]),
            (shoulders[0], shoulders[1]),
            (arms[0], arms[1]),
        )
