"""Slopes the skin under the breasts, as a sports top does.

A horizontal section through an overhang runs in and out of the crease. Its length spikes within a
millimetre or two of height, which would make the chest label jump.
"""

import numpy as np
import trimesh

DRAPE = 0.5  # how fast cloth that hangs from the breast nears the ribs, per unit of descent
DROP = 0.8  # how far skin moves down, per unit of its distance behind that cloth


class Support:
    def __init__(self, woman: np.ndarray, faces: np.ndarray, chest: np.ndarray) -> None:
        """`woman` [V, 3] is a typical body in SMPL's axes, and `chest` [V] marks its rib cage."""
        apex = woman[chest & (woman[:, 0] > 0.05)]
        apex = apex[apex[:, 2].argmax()]
        offsets = np.c_[np.abs(woman[:, 0]), woman[:, 1:]] - apex
        self._breast = np.flatnonzero(np.linalg.norm(offsets, axis=1) < 0.045)
        front = (
            (offsets[:, 2] > -0.11) & (np.abs(offsets[:, 1] + 0.06) < 0.1) & (offsets[:, 0] < 0.1)
        )
        self._front = np.flatnonzero(front)
        mesh = trimesh.Trimesh(woman, faces, process=False)
        self._average = trimesh.smoothing.laplacian_calculation(mesh).tocsr()

    def __call__(self, vertices: np.ndarray) -> np.ndarray:
        across, up, out = (vertices[self._breast, None] - vertices[self._front]).transpose(2, 0, 1)
        behind = out - DRAPE * up.clip(min=0) + 3 * up.clip(max=0) - across**2 / 0.03
        gap = np.zeros(len(vertices))
        gap[self._front] = behind.max(0).clip(min=0)
        for _ in range(2):
            gap = (gap + self._average @ gap) / 2
        return vertices - np.outer(DROP * gap, [0, 1, 0])
