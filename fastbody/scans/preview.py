"""Pictures of scans, with their parts in colour and their sections drawn."""

import math
import re
import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

from fastbody.scans.names import Region
from fastbody.scans.parts import Parts
from fastbody.scans.soup import Soup
from fastbody_kernels.projection import project
from fastbody_kernels.raster import nearest_faces
from fastbody_kernels.sections import Planes, trace_sections
from fastbody_kernels.surfaces import Surfaces

SIZE, HEADER, FONT = 560, 64, 15  # pixels
PAPER, GREY, INK = (250, 250, 250), (190, 190, 190), (20, 20, 20)
COLOURS = {
    Region.LEFT_ARM: (240, 110, 90),
    Region.RIGHT_ARM: (90, 160, 245),
    Region.LEFT_LEG: (250, 185, 70),
    Region.RIGHT_LEG: (80, 205, 200),
    Region.TRUNK: (175, 205, 130),
    Region.HEAD: (205, 170, 225),
}
VIEWS = {"front": 0, "its left side": -90, "back": 180}  # degrees turned about the vertical
_DISTANCE, _MARGIN = 30.0, 1.06


def draw_parts(parts: Parts, row: int, surfaces: Surfaces, planes: Planes) -> Image.Image:
    """One body of a batch, with its share of the sections of `surfaces` by `planes`."""
    pieces, each = parts.split.pieces, len(surfaces) // len(parts.figures)
    ranges = pieces.ranges.view(-1, len(Region), 3)[row].tolist()
    first, sizes = ranges[0][1], [size for *_, size in ranges]
    colours = np.repeat([COLOURS[region] for region in Region], sizes, axis=0)
    own = slice(row * each, (row + 1) * each)
    surfaces = replace(surfaces, ranges=surfaces.ranges[own])
    segments, sources = trace_sections(surfaces, Planes(*(values[own] for values in planes)))
    cut = surfaces.ranges[sources[:, 0], 1] + sources[:, 2] - first
    faces = pieces.faces[first : first + sum(sizes)]
    used, faces = faces.unique(return_inverse=True)
    return _draw(pieces.vertices[used], faces.int(), colours, segments, cut, VIEWS)


def draw_soup(soup: Soup, device: torch.device) -> Image.Image:
    """A scan that could not be cut, as it was stood up, and from whichever side."""
    vertices, faces = (torch.from_numpy(array).to(device) for array in (soup.vertices, soup.faces))
    faces = torch.cat([faces, faces.flip(1)])
    colours = np.broadcast_to(GREY, (len(faces), 3))
    views = {"": 0, " ": 90}
    return _draw(vertices, faces, colours, vertices.new_empty((0, 2, 3)), faces[:0, 0], views)


def file_name(scan: str) -> str:
    """A flat folder is quick to leaf through. A name that had to change gets a checksum."""
    plain = re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", scan).encode()[-200:].decode(errors="ignore")
    return f"{plain}{f'.{zlib.crc32(scan.encode()):08x}' * (plain != scan)}.png"


def titled(picture: Image.Image | None, title: str, lines: Sequence[str], ok: bool) -> Image.Image:
    """Put a scan's name and what was found above its picture."""
    picture = picture or Image.new("RGB", (1, 1), PAPER)
    width = max(picture.width, 800)
    wrapped = [part for line in lines for part in textwrap.wrap(line, width // 8)]
    top = max(HEADER, 30 + 18 * len(wrapped))
    sheet = Image.new("RGB", (width, top + SIZE), PAPER)
    sheet.paste(picture, ((width - picture.width) // 2, top))
    pen, ink = ImageDraw.Draw(sheet), INK if ok else (200, 0, 0)
    pen.text((8, 4), title.replace("\n", " "), ink, font_size=FONT + 3)
    pen.multiline_text((8, 28), "\n".join(wrapped), ink, font_size=FONT)
    return sheet


def _draw(
    vertices: torch.Tensor,
    faces: torch.Tensor,
    colours: np.ndarray,
    segments: torch.Tensor,
    cut: torch.Tensor,
    views: dict[str, int],
) -> Image.Image:
    """Views of faces in `colours` [F, 3], with `segments` [N, 2, 3] on the faces `cut` [N]."""
    low, high = vertices.aminmax(dim=0)
    focal = SIZE * _DISTANCE / (_MARGIN * float((high - low).max()))
    lens = vertices.new_tensor([[focal, 0, -SIZE / 2], [0, -focal, -SIZE / 2], [0, 0, -1]])
    a, b, c = vertices[faces].unbind(1)
    normals = F.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    points, panels = vertices[None, ..., None], []
    for name, degrees in views.items():
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        turn = vertices.new_tensor([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        eye = turn @ (low + high) / 2 + vertices.new_tensor([0, 0, _DISTANCE])
        camera = lens @ torch.cat([turn, -eye[:, None]], dim=1)
        screen = project(points, points[:, :, 0], faces, camera[None], SIZE, clip=False)
        seen = nearest_faces(screen)[0].cpu().numpy()
        light = 0.4 + 0.6 * (normals @ (vertices.new_tensor([0.3, 0.4, 0.866]) @ turn)).abs()
        palette = np.vstack([colours * light.cpu().numpy()[:, None], PAPER]).astype(np.uint8)
        columns = np.flatnonzero((seen >= 0).any(0) | (np.arange(len(seen)) == SIZE))
        left, right = max(columns[0] - 20, 0), columns[-1] + 20
        panel = Image.fromarray(palette.take(seen[:, left:right], axis=0))
        shown = np.bincount(seen.ravel() + 1, minlength=len(faces) + 1)[1:] > 0
        ends = (segments @ camera[:, :3].T + camera[:, 3]).cpu().numpy()[shown[cut.cpu().numpy()]]
        pen = ImageDraw.Draw(panel)
        for line in (2 * ends[..., :2] / ends[..., 2:] - [left, 0]).reshape(-1, 4).tolist():
            pen.line(line, INK, 2)
        pen.text((4, 0), name, INK, font_size=2 * FONT - 4)
        panels.append(np.asarray(panel.reduce(2)))
    return Image.fromarray(np.hstack(panels))
