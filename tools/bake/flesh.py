"""A smooth layer of fat, which takes bodies from the thinnest to the heaviest without folding.

On the trunk and legs skin moves only sideways, and keeps its order along x and along z. So a
horizontal section stays one simple loop, and no overhang grows under the breasts or the belly.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
import trimesh
from scipy.interpolate import PchipInterpolator
from scipy.special import expit

from fastbody.bodies.skeleton import Joint

# Centimetres that a unit of fatness adds, set so that girths, breadths and depths grow as in the
# surveys. Rows are levels, from the crotch (0) up to the crown (1) and down to the floor (-1).
# Columns: level, then front, back, outer side and, on a leg, inner side.
TRUNK = {
    "female": [
        (-0.05, 1.6, 2.0, 2.0),
        (0.06, 3.0, 2.6, 2.3),
        (0.15, 4.4, 2.0, 2.8),
        (0.25, 4.7, 1.7, 3.6),
        (0.37, 4.4, 1.8, 3.2),
        (0.47, 2.6, 2.0, 1.9),
        (0.60, 1.3, 1.3, 1.0),
        (0.72, 0.5, 0.7, 0.5),
        (0.80, 0.0, 0.0, 0.0),
    ],
    "male": [
        (-0.05, 1.4, 1.6, 1.5),
        (0.05, 2.9, 2.2, 2.0),
        (0.14, 4.6, 1.9, 2.9),
        (0.24, 5.4, 1.6, 3.8),
        (0.36, 4.4, 1.6, 3.3),
        (0.47, 2.8, 1.7, 2.6),
        (0.60, 1.4, 1.4, 1.2),
        (0.72, 0.8, 1.0, 0.9),
        (0.80, 0.0, 0.0, 0.0),
    ],
}
LEG = [
    (-0.95, 0.0, 0.0, 0.4, -0.4),
    (-0.86, 0.2, 0.2, 0.6, -0.2),
    (-0.58, 0.4, 0.9, 1.1, 0.2),
    (-0.42, 0.7, 0.7, 1.2, 0.3),
    (-0.22, 2.0, 1.9, 1.9, 0.8),
    (-0.05, 2.3, 2.2, 2.1, 0.7),
    (0.06, 2.7, 2.4, 2.2, 0.0),
]
# From the shoulder (0) to the wrist (1): front, back, top, underside.
ARM = [
    (0.0, 1.0, 1.1, 0.6, 0.8),
    (0.25, 0.8, 1.0, 0.6, 1.0),
    (0.52, 0.6, 0.6, 0.5, 0.7),
    (0.68, 0.5, 0.5, 0.5, 0.5),
    (1.0, 0.0, 0.0, 0.0, 0.0),
]
CALM_LEVELS, HIP_REACH, CALM_ROUNDS = (0.0, 0.55), 0.3, 12
SHOULDER_SHIFT = 0.8  # outward, of the whole arm
# How people of one fatness differ: level, reach, and standard deviations at the front, back, side.
PATTERNS = [
    (0.22, 0.13, 0.8, 0.2, 0.6),
    (0.24, 0.11, -0.3, -0.1, 0.5),
    (0.12, 0.08, 0.5, 0.0, 0.0),
    (-0.02, 0.16, 0.4, 0.6, 0.6),
    (0.43, 0.1, 0.5, 0.4, 0.3),
]


def _profile(rows: Sequence[tuple[float, ...]], at: np.ndarray) -> np.ndarray:
    """[columns, V], in metres."""
    table = np.array(rows)
    return PchipInterpolator(table[:, 0], table[:, 1:] / 100)(at.clip(*table[[0, -1], 0])).T


def _levels(template: np.ndarray) -> np.ndarray:
    y = template[:, 1]
    crotch = y[np.abs(template[:, 0]) < 1e-3].min()
    return (y - crotch) / np.where(y > crotch, y.max() - crotch, crotch - y.min())


def _neighbour_mean(template: np.ndarray, faces: np.ndarray) -> scipy.sparse.csr_array:
    mesh = trimesh.Trimesh(template, faces, process=False)
    return trimesh.smoothing.laplacian_calculation(mesh).tocsr()


def _swell(offset: np.ndarray, radius: float, more: np.ndarray, less: np.ndarray) -> np.ndarray:
    """Move the side at +radius by `more` and that at -radius by `less`, both outward."""
    return (more - less) / 2 + (more + less) / 2 * np.tanh(1.2 * offset / radius) / np.tanh(1.2)


def layers(
    sex: str, template: np.ndarray, joints: np.ndarray, faces: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return [1 + patterns, V, 3]: the effect of a unit of fatness, and then of each pattern."""
    x, y, z = np.abs(template[:, 0]), template[:, 1], template[:, 2]
    level, depth = _levels(template), z - joints[Joint.SPINE1, 2] - 0.03

    def trunk(front: np.ndarray, back: np.ndarray, side: np.ndarray) -> np.ndarray:
        return np.c_[_swell(x, 0.16, side, side), 0 * y, _swell(depth, 0.12, front, back)]

    bones = joints[[Joint.LEFT_ANKLE, Joint.LEFT_KNEE, Joint.LEFT_HIP]]
    across, along = (np.interp(y, bones[:, 1], bones[:, axis]) for axis in (0, 2))
    radius = np.interp(y, bones[:, 1], [0.035, 0.06, 0.1])
    front, back, outer, inner = _profile(LEG, level)
    leg = np.c_[
        _swell(x - across, radius, outer, inner), 0 * y, _swell(z - along, radius, front, back)
    ]

    shoulder, wrist = joints[[Joint.LEFT_SHOULDER, Joint.LEFT_WRIST]]
    share = (x - shoulder[0]) / (wrist[0] - shoulder[0])
    _, above, ahead = (template - shoulder - share[:, None] * (wrist - shoulder)).T
    front, back, top, under = _profile(ARM, share)
    shift = np.full(len(x), SHOULDER_SHIFT / 100)
    arm = np.c_[shift, _swell(above, 0.05, top, under), _swell(ahead, 0.05, front, back)]

    average = _neighbour_mean(template, faces)
    is_arm = weights[:, Joint.LEFT_SHOULDER :].sum(1, keepdims=True)
    for _ in range(6):
        is_arm = average @ is_arm
    is_leg = expit(-(level[:, None] - 0.02) / 0.025)
    fields = [
        is_arm * arm
        + (1 - is_arm) * (is_leg * leg + (1 - is_leg) * trunk(*_profile(TRUNK[sex], level)))
    ]
    for centre, reach, *sizes in PATTERNS:
        bump = np.exp(-(((level - centre) / reach) ** 2) / 2) / 100
        fields.append((1 - is_arm) * trunk(*np.outer(sizes, bump)))
    return np.array(fields) * np.c_[np.sign(template[:, 0].round(5)), np.ones((len(x), 2))]


def calm_trunk(bodies: np.ndarray, template: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Smooth how `bodies` [N, V, 3] differ from the template, so that no mixture creases the trunk.

    Above all, skin must not slide up or down past its neighbours: there it follows a polynomial.
    """
    x, level, z = template[:, 0], _levels(template), template[:, 2]
    inside = np.minimum(level - CALM_LEVELS[0], CALM_LEVELS[1] - level)
    calm = ((inside / 0.1).clip(0, 1) * (np.abs(x) < 0.23))[:, None]
    changes = (bodies - template).transpose(2, 1, 0).copy()  # [3, V, N]
    basis = np.c_[np.vander(level, 4), z, z * level, x**2]
    changes[1] += calm * (basis @ np.linalg.lstsq(calm * basis, calm * changes[1])[0] - changes[1])
    average = _neighbour_mean(template, faces)
    # The rounds reach down the thighs, or a change of girth would leave a ledge at the hips.
    calm = np.maximum(calm, ((HIP_REACH - np.abs(level[:, None])) / 0.1).clip(0, 1))
    for _ in range(CALM_ROUNDS):
        for axis in (0, 2):
            changes[axis] += 0.5 * calm * (average @ changes[axis] - changes[axis])
    return template + changes.transpose(2, 1, 0)
