"""Renders bodies."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch

from fastbody.bodies.batch import Bodies, Values, numbers
from fastbody.bodies.skin import Skin
from fastbody.devices import map_slices, upload
from fastbody.errors import UsageError
from fastbody.render.camera import Camera
from fastbody.render.look import BACKGROUND, LIGHTING
from fastbody.render.scene import LIMITS
from fastbody_kernels.lanes import LANES, interleave, separate
from fastbody_kernels.lighting import light_vertices, vertex_normals
from fastbody_kernels.maps import Maps, surface_maps
from fastbody_kernels.projection import Screen, project
from fastbody_kernels.raster import Rasterizer

Rasterize = Callable[[Screen, torch.Tensor, int], None]

# Of one pass. Each pixel needs 16 bytes, of which a CPU touches only the body's.
PASS_PIXELS = {"cpu": 1 << 22, "cuda": 1 << 25}
PASS_MESHES = {"cpu": LANES["cpu"], "cuda": 512}


class Views(NamedTuple):
    """How each of B meshes is seen in K images."""

    cameras: torch.Tensor  # [B, K, 3, 4]
    turns: torch.Tensor  # [B, K, 3, 3]: a direction to the camera's frame
    lights: torch.Tensor  # [B, K, 9], or [B, 1, 9] for all of a mesh's views
    nearest: float  # the least of the distances

    @classmethod
    def aimed(
        cls,
        camera: Camera,
        places: torch.Tensor,
        device: torch.device,
        lights: torch.Tensor | None = None,
    ) -> Self:
        """`places` [B, K, 3], on the host, are distances, azimuths and elevations.

        `lights` [B, K, 9] stand as for a view from the front, and turn with the camera.
        """
        turns = camera.extrinsics(*places.unbind(2))[..., :3]
        lights = LIGHTING.row().expand(len(places), 1, -1) if lights is None else lights
        if places[..., 1:].any():
            front = camera.extrinsics(torch.zeros(()))[:, :3]
            moves = (turns[..., None] * front[:, None]).sum(2)
            moves[(places[..., 1:] == 0).all(2)] = torch.eye(3)  # exactly, as in any other batch
            lights = lights.expand(*places.shape[:2], -1).clone()
            for vector in (lights[..., :3], lights[..., 3:6]):
                vector.copy_((moves * vector[..., None, :]).sum(3))
        cameras, nearest = camera.matrices(*places.unbind(2)), float(places[..., 0].min())
        return cls(upload(cameras, device), upload(turns, device), upload(lights, device), nearest)


def choose_rasterizer(renderer: str, device: torch.device) -> Callable[[], Rasterize]:
    """Return what makes a renderer's rasterizer, once it is known to run on `device`."""
    if renderer == "warp":
        return Rasterizer
    if renderer != "pytorch3d":
        raise UsageError(f"unknown renderer {renderer!r}: choose warp or pytorch3d")
    from fastbody.render.pytorch3d import Pytorch3dRasterizer

    Pytorch3dRasterizer().check(device)
    return Pytorch3dRasterizer


class Renderer(threading.local):
    """Lights, projects and rasterizes. Each thread that uses it gets a rasterizer of its own."""

    def __init__(
        self, skin: Skin, camera: Camera, rasterizer: Callable[[], Rasterize] = Rasterizer
    ) -> None:
        self._skin, self._camera, self._rasterize = skin, camera, rasterizer()

    def draw(
        self,
        vertices: torch.Tensor,
        views: Views,
        walls: Callable[[slice, int], torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """Return uint8 [B, K, size, size] of `vertices` [B, V, 3], on `walls(rows, view)`."""
        size, device = self._camera.size, vertices.device
        lanes, options = LANES[device.type], self._options(views)
        images = vertices.new_empty((*views.cameras.shape[:2], size, size), dtype=torch.uint8)

        def draw_meshes(rows: slice) -> None:
            points, own = interleave(vertices[rows], lanes), images[rows]
            normals = vertex_normals(points, self._skin.fans)
            own.fill_(BACKGROUND)
            for view, cameras in enumerate(views.cameras[rows].unbind(1)):
                if view < views.lights.shape[1]:
                    greys = light_vertices(
                        points, normals, interleave(views.lights[rows, view], lanes)
                    )
                if walls:
                    own[:, view] = walls(rows, view)
                screen = project(points, greys, self._skin.faces, cameras, size, **options)
                self._rasterize(screen, own, view)

        map_slices(draw_meshes, len(vertices), self._pass(device), device)
        return images

    def maps(
        self, vertices: torch.Tensor, views: Views, wanted: set[str]
    ) -> dict[str, torch.Tensor]:
        """The `wanted` fields of `Maps`, as [B, K, size, size, ...]; labels are body parts."""
        skin, size, device = self._skin, self._camera.size, vertices.device
        shape, options = (*views.cameras.shape[:2], size, size), self._options(views)
        kinds = Maps(((), torch.float32), ((3,), torch.float16), ((), torch.uint8))._asdict()  # type: ignore[arg-type]
        out = {n: vertices.new_empty(shape + kinds[n][0], dtype=kinds[n][1]) for n in wanted}

        def map_meshes(rows: slice) -> None:
            own = vertices[rows]
            normals = vertex_normals(interleave(own, LANES[device.type]), skin.fans)
            mesh = own, separate(normals, len(own)).contiguous(), skin.parts, skin.faces
            for view in range(shape[1]):
                seen = views.cameras[rows, view], views.turns[rows, view]
                found = surface_maps(*mesh, *seen, size, **options)._asdict()
                for name, values in out.items():
                    values[rows, view] = found[name]

        map_slices(map_meshes, len(vertices), self._pass(device), device)
        return out

    def _pass(self, device: torch.device) -> int:
        return max(
            1, min(PASS_MESHES[device.type], PASS_PIXELS[device.type] // self._camera.size**2)
        )

    def _options(self, views: Views) -> dict[str, Any]:
        return {"orthographic": self._camera.orthographic, "clip": views.nearest < self._skin.reach}


def render_bodies(
    bodies: Bodies,
    distances: Values = (4.0, 5.0, 6.0),
    *,
    azimuths: Values = 0.0,
    elevations: Values = 0.0,
    camera: Camera | None = None,
    renderer: str = "warp",
    rasterizer: Callable[[], Rasterize] | None = None,
) -> torch.Tensor:
    """Return anti-aliased grey images, uint8 [B, K, size, size], on the bodies' device.

    Args:
        bodies: drawn in their own pose.
        distances: metres from the camera: one, [K] for all bodies, or [B, K].
        azimuths: likewise, degrees toward the body's left.
        elevations: likewise, degrees up.
        camera: by default 200 x 200 with a 60 mm lens, level with the model's chest.
        renderer: "warp" or "pytorch3d".
        rasterizer: instead of a renderer, makes a function that draws a `Screen` over images.
    """
    camera = camera or Camera(y=bodies.model.chest_y)
    rasterizer = rasterizer or choose_rasterizer(renderer, bodies.device)
    places = camera_places(len(bodies), distances, azimuths, elevations)
    views = Views.aimed(camera, places, bodies.device)
    return Renderer(bodies.model.skin, camera, rasterizer).draw(bodies.vertices, views)


def camera_places(
    count: int, distances: Values, azimuths: Values = 0.0, elevations: Values = 0.0
) -> torch.Tensor:
    """Check a user's values for `count` bodies, and return them as [count, K, 3] on the host."""
    given = {"distances": distances, "azimuths": azimuths, "elevations": elevations}
    checked = []
    for name, values in given.items():
        own, (low, high) = torch.atleast_1d(numbers(name, values)).cpu(), LIMITS[name]
        if own.shape[:-1] not in ((), (count,)) or not own.shape[-1]:
            raise UsageError(f"{name} must be [views] or [{count}, views], not {list(own.shape)}")
        if not ((own >= low) & (own <= high)).all():
            raise UsageError(f"{name} must be from {low:g} to {high:g}")
        checked.append(own.expand(count, -1))
    if len({own.shape[1] for own in checked} - {1}) > 1:
        raise UsageError("distances, azimuths and elevations must have one number of views")
    return torch.stack(torch.broadcast_tensors(*checked), 2)
