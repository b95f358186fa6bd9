"""The built-in body model, made into one for both sexes and arranged for fitting to scans."""

import functools
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.skeleton import BODY_JOINTS, PARENTS, SEXES, Joint
from fastbody.scans.names import Region
from fastbody_kernels.areas import vertex_normals
from fastbody_kernels.surfaces import Surfaces

COMPONENTS = 64
SITES = 1000

_building = threading.Lock()


class Sites(NamedTuple):
    """M vertices of the template, in its T-pose."""

    means: torch.Tensor  # [M, 6]: position and normal
    directions: torch.Tensor  # [K, M, 6]: how both change with each shape coefficient
    moves: torch.Tensor  # [3, M, K]: the positions' part of that
    weights: torch.Tensor  # [M, J]: skinning
    carried: torch.Tensor  # [M, 3 J]: the weight of each joint and of all that hang from it
    trust: torch.Tensor  # [M]: low where people's stance varies more than the skeleton can follow
    hidden: torch.Tensor  # [M]: 1 around the crotch, which fused thighs and clothes may cover


@dataclass(frozen=True, eq=False)
class Template:
    """Its shape coefficients are standard normal for ordinary adults of either sex."""

    means: torch.Tensor  # [V, 6]
    directions: torch.Tensor  # [K, V, 6]
    weights: torch.Tensor  # [V, J]
    joints: torch.Tensor  # [J, 3]
    joint_directions: torch.Tensor  # [J, 3, K]
    parents: torch.Tensor  # int32 [J]
    lineage: torch.Tensor  # [J, J]: 1 where the column is the row's joint or one that carries it
    order: torch.Tensor  # int64 [SITES]: vertices, any first few of which are spread evenly
    trust: torch.Tensor  # [V]
    hidden: torch.Tensor  # [V]
    regions: torch.Tensor  # int64 [V]
    region_faces: tuple[torch.Tensor, ...]  # int32 [F, 3] for each Region
    landmarks: torch.Tensor  # int64 [4]: the vertices at each armpit, the crotch and the chin
    size: torch.Tensor  # [2]: height, and the root of the volume over the height
    size_to_betas: torch.Tensor  # [2, K]: the most probable change of shape for a change of size

    @functools.cache  # noqa: B019 - templates last as long as the process
    def sites(self, count: int | None, components: int) -> Sites:
        """The first `count` of `order`, or every vertex, with the first shape components."""
        rows = slice(None) if count is None else self.order[:count]
        directions, weights = self.directions[:components, rows].contiguous(), self.weights[rows]
        moves = directions[..., :3].permute(2, 1, 0).contiguous()
        carried = (weights @ self.lineage).repeat_interleave(3, dim=1)
        marks = self.trust[rows], self.hidden[rows]
        return Sites(self.means[rows], directions, moves, weights, carried, *marks)


def load_template(device: torch.device) -> Template:
    with _building:
        return _template(device)


@functools.cache
def _template(device: torch.device) -> Template:
    female, male = map(builtin_arrays, SEXES)
    count, faces = len(female["v_template"]), torch.tensor(female["f"].astype(np.int32))

    def with_joints(arrays: dict[str, np.ndarray]) -> torch.Tensor:
        """The mean, then each direction, as [1 + K, 3 (V + J)]."""
        shapes = np.dstack([arrays["v_template"], arrays["shapedirs"]]).astype(np.float32)
        regressor = torch.tensor(arrays["J_regressor"][:BODY_JOINTS], dtype=torch.float32)
        rows = torch.from_numpy(shapes).flatten(1)
        return torch.cat([rows, regressor @ rows]).view(-1, shapes.shape[2]).T

    women, men = with_joints(female), with_joints(male)
    mean = ((women[0] + men[0]) / 2).view(-1, 3)
    normals = vertex_normals(Surfaces.shared(mean[None, :count], faces))
    pooled = torch.cat([women[1:] / 2**0.5, men[1:] / 2**0.5, (men[:1] - women[:1]) / 2])
    skin = pooled.view(len(pooled), -1, 3)[:, :count] * normals.norm(dim=1, keepdim=True).sqrt()
    mixes = torch.linalg.eigh((skin.flatten(1) @ skin.flatten(1).T).double())[1].float()
    directions = (mixes.flip(1)[:, :COMPONENTS].T @ pooled).view(COMPONENTS, -1, 3)
    vertices, joints = mean.split([count, BODY_JOINTS])
    moves = directions[:, :count]
    moved = vertex_normals(Surfaces.shared(vertices + 0.5 * moves, faces)).view_as(moves)
    turns = 2 * (F.normalize(moved, dim=2) - F.normalize(normals, dim=1))

    weights = torch.tensor(female["weights"], dtype=torch.float32)
    weights[:, Joint.LEFT_WRIST : BODY_JOINTS] += weights[:, BODY_JOINTS:]
    lineage = torch.eye(BODY_JOINTS)
    for joint in range(1, BODY_JOINTS):
        lineage[joint] += lineage[PARENTS[joint]]
    beyond_wrist = vertices[:, 0].abs() - joints[Joint.LEFT_WRIST, 0]
    landmarks = _landmarks(vertices, joints, weights)
    regions = _regions(vertices, weights[:, :BODY_JOINTS] @ lineage, vertices[landmarks])
    face_regions = regions[faces].mode(1).values

    top, bottom = vertices[:, 1].argmax(), vertices[:, 1].argmin()
    height, volume = vertices[top, 1] - vertices[bottom, 1], (vertices * normals).sum() / 3
    taller, fuller = moves[:, top, 1] - moves[:, bottom, 1], (moves * normals).sum((1, 2))
    girth = (volume / height).sqrt()
    growth = torch.stack([taller, girth / 2 * (fuller / volume - taller / height)], dim=1)
    tensors = (
        torch.cat([vertices, F.normalize(normals, dim=1)], dim=1),
        torch.cat([moves, turns], dim=2),
        weights[:, :BODY_JOINTS].contiguous(),
        joints,
        directions[:, count:].permute(1, 2, 0).contiguous(),
        torch.tensor(PARENTS[:BODY_JOINTS], dtype=torch.int32),
        lineage,
        _spread(vertices.numpy()),
        (1 - beyond_wrist / 0.1).clamp(0, 1),  # a fist has no fingers
        ((vertices - vertices[landmarks[2]]).abs() < torch.tensor([0.05, 0.1, 1])).all(1)
        * (vertices[:, 1] < vertices[landmarks[2], 1] + 0.04).float(),
        regions,
    )
    return Template(  # type: ignore[misc]
        *(tensor.to(device) for tensor in tensors),  # type: ignore[arg-type]
        region_faces=tuple(faces[face_regions == region].to(device) for region in Region),
        landmarks=landmarks.to(device),
        size=torch.stack([height, girth]).to(device),
        size_to_betas=torch.linalg.pinv(growth).to(device),
    )


def _spread(vertices: np.ndarray) -> torch.Tensor:
    """Each next vertex is the farthest from those before it."""
    columns, order, gaps = np.ascontiguousarray(vertices.T), [0], np.inf
    while len(order) < SITES:
        offsets = columns - columns[:, order[-1], None]
        gaps = np.minimum(gaps, np.einsum("ij,ij->j", offsets, offsets))
        order.append(int(np.argmax(gaps)))
    return torch.tensor(order)


def _landmarks(vertices: torch.Tensor, joints: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    def beneath(joint: Joint) -> torch.Tensor:
        x, y, z = (vertices - joints[joint]).T
        return (x.hypot(z) + 0.1 * y.abs() + (y > 0)).argmin()

    x, y, z = vertices.T
    chin = ((y - z) + 10 * ((weights[:, Joint.HEAD] < 0.5) | (x.abs() > 0.005))).argmin()
    armpits = map(beneath, (Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER))
    return torch.stack([*armpits, beneath(Joint.PELVIS), chin])


def _regions(
    vertices: torch.Tensor, carried: torch.Tensor, landmarks: torch.Tensor
) -> torch.Tensor:
    """Plain cuts, which in a T-pose are enough to tell limbs from their neighbours."""
    (x, y, _), (armpit, _, crotch, chin) = vertices.T, landmarks
    regions = torch.full((len(vertices),), Region.TRUNK)
    regions[y > chin[1]] = Region.HEAD
    lifted = carried[:, Joint.LEFT_SHOULDER] + carried[:, Joint.RIGHT_SHOULDER]
    legs, arms = y < crotch[1] + x.abs(), (x.abs() > armpit[0]) & (lifted > 0.4)
    regions[legs] = torch.where(x > 0, Region.LEFT_LEG, Region.RIGHT_LEG)[legs]
    regions[arms] = torch.where(x > 0, Region.LEFT_ARM, Region.RIGHT_ARM)[arms]
    return regions
