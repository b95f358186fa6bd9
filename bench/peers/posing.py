"""Posing with smplx."""

from collections.abc import Mapping

import numpy as np
import torch
from smplx.lbs import lbs


class SmplxPoser:
    """One sex's SMPL-layout arrays, in the form that `smplx.lbs` takes."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        keys = "v_template", "shapedirs", "posedirs", "J_regressor", "weights"
        template, shapes, poses, regressor, weights = (
            torch.tensor(arrays[key], dtype=torch.float32) for key in keys
        )
        parents = torch.tensor(arrays["kintree_table"][0].astype(np.int64))
        poses = poses.flatten(0, 1).T.contiguous()
        self._model = template, shapes, poses, regressor, parents, weights

    def __call__(self, betas: torch.Tensor, pose: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        with torch.inference_mode():
            vertices, joints = lbs(betas, pose.flatten(1).contiguous(), *self._model)
        return vertices.numpy(), joints.numpy()
