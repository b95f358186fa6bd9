"""Forward kinematics and linear blend skinning."""

from typing import NamedTuple

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch, launch_rows, natural, require

configure(__name__)

_Affine = wp.types.matrix((3, 4), wp.float32)


class Skeletons(NamedTuple):
    """Posed skeletons."""

    rotations: torch.Tensor  # [B, J, 3, 3], each relative to its parent
    joints: torch.Tensor  # [B, J, 3]
    transforms: torch.Tensor  # [B, J, 3, 4], from rest to posed space


@wp.func
def _apply(transform: _Affine, point: wp.vec3) -> wp.vec3:
    return transform @ wp.vec4(point[0], point[1], point[2], 1.0)


@wp.kernel
def _articulate(
    rest: wp.array2d[wp.vec3],
    pose: wp.array2d[wp.vec3],
    parents: wp.array[int],
    rotations: wp.array2d[wp.mat33],
    joints: wp.array2d[wp.vec3],
    transforms: wp.array2d[_Affine],
) -> None:
    body = wp.tid()
    for joint in range(parents.shape[0]):
        turn = pose[body, joint]
        pivot = rest[body, joint]
        r = wp.quat_to_matrix(wp.quat_from_axis_angle(wp.normalize(turn), wp.length(turn)))
        rotations[body, joint] = r
        transform = wp.matrix_from_cols(r[:, 0], r[:, 1], r[:, 2], pivot - r @ pivot)
        if joint > 0:
            last = wp.vec4(0.0, 0.0, 0.0, 1.0)
            local = wp.matrix_from_rows(transform[0], transform[1], transform[2], last)
            transform = transforms[body, parents[joint]] @ local
        transforms[body, joint] = transform
        joints[body, joint] = _apply(transform, pivot)


def articulate(rest: torch.Tensor, pose: torch.Tensor, parents: torch.Tensor) -> Skeletons:
    """Pose joints `rest` [B, J, 3] by axis-angle rotations `pose` [B, J, 3].

    `parents` is int32 [J]. Joint 0 is the root, and every parent comes before its children.
    """
    require("parents", parents, (None,), torch.int32)
    require("rest", rest, (None, len(parents), 3), torch.float32)
    require("pose", pose, rest.shape, torch.float32)
    posed = Skeletons(*(rest.new_empty((*rest.shape, *tail)) for tail in ((3,), (), (4,))))
    launch(_articulate, len(rest), rest, pose, parents, *posed)
    return posed


@wp.kernel
def _skin(
    span: int,
    rest: wp.array2d[wp.vec3],
    transforms: wp.array2d[_Affine],
    variants: wp.array[int],
    joints: wp.array3d[int],
    weights: wp.array3d[float],
    posed: wp.array2d[wp.vec3],
) -> None:
    body, chunk = wp.tid()
    own_joints, own_weights = joints[variants[body]], weights[variants[body]]
    own_transforms, source, target = transforms[body], rest[body], posed[body]
    vertex = natural(chunk * span)
    end = wp.min(vertex + span, posed.shape[1])
    while vertex < end:
        mixed = _Affine()
        k = int(0)
        while k < weights.shape[2]:
            weight = own_weights[vertex, k]
            if weight == 0.0:
                break
            mixed += own_transforms[natural(own_joints[vertex, k])] * weight
            k += 1
        target[vertex] = _apply(mixed, source[vertex])
        vertex += 1


def skin(
    rest: torch.Tensor,
    transforms: torch.Tensor,
    variants: torch.Tensor,
    joints: torch.Tensor,
    weights: torch.Tensor,
) -> torch.Tensor:
    """Return posed vertices [B, V, 3].

    Args:
        rest: [B, N, 3]; points past the first V are ignored.
        transforms: [B, J, 3, 4], from `articulate`.
        variants: int32 [B], which set of weights each body uses.
        joints: int32 [variants, V, K], the joints that move each vertex.
        weights: [variants, V, K], their weights, with any zeros last.
    """
    require("rest", rest, (None, None, 3), torch.float32)
    require("transforms", transforms, (len(rest), None, 3, 4), torch.float32)
    require("variants", variants, (len(rest),), torch.int32)
    require("joints", joints, (None, None, None), torch.int32)
    require("weights", weights, joints.shape, torch.float32)
    if rest.shape[1] < joints.shape[1]:
        raise ValueError(f"weights for {joints.shape[1]} vertices, but only {rest.shape[1]} given")
    posed = rest.new_empty((len(rest), joints.shape[1], 3))
    launch_rows(_skin, *posed.shape[:2], rest, transforms, variants, joints, weights, posed)
    return posed
