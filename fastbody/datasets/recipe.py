"""What a synthetic dataset holds, and how any one shard of it is made."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

import fastbody
from fastbody import randomness
from fastbody.bodies.model import BodyModel
from fastbody.bodies.population import beta_count
from fastbody.bodies.poses import POSES
from fastbody.datasets.schema import FORMAT, FORMAT_VERSION, PERSON, SCRATCH, Array
from fastbody.datasets.subjects import Column, Subjects
from fastbody.datasets.writer import Writer
from fastbody.devices import upload
from fastbody.measure.dimensions import measure_meshes, standard_meshes
from fastbody.measure.names import DIMENSIONS
from fastbody.render.camera import Camera
from fastbody.render.images import Renderer, choose_rasterizer
from fastbody.render.look import BACKGROUND, LIGHTING
from fastbody.render.scene import Scene
from fastbody.scans.names import FEATURES
from fastbody_kernels.projection import SAMPLES

if TYPE_CHECKING:
    pass

SHARD_MESHES = 128
SHARD_PEOPLE = 65536  # of a column
FIXED_DISTANCES = (4.0, 5.0, 6.0)
DRAWN_DISTANCES, DISTANCE_RANGE = 3, (4.2, 7.2)
VIEWS = len(FIXED_DISTANCES) + DRAWN_DISTANCES
# No label may take the name of an array, a dimension or a descriptor.
RESERVED = {
    "image",
    "distance",
    "dimensions",
    "subject",
    "pose",
    "sex",
    "betas",
    "vertices",
    "faces",
}
RESERVED |= {"mesh", "view", "y", "x", "dimension", "beta", "vertex", "xyz", "face", "corner"}
RESERVED |= {PERSON, *FEATURES}


class Recipe:
    """Everything that decides a dataset's content. Any shard can be made alone, in any thread."""

    def __init__(
        self,
        model: BodyModel,
        subjects: Subjects,
        n: int,
        seed: int,
        meshes: bool,
        features: bool,
        renderer: str,
        scene: Scene,
    ) -> None:
        self.model, self.n, self.seed, self.meshes = model, n, seed, meshes
        self.subjects, self.features, self.renderer = subjects, features, renderer
        self.scene, self.views = scene, VIEWS
        self.people = -(-n // len(POSES))
        self.camera = Camera(y=model.chest_y)
        rasterizer = choose_rasterizer(renderer, model.device)
        self._renderer = Renderer(model.skin, self.camera, rasterizer)

    def settings(self) -> dict[str, Any]:
        descriptors = {}
        if self.features:
            from fastbody.scans.descriptors import settings

            descriptors = settings()
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "fastbody_version": fastbody.__version__,
            "n": self.n,
            "seed": self.seed,
            "meshes": self.meshes,
            "features": self.features,
            **descriptors,
            "device": self.model.device.type,
            "body_model": self.model.name,
            "body_model_hash": self.model.hash,
            "population": self.subjects.population,
            **self.subjects.settings(),
            "renderer": self.renderer,
            "camera": asdict(self.camera),
            "samples_per_pixel": SAMPLES**2,
            "background": BACKGROUND,
            "lighting": LIGHTING._asdict(),
            "fixed_distances": FIXED_DISTANCES,
            "distance_range": DISTANCE_RANGE,
        }

    def arrays(self) -> dict[str, Array]:
        def per_mesh(dtype: str, chunk: Any = None, note: Any = None, **sizes: int) -> Array:
            return Array(dtype, {"mesh": self.n, **sizes}, SHARD_MESHES, chunk, note or {})

        size, metres = self.camera.size, {"units": "m"}
        arrays = {
            "image": per_mesh("uint8", (1, 1, size, size), view=VIEWS, y=size, x=size),
            "distance": per_mesh("float32", note=metres, view=VIEWS),
            "dimensions": per_mesh("float32", note=metres, dimension=len(DIMENSIONS)),
            "subject": per_mesh("int64"),
            "pose": per_mesh("uint8", note={"description": "0 is the T-pose, 1 has lowered arms"}),
            "sex": per_mesh("uint8", note={"description": "0 is female, 1 is male"}),
            "betas": per_mesh("float32", beta=beta_count(self.model, self.subjects.population)),
        }
        if self.meshes:
            count, faces = self.model.vertex_count, len(self.model.skin.faces)
            arrays["vertices"] = per_mesh("float32", (1, count, 3), metres, vertex=count, xyz=3)
            arrays["faces"] = Array("int32", {"face": faces, "corner": 3})
        columns = self.subjects.columns()
        if self.features:
            columns |= dict.fromkeys(FEATURES, Column("float32"))
            sizes = {PERSON: self.people, "feature": len(FEATURES)}
            arrays[SCRATCH] = Array("float32", sizes, SHARD_MESHES // len(POSES))
        for name, (dtype, description) in columns.items():
            note = {"description": description} if description else {}
            arrays[name] = Array(
                dtype, {PERSON: self.people}, min(self.people, SHARD_PEOPLE), None, note
            )
        return arrays

    def write_columns(self, writer: Writer) -> None:
        """Store what is held once a subject, when all shards are there."""
        for shard, first in enumerate(range(0, self.people, SHARD_PEOPLE)):
            people = range(first, min(first + SHARD_PEOPLE, self.people))
            columns = dict(self.subjects.values(people))
            if self.features:
                columns |= zip(FEATURES, writer.read_scratch(people).T, strict=True)
            writer.write_columns(shard, columns)

    def rows(self, shard: int) -> range:
        return range(shard * SHARD_MESHES, min((shard + 1) * SHARD_MESHES, self.n))

    def make(self, shard: int) -> dict[str, torch.Tensor]:
        """Queue one shard's work on the device, and return its arrays without waiting."""
        rows, poses, device = self.rows(shard), len(POSES), self.model.device
        subjects = range(rows.start // poses, -(-rows.stop // poses))
        bodies = self.subjects.bodies(subjects)
        distances = torch.from_numpy(self._distances(subjects))
        cameras = self.camera.matrices(upload(distances, device))
        size = self.camera.size
        images = cameras.new_empty((len(distances), VIEWS, size, size), dtype=torch.uint8)

        zero, one = standard_meshes(bodies)
        dimensions = measure_meshes(zero, one, self.model.skin).values
        vertices = torch.stack([zero.vertices, one.vertices], dim=1).flatten(0, 1)
        self._renderer.draw(vertices, cameras, images)

        per_subject = {
            "dimensions": dimensions,
            "sex": bodies.sex.byte(),
            "betas": bodies.betas,
        }
        made = {name: values.repeat_interleave(poses, 0) for name, values in per_subject.items()}
        numbers = torch.arange(rows.start, rows.stop)
        made |= {"subject": numbers // poses, "pose": (numbers % poses).byte()}
        made |= {"image": images, "distance": distances}
        if self.meshes:
            made["vertices"] = vertices
        made = {name: values[: len(rows)] for name, values in made.items()}
        if self.features:
            from fastbody.scans.synthetic import describe_bodies

            made[SCRATCH] = describe_bodies(bodies)
        return made

    def _distances(self, subjects: range) -> np.ndarray:
        """float32 [meshes, VIEWS]."""
        count, (near, far) = len(POSES) * DRAWN_DISTANCES, DISTANCE_RANGE
        shares = randomness.uniform(self.seed, randomness.Purpose.DISTANCE, subjects, count)
        drawn = near + (far - near) * shares.reshape(-1, DRAWN_DISTANCES)
        return np.hstack([np.tile(FIXED_DISTANCES, (len(drawn), 1)), drawn], dtype=np.float32)
