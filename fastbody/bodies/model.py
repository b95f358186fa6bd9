"""A linear body model in SMPL's layout, arranged for the kernels."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Self

import numpy as np
import torch

from fastbody.bodies.skeleton import BODY_JOINTS, SEXES, Joint
from fastbody.bodies.skin import Skin
from fastbody.devices import Device, resolve_device
from fastbody.errors import FastbodyError
from fastbody_kernels.blend import blend, tile
from fastbody_kernels.skinning import articulate, skin

Arrays = Mapping[str, np.ndarray]
KEYS = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table")
HEIGHTS = 0.3, 3.0  # metres, of a template
# The paper's camera is level with SMPL's origin, at this share of the height. SMPL-X's is higher.
CHEST_LEVEL, CHEST_TOLERANCE = 0.675, 0.03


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
    sexes: tuple[int, ...]  # those that it can make
    neutral: bool  # whether both sexes have the same shapes
    resting_pose: torch.Tensor  # [J, 3], on the host: for the joints that a pose leaves out
    chest_y: float  # the height at which a camera stands: 0 in SMPL's frame

    @classmethod
    def from_arrays(
        cls, name: str, female: Arrays | None, male: Arrays | None, device: Device = "auto"
    ) -> Self:
        """Build a model from each sex's SMPL-layout arrays; see `KEYS`.

        A sex without arrays cannot be made. The same arrays twice make a neutral model. A further
        array "pose_mean" [J, 3] gives the resting pose.
        """
        target = resolve_device(device)
        given = {sex: arrays for sex, arrays in enumerate((female, male)) if arrays is not None}
        check_arrays(name, list(given.values()))
        neutral, female, male = female is male, given[min(given)], given[max(given)]
        digest = hashlib.sha256(b"" if len(given) == 2 else bytes(list(given)))

        def both(key: str) -> torch.Tensor:
            array = torch.from_numpy(np.array([female[key], male[key]], np.float32, order="C"))
            digest.update(array.numpy().data)
            return array

        regressor, weights = both("J_regressor"), both("weights")
        faces, parents = female["f"].astype(np.int32), female["kintree_table"][0].astype(np.int32)
        digest.update(faces.tobytes() + parents[1:].tobytes())
        resting = np.array(female.get("pose_mean", np.zeros((len(parents), 3))), np.float32)
        digest.update(resting.tobytes() * bool(resting.any()))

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
        height = float(np.ptp(rest[:count, 1]))
        chest = float(rest[:count, 1].min()) + CHEST_LEVEL * height
        own = Skin.build(
            faces, rest[:count], rest[count:], weights.mean(0).numpy(), parents, target
        )
        upright = rest[count + Joint.HEAD, 1] - rest[count + Joint.PELVIS, 1] > 0.2 * height
        if not (
            upright and all(map(len, (own.trunk, own.seam, *own.around.values(), *own.arc_regions)))
        ):
            raise FastbodyError(f"body model {name}: its joints are not SMPL's, in a T-pose, +y up")
        model = cls(
            name,
            digest.hexdigest(),
            own,
            torch.from_numpy(parents).to(target),
            templates,
            shape_directions,
            pose_directions,
            influences.int().contiguous().to(target),
            weights.gather(2, influences).to(target),
            tuple(given),
            neutral,
            torch.from_numpy(resting),
            round(chest, 3) if abs(chest) > CHEST_TOLERANCE * height else 0.0,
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

    def sexes_in_turn(self, subjects: range) -> np.ndarray:
        """The sex of each of some numbered subjects: women and men in turn, if it has both."""
        return np.array(self.sexes)[np.array(subjects, np.int64) % len(self.sexes)]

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


def check_arrays(name: str, sexes: Sequence[Arrays]) -> None:
    """The kernels trust their indices, so every one is checked here."""

    def demand(condition: object, problem: str) -> None:
        if not condition:
            raise FastbodyError(f"body model {name}: {problem}")

    demand(sexes, "it has neither sex")
    first = sexes[0]
    for arrays in sexes:
        for key in KEYS:
            demand(key in arrays, f"it has no {key!r}")
            array = arrays[key]
            table = array.ndim >= 2 and array.size and array.dtype.kind in "fiu"
            demand(table, f"{key!r} is not a table of numbers")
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
        demand(joints >= BODY_JOINTS, f"it has {joints} joints, too few for SMPL's skeleton")
        demand(np.array_equal(parents, first["kintree_table"][0, 1:]), "its sexes' joints differ")
        demand(((parents >= 0) & (parents < np.arange(1, joints))).all(), "its joints are no tree")
        demand(np.allclose(arrays["weights"].sum(1), 1, atol=0.01), "its weights do not sum to 1")
        height = float(np.ptp(arrays["v_template"][:, 1]))
        demand(HEIGHTS[0] < height < HEIGHTS[1], f"it is {height:.4g} tall, which is not in metres")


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
