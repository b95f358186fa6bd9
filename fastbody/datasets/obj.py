"""Formats meshes of one topology as OBJ."""

import numpy as np


class ObjFormat:
    """The faces are formatted once, which a library that takes whole meshes cannot do."""

    def __init__(self, faces: np.ndarray) -> None:
        self._faces = b"f %d %d %d\n" * len(faces) % tuple((faces + 1).ravel().tolist())

    def __call__(self, vertices: np.ndarray) -> bytes:
        """Return the file for `vertices` [V, 3], to a micrometre."""
        lines = b"v %.6f %.6f %.6f\n" * len(vertices)
        return lines % tuple(vertices.ravel().tolist()) + self._faces
