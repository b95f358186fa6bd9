"""Draws what a scene leaves to chance. It depends only on the seed and the subject."""

import numpy as np
import torch

from fastbody import randomness
from fastbody.bodies.poses import POSES
from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.bodies.statistics import normal_scores
from fastbody.randomness import Purpose
from fastbody.render.look import LIGHTING
from fastbody.render.scene import Scene

# The lamp's x, y and z in metres; then the ambient, diffuse and glossy light in grey levels.
LIGHTS = (-2.5, 2.5), (-0.5, 2.5), (0.8, 3.0), (70.0, 115.0), (25.0, 65.0), (0.0, 20.0)
KNOTS = 4  # along each side of a random wall
OUTLINE = 32  # grey levels between a random wall and any part of the body
# How far each kind of joint turns about x, y and z, as a share of the scene's jitter.
JITTER = {
    "PELVIS": (0.15, 0.3, 0.1),
    "SPINE1": (0.2, 0.2, 0.15),
    "SPINE2": (0.2, 0.2, 0.15),
    "SPINE3": (0.2, 0.2, 0.15),
    "NECK": (0.4, 0.4, 0.2),
    "HEAD": (0.5, 0.7, 0.3),
    "COLLAR": (0.1, 0.2, 0.2),
    "SHOULDER": (0.7, 1.0, 1.0),
    "ELBOW": (0.7, 1.0, 0.3),
    "WRIST": (0.7, 0.7, 1.0),
    "HIP": (0.4, 0.5, 0.25),
    "KNEE": (0.6, 0.1, 0.0),
    "ANKLE": (0.4, 0.4, 0.2),
    "FOOT": (0.0, 0.0, 0.0),
}


class Chance:
    """The draws for some subjects' meshes, on the host."""

    def __init__(self, scene: Scene, seed: int, subjects: range) -> None:
        self._scene, self._seed, self._subjects = scene, seed, subjects
        self._meshes = len(POSES) * len(subjects)

    def places(self) -> torch.Tensor:
        """[meshes, views, 3]: distances, azimuths and elevations."""
        distances = self._spans(Purpose.DISTANCE, "distances", 1)[:, 0]
        count = distances.shape[1]
        azimuths = self._spans(Purpose.AZIMUTH, "azimuths", count)[..., None]
        elevations = self._spans(Purpose.ELEVATION, "elevations", count)[:, :, None]
        places = np.broadcast_arrays(distances[..., None, None], azimuths, elevations)
        return torch.from_numpy(np.stack(places, -1).reshape(self._meshes, -1, 3)).float()

    def lights(self) -> torch.Tensor | None:
        """[meshes, views, 9], unless the lighting is fixed."""
        if self._scene.lighting == "fixed":
            return None
        low, high = np.transpose(LIGHTS)
        drawn = low + (high - low) * self._shares(
            Purpose.LIGHT, self._scene.view_count, len(LIGHTS)
        )
        eyes = np.broadcast_to(LIGHTING.eye, (*drawn.shape[:2], 3))
        return torch.from_numpy(np.concatenate([drawn[..., :3], eyes, drawn[..., 3:]], 2)).float()

    def knots(self, lights: torch.Tensor | None) -> torch.Tensor | None:
        """uint8 [meshes, views, KNOTS, KNOTS]: greys of a wall that is lighter or darker than all
        of the body, unless the wall is plain."""
        if self._scene.background == "plain":
            return None
        strengths = (LIGHTING.row() if lights is None else lights)[..., 6:].numpy()
        shares = self._shares(Purpose.WALL, self._scene.view_count, 2 + KNOTS**2)
        light = shares[..., 0] < 0.5
        low = np.where(light, strengths.sum(-1) + OUTLINE, 0)[..., None]
        high = np.where(light, 255, strengths[..., 0] - OUTLINE)[..., None]
        greys = low + (high - low) * (shares[..., 1:2] + shares[..., 2:]) / 2
        return torch.from_numpy(greys.round().astype(np.uint8)).unflatten(2, (KNOTS, KNOTS))

    def jitter(self) -> torch.Tensor:
        """[meshes, BODY_JOINTS, 3]: radians to add to the axis-angle rotations of a pose."""
        joints = list(Joint)[:BODY_JOINTS]
        scales = np.array([JITTER[joint.name.rpartition("_")[2]] for joint in joints])
        turns = normal_scores(self._shares(Purpose.POSE, BODY_JOINTS, 3), 3.0) * scales
        # Knees and elbows bend one way.
        hinges = {Joint.LEFT_KNEE: (0, 1), Joint.RIGHT_KNEE: (0, 1)}
        hinges |= {Joint.LEFT_ELBOW: (1, -1), Joint.RIGHT_ELBOW: (1, 1)}
        for joint, (axis, sign) in hinges.items():
            turns[:, joint, axis] = sign * np.abs(turns[:, joint, axis])
        return torch.from_numpy(np.radians(self._scene.pose_jitter) * turns).float()

    def _shares(self, purpose: Purpose, rows: int, columns: int) -> np.ndarray:
        drawn = randomness.uniform(self._seed, purpose, self._subjects, len(POSES) * rows * columns)
        return drawn.reshape(self._meshes, rows, columns)

    def _spans(self, purpose: Purpose, name: str, times: int) -> np.ndarray:
        """[meshes, times, spans]: a value from each of the scene's spans."""
        low, high = np.transpose(self._scene.spans(name))
        values, drawn = np.tile(low, (self._meshes, times, 1)), low < high
        values[..., drawn] += (high - low)[drawn] * self._shares(purpose, times, int(drawn.sum()))
        return values


def paint_walls(knots: torch.Tensor, size: int) -> torch.Tensor:
    """Spread `knots` [B, KNOTS, KNOTS] smoothly over images [B, size, size], ready to be cast."""
    steps = torch.linspace(0, KNOTS - 1, size, device=knots.device)[:, None]
    nearness = (1 - (steps - torch.arange(KNOTS, device=knots.device)).abs()).clamp(min=0)
    weights = (nearness * 128).round() / 128  # so coarse that any order of the sums is exact
    return weights @ (knots.float() + 0.5) @ weights.T
