"""The settings of a dataset's images, from Python, from flags or from a TOML file."""

import itertools
import json
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from fastbody.errors import UsageError
from fastbody.render.camera import Camera

Span = tuple[float, float]  # a value is drawn evenly from it; a fixed one has equal ends
Spans = str | float | Sequence[str | float | Sequence[float]]

PAPERS_DISTANCES = "4, 5, 6, 4.2:7.2, 4.2:7.2, 4.2:7.2"
SIDES = {"front": 0.0, "left": 90.0, "side": 90.0, "back": 180.0, "right": 270.0}
OUTPUTS = "silhouette", "depth", "normals", "parts", "joints", "cameras"
CHOICES = {
    "projection": ("perspective", "orthographic"),
    "lighting": ("fixed", "random"),
    "background": ("plain", "random"),
}
LIMITS = {
    "size": (8, 4096),
    "views": (1, 1024),
    "distances": (0.05, 100.0),
    "azimuths": (-360.0, 360.0),
    "elevations": (-90.0, 90.0),
    "lens_mm": (4.0, 2000.0),
    "pitch": (-89.0, 89.0),
    "width_m": (0.05, 100.0),
    "pose_jitter": (0.0, 45.0),
}
MOST_MESH_PIXELS = 1 << 27  # in all of a mesh's views
MOST_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Scene:
    """How bodies are seen. The defaults are the paper's.

    Distances, azimuths and elevations are lists of numbers and of ranges to draw from, such as
    `"4, 5, 4.2:7.2"` or `[4, 5, (4.2, 7.2)]`. Each distance is seen from every azimuth, and each
    azimuth from every elevation.
    """

    size: int = 200  # pixels along each side
    views: int | None = None  # of a mesh; the list of distances is cut or repeated to give them
    distances: Spans | None = None  # metres; the paper's six, or 5 if orthographic
    azimuths: Spans = 0.0  # degrees toward the body's left, or a name in SIDES
    elevations: Spans = 0.0  # degrees
    projection: str = "perspective"
    lens_mm: float = 60.0  # on a sensor of 32 mm
    pitch: float = 5.0  # degrees down
    width_m: float = 2.5  # of an orthographic view
    lighting: str = "fixed"
    background: str = "plain"
    pose_jitter: float = 0.0  # degrees: the standard deviation at the shoulders
    outputs: str | Sequence[str] = ()  # beside the image: any of OUTPUTS, or "all"

    def __post_init__(self) -> None:
        """Check every setting, and give it one spelling, so that equal scenes compare equal."""

        def keep(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        for name, choices in CHOICES.items():
            keep(name, _choice(name, getattr(self, name), choices))
        if self.distances is None:
            keep("distances", 5.0 if self.projection == "orthographic" else PAPERS_DISTANCES)
        for name in ("distances", "azimuths", "elevations"):
            keep(name, tuple(_span(name, item) for item in _items(getattr(self, name))))
            if not getattr(self, name):
                raise UsageError(f"{name} needs at least one value")
        for name in ("lens_mm", "pitch", "width_m", "pose_jitter"):
            keep(name, _number(name, getattr(self, name)))
        keep("size", _count("size", self.size))
        given = len(self.spans("distances")) * self.angles if self.views is None else self.views
        views = _count("views", given)
        if views % self.angles:
            raise UsageError(f"views must be a multiple of the {self.angles} angles, not {views}")
        if views * self.size**2 > MOST_MESH_PIXELS:
            raise UsageError(f"a mesh's views may have {MOST_MESH_PIXELS:,} pixels at most")
        cycle = itertools.cycle(self.spans("distances"))
        keep("distances", tuple(itertools.islice(cycle, views // self.angles)))
        keep("views", None)  # the distances now tell
        wanted = {_choice("outputs", item, (*OUTPUTS, "all")) for item in _items(self.outputs)}
        keep("outputs", tuple(name for name in OUTPUTS if wanted & {name, "all"}))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Undo `settings`. Names may have any letter case, and hyphens for underscores."""
        names = [field.name for field in fields(cls)]
        given = {key.lower().replace("-", "_"): value for key, value in settings.items()}
        if unknown := set(given) - set(names):
            raise UsageError(f"unknown setting {min(unknown)!r}: choose from {', '.join(names)}")
        return cls(**given)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **changes: Any) -> Self:
        """Read a TOML file of settings; `changes` take the place of its own."""
        from charset_normalizer import from_bytes

        file = Path(path)
        if not file.is_file() or file.stat().st_size > MOST_FILE_BYTES:
            raise UsageError(f"{file} is not a file of scene settings, of 1 MB at most")
        try:
            settings = tomllib.loads(str(from_bytes(file.read_bytes()).best()))
            return cls.from_settings(settings | changes)
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{file}: {error}") from None

    def settings(self) -> dict[str, Any]:
        """Plain values, as a dataset records them."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("distances", "azimuths", "elevations"):
            values[name] = [a if a == b else f"{a!r}:{b!r}" for a, b in values[name]]
        del values["views"]
        return values | {"outputs": list(self.outputs)}

    def toml(self) -> str:
        """A file that `read` turns into this scene."""
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings().items())

    def spans(self, name: str) -> tuple[Span, ...]:
        return getattr(self, name)

    @property
    def angles(self) -> int:
        """The number of views at each distance. They are adjacent."""
        return len(self.spans("azimuths")) * len(self.spans("elevations"))

    @property
    def view_count(self) -> int:
        return len(self.spans("distances")) * self.angles

    @property
    def look(self) -> Self:
        """The settings that decide what an image from a given distance looks like."""
        return replace(self, distances=5.0, outputs=())

    def camera(self, y: float) -> Camera:
        return Camera(
            self.size,
            self.lens_mm,
            pitch_degrees=self.pitch,
            y=y,
            orthographic=self.projection == "orthographic",
            width_m=self.width_m,
        )


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for item in value.replace(";", ",").split(",") if item.strip()]
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) else [value]


def _choice(name: str, value: object, choices: Sequence[str]) -> str:
    if (word := str(value).strip().lower()) not in choices:
        raise UsageError(f"{name} must be {' or '.join(choices)}, not {value!r}")
    return word


def _number(name: str, value: Any) -> float:
    low, high = LIMITS[name]
    if name == "azimuths" and isinstance(value, str):
        value = SIDES.get(value.strip().lower(), value)
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.nan
    if not low <= number <= high:
        raise UsageError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
    return number


def _count(name: str, value: Any) -> int:
    if not (number := _number(name, value)).is_integer():
        raise UsageError(f"{name} must be a whole number, not {value!r}")
    return int(number)


def _span(name: str, item: Any) -> Span:
    ends = item.split(":") if isinstance(item, str) else _items(item)
    numbers = [_number(name, end) for end in ends]
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise UsageError(f"{name} takes numbers and rising ranges such as 4:6, not {item!r}")
    return numbers[0], numbers[-1]
