"""Renders bodies."""

import threading
from collections.abc import Callable

import torch

from fastbody.bodies.batch import Bodies, Values, numbers
from fastbody.bodies.skin import Skin
from fastbody.devices import map_slices, upload
from fastbody.errors import UsageError
from fastbody.render.camera import Camera
from fastbody.render.look import BACKGROUND, LIGHTING
from fastbody.render.pytorch3d import Pytorch3dRasterizer
from fastbody_kernels.lighting import light_vertices
from fastbody_kernels.projection import Screen, project
from fastbody_kernels.raster import Fragments, Rasterizer
from fastbody_kernels.shading import shade

Rasterize = Callable[[Screen], Fragments]

NEAREST = 1.0  # metres; any nearer, and a limb could reach the camera
# Pixels drawn in one pass. Each needs 32 bytes, of which a CPU touches only the body's.
PASS_PIXELS = {"cpu": 12 * 200**2, "cuda": 384 * 200**2}


def choose_rasterizer(renderer: str, device: torch.device) -> Callable[[], Rasterize]:
    """Return what makes a renderer's rasterizer, once it is known to run on `device`."""
    if renderer == "warp":
        return Rasterizer
    if renderer != "pytorch3d":
        raise UsageError(f"unknown renderer {renderer!r}: choose warp or pytorch3d")
    Pytorch3dRasterizer().check(device)
    return Pytorch3dRasterizer


class Renderer(threading.local):
    """Projects, rasterizes and shades. Each thread that uses it gets a rasterizer of its own."""

    def __init__(
        self, skin: Skin, camera: Camera, rasterizer: Callable[[], Rasterize] = Rasterizer
    ) -> None:
        self._skin, self._camera, self._rasterize = skin, camera, rasterizer()

    def draw(self, vertices: torch.Tensor, cameras: torch.Tensor, out: torch.Tensor) -> None:
        """Fill `out` [B, K, size, size] with `vertices` [B, V, 3], by `cameras` [B, K, 3, 4]."""
        size, device, views = self._camera.size, vertices.device, cameras.shape[1]
        images = max(1, PASS_PIXELS[device.type] // size**2)

        def draw_meshes(rows: slice) -> None:
            greys = light_vertices(vertices[rows], self._skin.fans, LIGHTING)
            for first in range(0, views, images):  # more than once only for a single mesh
                seen = rows, slice(first, first + images)
                screen = project(vertices[rows], self._skin.faces, cameras[seen], size)
                shade(screen, self._rasterize(screen), greys, BACKGROUND, out[seen])

        map_slices(draw_meshes, len(vertices), max(1, images // views), device)


def render_bodies(
    bodies: Bodies,
    distances: Values = (4.0, 5.0, 6.0),
    *,
    camera: Camera | None = None,
    renderer: str = "warp",
    rasterizer: Callable[[], Rasterize] | None = None,
) -> torch.Tensor:
    """Return anti-aliased grey images, uint8 [B, K, size, size], on the bodies' device.

    Args:
        bodies: drawn in their own pose.
        distances: metres from the camera, as [K] for all bodies or [B, K].
        camera: by default 200 x 200 with a 60 mm lens, level with the model's chest.
        renderer: "warp" or "pytorch3d".
        rasterizer: instead of a renderer, makes a function that turns a `Screen` into `Fragments`.
    """
    camera = camera or Camera(y=bodies.model.chest_y)
    rasterizer = rasterizer or choose_rasterizer(renderer, bodies.device)
    cameras = camera.matrices(view_distances(bodies, distances))
    images = cameras.new_empty((*cameras.shape[:2], camera.size, camera.size), dtype=torch.uint8)
    Renderer(bodies.model.skin, camera, rasterizer).draw(bodies.vertices, cameras, images)
    return images


def view_distances(bodies: Bodies, distances: Values) -> torch.Tensor:
    """Check a user's distances, [K] or [B, K], and return them as [B, K] beside the bodies."""
    metres = torch.atleast_1d(numbers("distances", distances))
    if metres.shape[:-1] not in ((), (len(bodies),)) or not metres.shape[-1]:
        raise UsageError(
            f"distances must be [views] or [{len(bodies)}, views], not {list(metres.shape)}"
        )
    if not ((metres >= NEAREST) & metres.isfinite()).all():
        raise UsageError(f"distances must be finite, and at least {NEAREST:g} m")
    return upload(metres, bodies.device).expand(len(bodies), -1)
