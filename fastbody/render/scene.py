"""The camera and the look of the images."""

import math
from dataclasses import dataclass

import torch

from fastbody.devices import upload
from fastbody.errors import UsageError
from fastbody_kernels.lighting import Lighting
from fastbody_kernels.projection import MAX_SIZE

BACKGROUND = 207
LIGHTING = Lighting(lamp=(0.10, 1.45, 0.84), ambient=111.0, diffuse=47.0, gloss=14.0)


@dataclass(frozen=True)
class Camera:
    """A pinhole camera at (0, y, distance) that looks along -z, pitched down."""

    size: int = 200  # pixels along each side
    lens_mm: float = 60.0
    sensor_mm: float = 32.0
    pitch_degrees: float = 5.0
    y: float = 0.0  # metres

    def __post_init__(self) -> None:
        if not 0 < self.size <= MAX_SIZE:
            raise UsageError(f"the image size must be 1 to {MAX_SIZE} pixels, not {self.size}")
        if not (self.lens_mm > 0 and self.sensor_mm > 0 and abs(self.pitch_degrees) < 90):
            raise UsageError("the lens and sensor must be positive, and the pitch under 90 degrees")
        if not math.isfinite(self.y):
            raise UsageError("the camera's y must be finite")

    @property
    def focal_pixels(self) -> float:
        return self.size * self.lens_mm / self.sensor_mm

    @property
    def axes(self) -> torch.Tensor:
        """[3, 3]: the directions that run right, down and forward in its view."""
        pitch = math.radians(self.pitch_degrees)
        sin, cos = math.sin(pitch), math.cos(pitch)
        return torch.tensor([[1, 0, 0], [0, -cos, sin], [0, -sin, -cos]])

    def shift(self, turn: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
        """What [..., 3, 1] must follow `turn` [3, 3] to bring the camera to the origin."""
        return -distances[..., None, None] * turn[:, 2:] - self.y * turn[:, 1:2]

    def matrices(self, distances: torch.Tensor) -> torch.Tensor:
        """Return [..., 3, 4] for `distances` [...]: a point to depth * (column, row, 1)."""
        focal, centre = self.focal_pixels, self.size / 2
        lens = torch.tensor([[focal, 0, centre], [0, focal, centre], [0, 0, 1]])
        turn = upload(lens @ self.axes, distances.device)
        return torch.cat([turn.expand(*distances.shape, 3, 3), self.shift(turn, distances)], dim=-1)


@dataclass(frozen=True)
class Scene:
    """Everything about a dataset's images."""
