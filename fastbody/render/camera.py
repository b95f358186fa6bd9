"""A camera that circles a body."""

import math
from dataclasses import dataclass

import torch

from fastbody.devices import upload
from fastbody.errors import UsageError
from fastbody_kernels.projection import MAX_SIZE

CHEST_TO_MIDDLE = 0.3  # metres, on an adult

Angles = torch.Tensor | float


@dataclass(frozen=True)
class Camera:
    """A camera on an arm from the point (0, y, 0), which it faces before it is pitched down.

    With no azimuth or elevation it stands at (0, y, distance). An orthographic one has no pitch,
    and circles the body's middle instead.
    """

    size: int = 200  # pixels along each side
    lens_mm: float = 60.0
    sensor_mm: float = 32.0
    pitch_degrees: float = 5.0
    y: float = 0.0  # metres
    orthographic: bool = False
    width_m: float = 2.5  # of an orthographic view

    def __post_init__(self) -> None:
        if not 0 < self.size <= MAX_SIZE:
            raise UsageError(f"the image size must be 1 to {MAX_SIZE} pixels, not {self.size}")
        if not all(0 < value < 1e5 for value in (self.lens_mm, self.sensor_mm, self.width_m)):
            raise UsageError("the lens, the sensor and the width must be positive and finite")
        if not (abs(self.pitch_degrees) < 90 and math.isfinite(self.y)):
            raise UsageError("the pitch must be under 90 degrees, and the camera's y finite")

    @property
    def intrinsics(self) -> torch.Tensor:
        """[3, 3]: (x / z, y / z, 1), or (x, y, 1) if orthographic, to (column, row, 1)."""
        scale = 1 / self.width_m if self.orthographic else self.lens_mm / self.sensor_mm
        focal, centre = self.size * scale, self.size / 2
        return torch.tensor([[focal, 0, centre], [0, focal, centre], [0, 0, 1]])

    def extrinsics(
        self, distances: torch.Tensor, azimuths: Angles = 0.0, elevations: Angles = 0.0
    ) -> torch.Tensor:
        """[..., 3, 4]: a point to the camera's frame, whose axes run right, down and forward.

        An azimuth of 90 degrees shows the body's left side; a positive elevation looks from above.
        """
        pitch = 0.0 if self.orthographic else math.radians(self.pitch_degrees)
        level = self.y - CHEST_TO_MIDDLE * self.orthographic
        nothing = torch.zeros_like(distances)
        turn, tilt = (nothing + azimuths).deg2rad(), (nothing + elevations).deg2rad() + pitch
        s, c, ts, tc = turn.sin(), turn.cos(), tilt.sin(), tilt.cos()
        rows = (
            (c, nothing, -s, nothing),
            (ts * s, -tc, ts * c, level * tc - distances * math.sin(pitch)),
            (-tc * s, -ts, -tc * c, level * ts + distances * math.cos(pitch)),
        )
        return torch.stack([value for row in rows for value in row], -1).unflatten(-1, (3, 4))

    def matrices(
        self, distances: torch.Tensor, azimuths: Angles = 0.0, elevations: Angles = 0.0
    ) -> torch.Tensor:
        """[..., 3, 4]: a point to depth * (column, row, 1), or to (column, row, depth) if
        orthographic."""
        focal, _, centre = self.intrinsics[0].tolist()
        matrices = self.extrinsics(distances, azimuths, elevations)
        fixed = upload(torch.tensor([0.0, 0, 0, 1]), distances.device)
        divisor = fixed if self.orthographic else matrices[..., 2:, :]
        matrices[..., :2, :] = matrices[..., :2, :] * focal + centre * divisor
        return matrices
