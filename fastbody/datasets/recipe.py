"""What a synthetic dataset holds, and how any one shard of it is made."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch

import fastbody
from fastbody.bodies.model import BodyModel
from fastbody.bodies.population import beta_count
from fastbody.bodies.poses import POSES
from fastbody.datasets.schema import FORMAT, FORMAT_VERSION, PERSON, SCRATCH, Array
from fastbody.datasets.studio import METRES, Studio, fields
from fastbody.datasets.subjects import Column, Subjects
from fastbody.datasets.writer import Writer
from fastbody.render.look import BACKGROUND, LIGHTING
from fastbody.render.scene import Scene
from fastbody.scans.names import FEATURES
from fastbody_kernels.projection import SAMPLES

if TYPE_CHECKING:
    pass

SHARD_MESHES = 128
SHARD_PEOPLE = 65536  # of a column
SHARD_BYTES = 1 << 27  # of its pixels, unless two meshes have more
# No label may take the name of an array, a dimension or a descriptor.
_EVERY = fields(Scene(azimuths=1, pose_jitter=1, outputs="all"), 0, 0)
RESERVED = {*_EVERY, *(name for field in _EVERY.values() for name in field.sizes)}
RESERVED |= {"mesh", "vertices", "faces", "vertex", "face", "corner", PERSON, *FEATURES}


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
        self.scene, self.views = scene, scene.view_count
        self.people = -(-n // len(POSES))
        self._studio = Studio(model, scene, seed, renderer)
        self._fields = fields(scene, beta_count(model, subjects.population), len(model.parents))
        fitting = SHARD_BYTES // sum(field.row_bytes for field in self._fields.values())
        self._shard = min(SHARD_MESHES, 1 << max(1, fitting.bit_length() - 1))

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
            "camera": asdict(self._studio.camera),
            "samples_per_pixel": SAMPLES**2,
            "background": BACKGROUND,
            "lighting": LIGHTING._asdict(),
            "scene": self.scene.settings(),
        }

    def arrays(self) -> dict[str, Array]:
        arrays = {}
        for name, (dtype, sizes, note) in self._fields.items():
            chunk = (1, 1, *list(sizes.values())[1:]) if "y" in sizes else None
            arrays[name] = Array(dtype, {"mesh": self.n, **sizes}, self._shard, chunk, note)
        if self.meshes:
            count, faces = self.model.vertex_count, len(self.model.skin.faces)
            sizes = {"mesh": self.n, "vertex": count, "xyz": 3}
            arrays["vertices"] = Array("float32", sizes, self._shard, (1, count, 3), METRES)
            arrays["faces"] = Array("int32", {"face": faces, "corner": 3})
        columns = self.subjects.columns()
        if self.features:
            columns |= dict.fromkeys(FEATURES, Column("float32"))
            sizes = {PERSON: self.people, "feature": len(FEATURES)}
            arrays[SCRATCH] = Array("float32", sizes, self._shard // len(POSES))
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
        return range(shard * self._shard, min((shard + 1) * self._shard, self.n))

    def make(self, shard: int) -> dict[str, torch.Tensor]:
        """Queue one shard's work on the device, and return its arrays without waiting."""
        rows, poses = self.rows(shard), len(POSES)
        subjects = range(rows.start // poses, -(-rows.stop // poses))
        bodies = self.subjects.bodies(subjects)
        made = {
            name: own[: len(rows)] for name, own in self._studio.shoot(bodies, subjects).items()
        }
        if not self.meshes:
            del made["vertices"]
        if self.features:
            from fastbody.scans.synthetic import describe_bodies

            made[SCRATCH] = describe_bodies(bodies)
        return made
