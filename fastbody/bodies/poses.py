"""The standard poses."""

import numpy as np

from fastbody.bodies.skeleton import Joint
from fastbody.errors import UsageError

# Degrees about z. Pose 0 is the T-pose; pose 1 lowers the arms.
POSES: tuple[dict[Joint, float], ...] = (
    {},
    {
        Joint.LEFT_SHOULDER: -60.0,
        Joint.RIGHT_SHOULDER: 60.0,
        Joint.LEFT_ELBOW: -37.5,
        Joint.RIGHT_ELBOW: 37.5,
    },
)


def standard_pose(number: float, joints: int) -> np.ndarray:
    """Return a standard pose as axis-angle rotations, float32 [joints, 3]."""
    if number not in range(len(POSES)):
        raise UsageError(f"the standard poses are 0 and 1, not {number:g}")
    pose = np.zeros((joints, 3), np.float32)
    for joint, degrees in POSES[int(number)].items():
        pose[joint, 2] = np.radians(degrees)
    return pose
