"""Draws the measured curves on bodies, so that a person can check them."""

import math

import torch
from PIL import Image, ImageColor, ImageDraw

from fastbody.bodies.batch import Bodies
from fastbody.bodies.skin import Skin
from fastbody.measure.dimensions import measure_meshes, standard_meshes
from fastbody.measure.names import DIMENSIONS
from fastbody.render.camera import Camera
from fastbody.render.images import Renderer, Views, camera_places
from fastbody.render.sheets import PAPER, grid
from fastbody_kernels.rays import first_hits
from fastbody_kernels.surfaces import Surfaces

COLOURS = {
    "chest_circumference": "#d7191c",
    "height": "#000000",
    "inseam": "#8c510a",
    "left_arm_length": "#0057d9",
    "pelvis_circumference": "#7b2cbf",
    "right_arm_length": "#00879b",
    "shoulder_width": "#d95f00",
    "waist_circumference": "#0a8a1f",
}
_GIRTHS = [name for name in DIMENSIONS if name.endswith("circumference")]
_ARMS = ["left_arm_length", "right_arm_length"]
# The pose, degrees turned about the vertical, width in pixels and curves of each view.
_VIEWS = (
    (0, 0, 520, [*_GIRTHS, "height"]),
    (1, 0, 240, [*_ARMS, "inseam"]),
    (1, 160, 240, [*_ARMS, "shoulder_width"]),
)
_SIZE, _LEGEND, _SMOOTHING = 560, 200, 2
_DISTANCE, _TILT = 4.6, 10


def draw_dimensions(bodies: Bodies) -> Image.Image:
    """Return a row for each body: three views with its eight curves, and their lengths."""
    rows = []
    for number in range(len(bodies)):
        skin, poses = bodies.model.skin, standard_meshes(bodies[number])
        values, curves = measure_meshes(*poses, skin, curves=True)
        views = []
        for pose, degrees, width, names in _VIEWS:
            turn = _rotation(degrees).to(bodies.device)
            shown = {name: curves[name][0] @ turn.T for name in names}
            view = _draw_view(poses[pose].vertices @ turn.T, skin, shown)
            views.append(view.crop(((_SIZE - width) // 2, 0, (_SIZE + width) // 2, _SIZE)))
        legend = Image.new("RGB", (_LEGEND, _SIZE), PAPER)
        for line, (name, value) in enumerate(zip(DIMENSIONS, values[0].tolist(), strict=True)):
            text = f"{name.removesuffix('_circumference').replace('_', ' ')} {100 * value:.1f} cm"
            ImageDraw.Draw(legend).text((0, 180 + 26 * line), text, COLOURS[name], font_size=16)
        rows.append(grid([*views, legend], len(views) + 1))
    return grid(rows, 1)


def _rotation(degrees: float) -> torch.Tensor:
    """Turn about the vertical, then lean toward the camera so that rings open up."""
    (c, s), (tc, ts) = ((math.cos(a), math.sin(a)) for a in map(math.radians, (degrees, _TILT)))
    lean = torch.tensor([[1, 0, 0], [0, tc, -ts], [0, ts, tc]])
    return lean @ torch.tensor([[c, 0, s], [0, 1, 0], [-s, 0, c]])


def _draw_view(vertices: torch.Tensor, skin: Skin, curves: dict[str, torch.Tensor]) -> Image.Image:
    """Render `vertices` [1, V, 3] under segments [N, 2, 3]; those behind the skin are faint."""
    camera = Camera(_SIZE * _SMOOTHING, pitch_degrees=4)
    views = Views.aimed(camera, camera_places(1, _DISTANCE), vertices.device)
    matrix, pixels = views.cameras, Renderer(skin, camera).draw(vertices, views)
    picture = Image.fromarray(pixels[0, 0].cpu().numpy()).convert("RGB")
    pen = ImageDraw.Draw(picture, "RGBA")
    for name, padded in curves.items():
        segments = padded[padded.isfinite().all(2).all(1)]
        if len(segments) == 1:  # a plumb line passes through the body, so it is seen in pieces
            shares = torch.linspace(0, 1, 101, device=segments.device)[:, None]
            segments = torch.lerp(segments[0, 0], segments[0, 1], shares).unfold(0, 2, 1).mT
        middles = segments.mean(1)
        eyes = middles.new_tensor([0, 0, _DISTANCE]).expand_as(middles)
        surfaces = Surfaces.shared(vertices, skin.faces).repeat(len(middles))
        hits, _ = first_hits(surfaces, eyes, middles - eyes)
        hidden = hits[:, 2] > middles[:, 2] + 0.02
        seen = segments @ matrix[0, 0, :, :3].T + matrix[0, 0, :, 3]
        lines = (seen[..., :2] / seen[..., 2:]).flatten(1).tolist()
        for line, faint in zip(lines, hidden.tolist(), strict=True):
            pen.line(line, (*ImageColor.getrgb(COLOURS[name]), 70 if faint else 255), 4)
    return picture.reduce(_SMOOTHING)
