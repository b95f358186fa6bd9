"""Hands bodies and cameras to pytorch3d."""

from typing import Any

import torch

from fastbody.backends import import_backend
from fastbody.bodies.batch import Bodies, Values
from fastbody.devices import upload
from fastbody.render.camera import Camera
from fastbody.render.images import camera_places
from fastbody.render.look import LIGHTING
from fastbody_kernels.lighting import light_vertices, vertex_normals


def plain_greys(bodies: Bodies) -> torch.Tensor:
    """The grey level [B, V] of each vertex in the paper's light."""
    points = bodies.vertices[..., None]
    lights = upload(LIGHTING.row(), bodies.device).expand(len(bodies), -1)[..., None]
    return light_vertices(points, vertex_normals(points, bodies.model.skin.fans), lights)[..., 0]


def to_pytorch3d(
    bodies: Bodies, distances: Values = (5.0,), *, camera: Camera | None = None
) -> tuple[Any, Any]:
    """Return pytorch3d's `Meshes` and `PerspectiveCameras` for what `render_bodies` would draw.

    Both hold B x K entries, by body and then by view. The vertex colours are the lit greys, from 0
    to 1, so ambient light alone gives fastbody's look.

    Args:
        bodies: taken in their own pose.
        distances: metres from the camera, as [K] for all bodies or [B, K].
        camera: by default a 60 mm lens, level with the model's chest.
    """
    structures, renderer = map(import_backend, ("pytorch3d.structures", "pytorch3d.renderer"))
    camera = camera or Camera(y=bodies.model.chest_y)
    metres = upload(camera_places(len(bodies), distances)[..., 0], bodies.device)
    count, views = metres.numel(), metres.shape[1]

    greys = plain_greys(bodies) / 255
    meshes = structures.Meshes(
        bodies.vertices.repeat_interleave(views, 0),
        bodies.faces.long().expand(count, -1, -1),
        renderer.TexturesVertex(greys.repeat_interleave(views, 0)[..., None].repeat(1, 1, 3)),
    )
    # pytorch3d's view runs left, up and forward, and it multiplies points from the right.
    frames = camera.extrinsics(metres.flatten())
    frames[:, :2] *= -1
    kind = renderer.OrthographicCameras if camera.orthographic else renderer.PerspectiveCameras
    cameras = kind(
        focal_length=2 * float(camera.intrinsics[0, 0]) / camera.size,
        R=frames[..., :3].mT,
        T=frames[..., 3],
        device=bodies.device,
    )
    return meshes, cameras
