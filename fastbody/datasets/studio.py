"""Poses, measures and renders subjects in a scene, for a dataset or for a stream."""

import math
from typing import NamedTuple

import numpy as np
import torch

from fastbody.bodies.batch import Bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.poses import POSES
from fastbody.bodies.skeleton import BODY_JOINTS, Joint
from fastbody.devices import upload
from fastbody.measure.dimensions import Meshes, measure_meshes, standard_meshes
from fastbody.measure.names import DIMENSIONS
from fastbody.render.images import Renderer, Views, choose_rasterizer
from fastbody.render.scene import Scene
from fastbody.render.variety import Chance, paint_walls

METRES, DEGREES = {"units": "m"}, {"units": "degree"}
PARTS = "background", *(joint.name.lower() for joint in list(Joint)[:BODY_JOINTS])


class Field(NamedTuple):
    """An array with a row a mesh."""

    dtype: str
    sizes: dict[str, int]  # of its other dimensions
    note: dict[str, str]

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.sizes.values())


def fields(scene: Scene, betas: int, joints: int) -> dict[str, Field]:
    """What `Studio.shoot` returns."""

    def field(dtype: str, note: str | dict[str, str] = "", /, **sizes: int) -> Field:
        return Field(
            dtype, sizes, {"description": note} if isinstance(note, str) and note else note or {}
        )

    view, outputs = {"view": scene.view_count}, scene.outputs
    pixels = view | {"y": scene.size, "x": scene.size}
    turned = any(
        span != (0, 0) for name in ("azimuths", "elevations") for span in scene.spans(name)
    )
    every = {
        "image": field("uint8", **pixels),
        "distance": field("float32", METRES, **view),
        "dimensions": field("float32", METRES, dimension=len(DIMENSIONS)),
        "subject": field("int64"),
        "pose": field("uint8", "0 is the T-pose, 1 has lowered arms"),
        "sex": field("uint8", "0 is female, 1 is male"),
        "betas": field("float32", beta=betas),
        "azimuth": turned and field("float32", DEGREES, **view),
        "elevation": turned and field("float32", DEGREES, **view),
        "rotations": scene.pose_jitter and field("float32", "axis-angle", joint=joints, xyz=3),
        "silhouette": "silhouette" in outputs and field("uint8", "1 on the body", **pixels),
        "depth": "depth" in outputs and field("float32", METRES, **pixels),
        "normals": "normals" in outputs
        and field("float16", "in the camera's frame", **pixels, xyz=3),
        "parts": "parts" in outputs and field("uint8", f"from 0: {', '.join(PARTS)}", **pixels),
    }
    if "joints" in outputs:
        every["joints_3d"] = field("float32", METRES, joint=joints, xyz=3)
        every["joints_2d"] = field("float32", "column and row", **view, joint=joints, uv=2)
    if "cameras" in outputs:
        every["intrinsics"] = field("float32", **view, matrix_row=3, xyz=3)
        every["extrinsics"] = field("float32", **view, matrix_row=3, xyzw=4)
    return {name: own for name, own in every.items() if isinstance(own, Field)}


class Studio:
    """Any thread may use it."""

    def __init__(self, model: BodyModel, scene: Scene, seed: int, renderer: str = "warp") -> None:
        self._model, self._scene, self._seed = model, scene, seed
        self.camera, self._names = scene.camera(model.chest_y), set(fields(scene, 0, 0))
        self._renderer = Renderer(
            model.skin, self.camera, choose_rasterizer(renderer, model.device)
        )

    def shoot(self, bodies: Bodies, subjects: range) -> dict[str, torch.Tensor]:
        """Queue the work on the device, and return the `fields` and `vertices` without waiting."""
        device, poses = self._model.device, len(POSES)
        chance, standard = Chance(self._scene, self._seed, subjects), standard_meshes(bodies)
        per_subject = {
            "dimensions": measure_meshes(*standard, self._model.skin).values,
            "sex": bodies.sex.byte(),
            "betas": bodies.betas,
        }
        made = {name: values.repeat_interleave(poses, 0) for name, values in per_subject.items()}
        numbers = torch.arange(poses * subjects.start, poses * subjects.stop, device=device)
        made |= {"subject": numbers // poses, "pose": (numbers % poses).byte()}
        if self._scene.pose_jitter:
            rotations = _in_turn(*(bodies.in_pose(number).pose for number in range(poses)))
            rotations[:, :BODY_JOINTS] += upload(chance.jitter(), device)
            posed = Bodies(self._model, made["sex"].int(), made["betas"], rotations)
            meshes, made["rotations"] = Meshes(posed.vertices, posed.joints), rotations
        else:
            meshes = Meshes(*map(_in_turn, *standard))

        places, lights = chance.places(), chance.lights()
        views, knots = Views.aimed(self.camera, places, device, lights), chance.knots(lights)
        made |= zip(
            ("distance", "azimuth", "elevation"), upload(places, device).unbind(2), strict=True
        )
        if knots is None:
            made["image"] = self._renderer.draw(meshes.vertices, views)
        else:
            greys, size = upload(knots, device), self.camera.size
            made["image"] = self._renderer.draw(
                meshes.vertices, views, lambda rows, view: paint_walls(greys[rows, view], size)
            )
        made |= self._extras(meshes, views, places)
        kept = {name: values.contiguous() for name, values in made.items() if name in self._names}
        return kept | {"vertices": meshes.vertices}

    def _extras(
        self, meshes: Meshes, views: Views, places: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        outputs, made, device = set(self._scene.outputs), {}, self._model.device
        wanted = outputs & {"depth", "normals"} | (
            {"labels"} if outputs & {"silhouette", "parts"} else set()
        )
        if wanted:
            made = self._renderer.maps(meshes.vertices, views, wanted)
        if "labels" in made:
            made |= {"parts": made["labels"], "silhouette": made["labels"].clamp(max=1)}
        if "joints" in outputs:
            cameras = views.cameras[:, :, None]
            seen = (cameras[..., :3] * meshes.joints[:, None, :, None]).sum(4) + cameras[..., 3]
            flat = seen[..., :2] if self.camera.orthographic else seen[..., :2] / seen[..., 2:]
            made |= {
                "joints_3d": meshes.joints,
                "joints_2d": flat.where(seen[..., 2:] > 0, math.nan),
            }
        if "cameras" in outputs:
            made["intrinsics"] = upload(self.camera.intrinsics, device).expand(*places.shape, 3)
            made["extrinsics"] = upload(self.camera.extrinsics(*places.unbind(2)), device)
        return made


def _in_turn(*poses: torch.Tensor) -> torch.Tensor:
    """Each subject's rows together."""
    return torch.stack(poses, dim=1).flatten(0, 1)
