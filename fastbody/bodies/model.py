"""A linear body model in SMPL's layout, arranged for the kernels."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Self

import numpy as np
import torch

from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.skin import Skin
from fastbody.devices import Device, resolve_device
from fastbody.errors import FastbodyError
from fastbody_kernels.blend import blend, tile
from fastbody_kernels.skinning import articulate, skin

Arrays = Mapping[str, np.ndarray]
KEYS = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table")


@dataclass(frozen=True, eq=False)
class BodyModel:
    """A female and a male model of one topology, on one device.

    A shape holds a body's vertices and then its joints, in the T-pose, as `blend` tiles them.
    """

    name: str
    hash: str
    skin: Skin
    parents: torch.Tensor  # int32 [J]
    templates: torch.Tensor  # [sex, tiles, 48]
    shape_directions: torch.Tensor  # [sex, tiles, betas, 48]
    pose_directions: torch.Tensor | None  # [sex, tiles, 9 (J - 1), 48]
    influences: torch.Tensor  # int32 [sex, V, K]: the joints that move each vertex
    weights: torch.Tensor  # [sex, V, K]

    @classmethod
    def from_arrays(cls, name: str, female: Arrays, male: Arrays, device: Device = "auto") -> Self:
        """Build a model from each sex's SMPL-layout arrays; see `KEYS`."""
        target = resolve_device(device)
        _check(name, [female, male])
        digest = hashlib.sha256()

        def both(key: str) -> torch.Tensor:
            array = torch.stack(
                [torch.tensor(sex[key], dtype=torch.float32) for sex in (female, male)]
            )
            digest.update(array.numpy().data)
            return array

        regressor, weights = both("J_regressor"), both("weights")
        faces, parents = female["f"].astype(np.int32), female["kintree_table"][0].astype(np.int32)
        digest.update(faces.tobytes() + parents[1:].tobytes())

        def with_joints(vertices: torch.Tensor, joints_follow: bool = True) -> torch.Tensor:
            """[sex, V, 3, K] to [sex, tiles, K, 48]."""
            # A sparse product in double precision gives the same bytes on any number of threads.
            mix = (regressor * joints_follow).double()
            pairs = zip(mix, vertices.flatten(2).double(), strict=True)
            joints = (
                torch.stack([m.to_sparse() @ v for m, v in pairs]).float().unflatten(2, (3, -1))
            )
            points = torch.cat([vertices, joints], dim=1).permute(0, 3, 1, 2)
            return tile(points).transpose(1, 2).contiguous().to(target)

        templates = with_joints(both("v_template")[..., None])[:, :, 0].contiguous()
        shape_directions = with_joints(both("shapedirs"))
        corrected = female["posedirs"].any() or male["posedirs"].any()
        pose_directions = with_joints(both("posedirs"), joints_follow=False) if corrected else None
        most = int((weights != 0).sum(2).max())
        influences = weights.abs().argsort(dim=2, descending=True, stable=True)[..., :most]
        rest, count = templates.cpu().mean(0).view(-1, 3).numpy(), weights.shape[1]
        model = cls(
            name,
            digest.hexdigest(),
            Skin.build(faces, rest[:count], rest[count:], weights.mean(0).numpy(), parents, target),
            torch.from_numpy(parents).to(target),
            templates,
            shape_directions,
            pose_directions,
            influences.int().contiguous().to(target),
            weights.gather(2, influences).to(target),
        )
        if target.type == "cuda":
            torch.cuda.synchronize(target)  # any stream may read the model from here on
        return model

    @property
    def device(self) -> torch.device:
        return self.templates.device

    @property
    def beta_count(self) -> int:
        return self.shape_directions.shape[2]

    @property
    def vertex_count(self) -> int:
        return self.weights.shape[1]

    def shape(self, sex: torch.Tensor, betas: torch.Tensor) -> torch.Tensor:
        """Return the shapes of bodies with `sex` int32 [B] and `betas` [B, k]."""
        return blend(self.templates.index_select(0, sex), self.shape_directions, sex, betas)

    def pose(
        self, sex: torch.Tensor, shapes: torch.Tensor, pose: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return vertices [B, V, 3] and joints [B, J, 3] under axis-angle `pose` [B, J, 3]."""
        layout = len(shapes), shapes.shape[1] * shapes.shape[2] // 3, 3
        rest_joints = shapes.view(layout).narrow(1, self.vertex_count, len(self.parents))
        skeletons = articulate(rest_joints, pose, self.parents)
        if self.pose_directions is not None:
            bends = skeletons.rotations[:, 1:] - torch.eye(3, device=self.device)
            shapes = blend(shapes, self.pose_directions, sex, bends.flatten(1))
        rest = shapes.view(layout)
        return skin(
            rest, skeletons.transforms, sex, self.influences, self.weights
        ), skeletons.joints


def _check(name: str, sexes: Sequence[Arrays]) -> None:
    """The kernels trust their indices, so every one is checked here."""

    def demand(condition: object, problem: str) -> None:
        if not condition:
            raise FastbodyError(f"body model {name}: {problem}")

    first = sexes[0]
    for arrays in sexes:
        for key in KEYS:
            demand(key in arrays, f"it has no {key!r}")
            demand(arrays[key].ndim >= 2, f"{key!r} is not a table")
        count, joints = len(first["v_template"]), first["kintree_table"].shape[1]
        shapes = {
            "v_template": (count, 3),
            "f": (len(first["f"]), 3),
            "shapedirs": (count, 3, first["shapedirs"].shape[-1]),
            "posedirs": (count, 3, 9 * (joints - 1)),
            "J_regressor": (joints, count),
            "weights": (count, joints),
            "kintree_table": (2, joints),
        }
        for key, shape in shapes.items():
            demand(arrays[key].shape == shape, f"{key!r} is {arrays[key].shape}, not {shape}")
            demand(np.isfinite(arrays[key]).all(), f"{key!r} holds values that are not finite")
        demand(np.array_equal(arrays["f"], first["f"]), "its sexes have different faces")
        demand(((arrays["f"] >= 0) & (arrays["f"] < count)).all(), "a face names a missing vertex")
        parents = arrays["kintree_table"][0, 1:]
        demand(joints >= 22, f"it has {joints} joints, too few for SMPL's skeleton")
        demand(((parents >= 0) & (parents < np.arange(1, joints))).all(), "its joints are no tree")


def builtin_arrays(sex: str) -> dict[str, np.ndarray]:
    """The SMPL-layout arrays of the built-in "female" or "male" model."""
    with (resources.files(__package__) / "models" / f"{sex}.npz").open("rb") as file:
        return dict(np.load(file))


def load_body_model(device: Device = "auto") -> BodyModel:
    """Return the built-in model, which is baked from Anny."""
    return _builtin(resolve_device(device))


@functools.cache
def _builtin(device: torch.device) -> BodyModel:
    female, male = map(builtin_arrays, SEXES)
    return BodyModel.from_arrays("anny", female, male, device)
