"""Ray casting with Embree through Open3D: only inside the body's box, and with no shading."""

import numpy as np
import open3d

from bench.peers.llvmpipe import FOCAL, PITCH, SIZE, clip_matrix


class EmbreeRenderer:
    def __init__(self, faces: np.ndarray) -> None:
        self._faces = open3d.core.Tensor(faces.astype(np.uint32))
        right, down = np.meshgrid(*[((np.arange(2 * SIZE) + 0.5) / 2 - SIZE / 2) / FOCAL] * 2)
        sin, cos = np.sin(PITCH), np.cos(PITCH)
        self._rays = np.zeros((2 * SIZE, 2 * SIZE, 6), np.float32)
        self._rays[..., 3:] = np.stack([right, -cos * down - sin, sin * down - cos], axis=2)

    def __call__(self, vertices: np.ndarray, distances: np.ndarray) -> list[np.ndarray]:
        """Return the face at each sample of each view's box."""
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(open3d.core.Tensor(vertices), self._faces)
        seen = []
        for distance in distances:
            matrix = clip_matrix(distance)
            clip = matrix[:, :3] @ vertices.T + matrix[:, 3:]
            samples = ((clip[:2] / clip[3] + 1) * SIZE).clip(0, 2 * SIZE).astype(int)
            (left, top), (right, bottom) = samples.min(1), samples.max(1) + 1
            rays = self._rays[top:bottom, left:right].copy()
            rays[..., 2] = distance
            hits = scene.cast_rays(open3d.core.Tensor.from_numpy(rays), nthreads=1)
            seen.append(hits["primitive_ids"].numpy())
        return seen
