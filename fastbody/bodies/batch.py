"""A batch of bodies of one model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy.typing as npt
import torch

from fastbody.bodies.model import BodyModel
from fastbody.bodies.poses import standard_pose
from fastbody.bodies.skeleton import BODY_JOINTS, SEXES
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.devices import Device, map_slices, upload
from fastbody.errors import UsageError

Values = torch.Tensor | npt.ArrayLike


def numbers(name: str, values: Values) -> torch.Tensor:
    """A user's values as float32, on whatever device they are."""
    try:
        return torch.as_tensor(values, dtype=torch.float32).detach()
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be numbers: {error}") from None


def batch_size(device: torch.device) -> int:
    """Bodies at a time: few enough for a CPU's cache, many enough to fill a GPU."""
    return 1024 if device.type == "cuda" else 128


@dataclass(frozen=True, eq=False)
class Bodies:
    """B bodies. Index it like a tensor; meshes are made when they are first needed."""

    model: BodyModel = field(repr=False)
    sex: torch.Tensor  # int32 [B]: 0 for female, 1 for male
    betas: torch.Tensor  # [B, k]
    pose: torch.Tensor = field(repr=False)  # [B, J, 3], axis-angle

    def __len__(self) -> int:
        return len(self.sex)

    def __getitem__(self, rows: int | slice | list[int] | torch.Tensor) -> Self:
        index = rows if isinstance(rows, slice) else torch.atleast_1d(torch.as_tensor(rows))
        return replace(self, sex=self.sex[index], betas=self.betas[index], pose=self.pose[index])

    def in_pose(self, pose: int | Values) -> Self:
        """The same bodies in pose 0 or 1, or under axis-angle rotations; see `make_bodies`."""
        return replace(self, pose=_rotations(pose, len(self), self.model))

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def faces(self) -> torch.Tensor:
        """int32 [F, 3]."""
        return self.model.skin.faces

    @property
    def vertices(self) -> torch.Tensor:
        """[B, V, 3], in metres."""
        return self._posed[0]

    @property
    def joints(self) -> torch.Tensor:
        """[B, J, 3], in metres."""
        return self._posed[1]

    @cached_property
    def _posed(self) -> tuple[torch.Tensor, torch.Tensor]:
        vertices = self.betas.new_empty((len(self), self.model.vertex_count, 3))
        joints = self.betas.new_empty(self.pose.shape)

        def make(rows: slice) -> None:
            shapes = self.model.shape(self.sex[rows], self.betas[rows])
            vertices[rows], joints[rows] = self.model.pose(self.sex[rows], shapes, self.pose[rows])

        map_slices(make, len(self), batch_size(self.device), self.device)
        return vertices, joints


def make_bodies(
    betas: Values,
    sex: Values | None = None,
    pose: int | Values = 0,
    *,
    model: ModelSource = None,
    device: Device = "auto",
) -> Bodies:
    """Make bodies from shape coefficients [B, k] and a sex each (0 for female, 1 for male).

    Args:
        betas: missing coefficients are zero.
        sex: once or for each body. A neutral model, or one of a single sex, needs none.
        pose: 0, 1, or axis-angle rotations [J, 3] or [3 J], once or for each body. J counts all of
            the model's joints, or only the 22 up to the wrists.
        model: whatever `read_body_model` takes; the built-in one by default.
        device: where a model is put that is not yet a `BodyModel`.
    """
    model = read_body_model(model, device)
    if sex is None:
        if len(model.sexes) > 1 and not model.neutral:
            raise UsageError("this body model needs a sex: 0 (female) or 1 (male)")
        sex = model.sexes[0]
    betas, sex = numbers("betas", betas), numbers("sex", sex)
    if betas.ndim != 2 or betas.shape[1] > model.beta_count:
        raise UsageError(
            f"betas must be [bodies, at most {model.beta_count}], not {list(betas.shape)}"
        )
    if not betas.isfinite().all():
        raise UsageError("betas must be finite")
    if sex.shape not in ((), (len(betas),)) or not ((sex == 0) | (sex == 1)).all():
        raise UsageError("sex must be 0 (female) or 1 (male), once or for each body")
    if len(model.sexes) == 1 and (sex != model.sexes[0]).any():
        raise UsageError(
            f"this body model is {SEXES[model.sexes[0]]} only; for both sexes, name a folder that "
            "holds a female and a male model"
        )
    sex = upload(sex.int().expand(len(betas)).contiguous(), model.device)
    return Bodies(model, sex, upload(betas, model.device), _rotations(pose, len(betas), model))


def _rotations(pose: int | Values, count: int, model: BodyModel) -> torch.Tensor:
    joints = len(model.parents)
    values = numbers("a pose", pose)
    if values.ndim == 0:
        values = torch.from_numpy(standard_pose(values.item(), BODY_JOINTS))
    if values.shape[-1] in (3 * BODY_JOINTS, 3 * joints):
        values = values.unflatten(-1, (-1, 3))
    fits = values.shape[-2:] in ((BODY_JOINTS, 3), (joints, 3))
    if not (fits and values.shape[:-2] in ((), (1,), (count,)) and values.isfinite().all()):
        raise UsageError(
            f"a pose must be 0, 1, or finite [{joints}, 3] or [{count}, {joints}, 3], not "
            f"{list(values.shape)}; the first {BODY_JOINTS} joints, or flat rows, serve too"
        )
    if values.shape[-2] < joints:
        others = upload(model.resting_pose[BODY_JOINTS:], values.device)
        values = torch.cat([values, others.expand(*values.shape[:-2], -1, 3)], dim=-2)
    return upload(values, model.device).expand(count, joints, 3)
