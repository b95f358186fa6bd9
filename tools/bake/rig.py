"""Moves Anny's bodies to SMPL's frame, T-pose, skeleton and skinning layout."""

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from fastbody.bodies.skeleton import PARENTS, Joint

# Which SMPL joints inherit a bone's skinning weight. The first matching prefix wins.
HEIRS = {
    "root": {"PELVIS": 1.0},
    "pelvis": {"PELVIS": 1.0},
    "spine05": {"PELVIS": 1.0},
    "spine04": {"PELVIS": 0.5, "SPINE1": 0.5},
    "spine03": {"SPINE1": 1.0},
    "spine02": {"SPINE2": 1.0},
    "spine01": {"SPINE3": 1.0},
    "neck03": {"HEAD": 1.0},
    "neck": {"NECK": 1.0},
    "head": {"HEAD": 1.0},
    "eye": {"HEAD": 1.0},
    "clavicle": {"*_COLLAR": 1.0},
    "shoulder": {"*_COLLAR": 0.7, "*_SHOULDER": 0.3},
    "upperarm": {"*_SHOULDER": 1.0},
    "lowerarm": {"*_ELBOW": 1.0},
    "wrist": {"*_WRIST": 1.0},
    "metacarpal": {"*_WRIST": 1.0},
    "finger1": {"*_WRIST": 1.0},
    "finger": {"*_HAND": 1.0},
    "upperleg": {"*_HIP": 1.0},
    "lowerleg": {"*_KNEE": 1.0},
    "foot": {"*_ANKLE": 1.0},
    "toe": {"*_FOOT": 1.0},
}
SIDES = {"LEFT": (".L", 1.0), "RIGHT": (".R", -1.0)}
LIMB_BONES = {
    "HIP": "upperleg01",
    "KNEE": "lowerleg01",
    "ANKLE": "foot",
    "FOOT": "toe3-1",
    "SHOULDER": "upperarm01",
    "ELBOW": "lowerarm01",
    "WRIST": "wrist",
    "HAND": "finger3-1",
}
# SMPL's trunk joints, as shares of the way from the femoral heads up to the neck. Its hips lie
# below and inside the femoral heads.
SPINE = {"PELVIS": 0.1, "SPINE1": 0.29, "SPINE2": 0.52, "SPINE3": 0.62}
HIP_LEVEL, HIP_WIDTH = -0.05, 0.72
ORIGIN_LEVEL = 0.675  # of the height
STANCE = 0.035  # how far each leg leans outward, per unit of its length
ARMPIT_DROP = 0.12  # metres below the shoulder joint
ARMPIT_MARGIN = 0.005
INFLUENCES = 4


def to_smpl_axes(points: np.ndarray) -> np.ndarray:
    """Anny has +z up and faces -y."""
    return points[..., [0, 2, 1]] * [1, 1, -1]


def skinning_weights(bone_weights: np.ndarray, bones: list[str]) -> np.ndarray:
    """Merge weights [V, bones] into [V, 24], with at most four joints a vertex."""
    inherit = np.zeros((len(bones), len(Joint)))
    for row, bone in enumerate(bones):
        heirs = next(heirs for prefix, heirs in HEIRS.items() if bone.startswith(prefix))
        for name, share in heirs.items():
            inherit[row, Joint[name.replace("*", "LEFT" if bone.endswith(".L") else "RIGHT")]] = (
                share
            )
    weights = bone_weights @ inherit
    weights[weights <= np.sort(weights, axis=1)[:, [-INFLUENCES - 1]]] = 0
    return weights / weights.sum(1, keepdims=True)


def t_pose(
    vertices: np.ndarray, heads: np.ndarray, bones: list[str], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one body's vertices [V, 3] and SMPL joints [24, 3] in SMPL's rest pose and frame."""
    vertices = vertices.copy()
    joints = np.zeros((len(Joint), 3))
    for side, (suffix, _) in SIDES.items():
        for name, bone in LIMB_BONES.items():
            joints[Joint[f"{side}_{name}"]] = heads[bones.index(bone + suffix)]

    def turn(joint: int, rotation: np.ndarray, undo: float) -> None:
        """Turn a limb. With `undo` at 1, skinning it back restores Anny's shape exactly."""
        limb = [joint]
        for child, parent in enumerate(PARENTS):
            limb += [child] * (parent in limb)
        share = weights[:, limb].sum(1)
        moved, pivot = share > 0, joints[joint].copy()
        share = share[moved, None, None]
        offsets = (vertices[moved] - pivot)[..., None]
        forward = ((1 - share) * np.eye(3) + share * rotation) @ offsets
        inverse = np.linalg.solve((1 - share) * np.eye(3) + share * rotation.T, offsets)
        vertices[moved] = pivot + ((1 - undo) * forward + undo * inverse)[..., 0]
        joints[limb] = pivot + (joints[limb] - pivot) @ rotation.T

    def aim(current: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return Rotation.align_vectors([wanted], [current])[0].as_matrix()

    for side, (_, sign) in SIDES.items():
        hip, _, ankle, _, shoulder, elbow, wrist, hand = (Joint[f"{side}_{n}"] for n in LIMB_BONES)
        upper_arm = joints[elbow] - joints[shoulder]
        turn(elbow, aim(joints[wrist] - joints[elbow], upper_arm), 0.5)
        turn(wrist, aim(joints[hand] - joints[wrist], upper_arm), 0.5)
        turn(shoulder, aim(upper_arm, np.array([sign, -0.02, -0.04])), 1.0)
        leg = joints[ankle] - joints[hip]
        closing = aim(leg, np.array([-sign * STANCE * leg[1], leg[1], leg[2]]))
        turn(hip, closing, 0.5)
        turn(ankle, closing.T, 0.5)

    hips = joints[[Joint.LEFT_HIP, Joint.RIGHT_HIP]].mean(0)
    neck = joints[Joint.NECK] = heads[bones.index("neck01")]
    joints[Joint.HEAD] = heads[bones.index("neck03")]
    for name, level in SPINE.items():
        joints[Joint[name]] = hips + level * (neck - hips)
    for side in SIDES:
        hip, shoulder = Joint[f"{side}_HIP"], Joint[f"{side}_SHOULDER"]
        joints[hip] = hips + (joints[hip] - hips) * HIP_WIDTH + HIP_LEVEL * (neck - hips)
        joints[Joint[f"{side}_COLLAR"]] = joints[shoulder] * [0.47, 1, 1] - 0.04 * (neck - hips)

    floor, top = vertices[:, 1].min(), vertices[:, 1].max()
    origin = np.array([0, floor + ORIGIN_LEVEL * (top - floor), hips[2] - 0.015])
    return vertices - origin, joints - origin


def over_armpits(
    vertices: np.ndarray, joints: np.ndarray, template: np.ndarray, template_joints: np.ndarray
) -> np.ndarray:
    """Move the shoulders of `joints` [N, 24, 3] outward with a wide chest.

    Otherwise a heavy body's arms would swing into its sides, and the ray that looks for the armpit
    would stay inside the trunk.
    """
    moved = joints.copy()
    sizes = np.ptp(vertices[..., 1], axis=1) / np.ptp(template[:, 1])
    for side, (_, sign) in SIDES.items():
        shoulder = Joint[f"{side}_SHOULDER"]
        distance = np.linalg.norm(
            template - template_joints[shoulder] + [0, ARMPIT_DROP, 0], axis=1
        )
        armpit = distance.argsort()[:6]
        usual = template[armpit, 0].mean() - template_joints[shoulder, 0]
        gap = vertices[:, armpit, 0].mean(1) - joints[:, shoulder, 0]
        moved[:, shoulder, 0] += gap - usual * sizes + sign * ARMPIT_MARGIN
    return moved


def joint_regressor(vertices: np.ndarray, joints: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """Fit each joint [N, 24, 3] as a convex mixture of nearby skin [N, V, 3]; returns [24, V]."""
    regressor = np.zeros((len(Joint), vertices.shape[1]))
    for joint in Joint:
        distance = np.linalg.norm(vertices.mean(0) - joints[:, joint].mean(0), axis=1)
        near = np.flatnonzero(distance < distance.min() + 0.1)
        offsets = (vertices[:, near] - joints[:, [joint]]).transpose(0, 2, 1).reshape(-1, len(near))
        system = np.r_[offsets, np.full((1, len(near)), 100.0)]  # the last row: shares sum to one
        shares = nnls(system, np.r_[np.zeros(len(offsets)), 100.0])[0]
        regressor[joint, near] = shares / shares.sum()
    swap = {"LEFT": "RIGHT", "RIGHT": "LEFT"}
    opposite = [Joint["_".join(swap.get(w, w) for w in j.name.split("_"))] for j in Joint]
    return (regressor + regressor[opposite][:, mirror]) / 2
