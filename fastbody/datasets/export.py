"""Writes a dataset as PNG, JSON and OBJ files, in the layout that the paper's authors published."""

import itertools
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from fastbody.bodies.batch import make_bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.poses import POSES, standard_pose
from fastbody.bodies.skeleton import BODY_JOINTS, SEXES
from fastbody.bodies.sources import ModelSource
from fastbody.datasets.models import model_of
from fastbody.datasets.obj import ObjFormat
from fastbody.datasets.reader import Dataset, open_dataset
from fastbody.devices import Device, core_count, map_threads
from fastbody.errors import UsageError
from fastbody.locks import locked
from fastbody.measure.names import DIMENSIONS

MESHES, IMAGES, ANNOTATIONS = PARTS = "human_body_meshes", "synthetic_images", "annotations"
STAGING = ".fastbody-export"  # inside the output, until every file is written
PUBLISHED_BETAS = 10
BATCH = 32  # meshes

_OWN_FILE = re.compile(r"subject_mesh_\d+(\.obj|\.png|_anno\.json)")


def export_dataset(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    view: int | None = None,
    meshes: bool = True,
    body_model: ModelSource = None,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> int:
    """Write a PNG and an OBJ file a mesh and a JSON file a subject. Return the number of meshes.

    Args:
        path: a dataset that `synthesize` made.
        out: the folder to write to. The files appear only once all are written.
        view: which of a mesh's images to write. By default the second, which is at 5 m.
        meshes: without them, their folders stay empty.
        body_model: the dataset's model, if it is not the built-in one and no meshes are stored.
        device: where meshes that are not stored are made.
        overwrite: replace an earlier export.
        progress: called with the number of meshes written so far, and their total.
    """
    dataset = open_dataset(path)
    count, views, *_ = dataset["image"].shape
    view = min(1, views - 1) if view is None else view
    if not 0 <= view < views:
        raise UsageError(f"the view must be 0 to {views - 1}, not {view}")
    model = None
    if meshes and "vertices" not in dataset:
        model = model_of(dataset, body_model, device)
        if model is None:
            raise UsageError(
                f"{path} stores no meshes, and was made with a {dataset.attributes['body_model']} "
                "model. Give that with --body-model, or choose --no-meshes."
            )
    batches = [slice(first, min(first + BATCH, count)) for first in range(0, count, BATCH)]
    with _staged(Path(out), overwrite) as folder:
        export = _Export(dataset, folder, view, meshes, model)
        with closing(map_threads(export.write, batches, core_count())) as written:
            for done in written:
                if progress:
                    progress(done, count)
    return count


class _Export:
    """Writes any rows of a dataset, from any thread. A `model` makes meshes that are not stored."""

    def __init__(
        self, dataset: Dataset, folder: Path, view: int, meshes: bool, model: BodyModel | None
    ) -> None:
        self._dataset, self._view, self._model = dataset, view, model
        self._sex, self._pose = dataset.read("sex"), dataset.read("pose")
        self._obj = None
        if meshes:
            faces = model.skin.faces.cpu().numpy() if model else dataset.read("faces")
            self._obj = ObjFormat(faces)

        # Each sex counts its own subjects, whose first mesh is in pose 0.
        firsts = [np.cumsum((self._sex == sex) & (self._pose == 0)) for sex in range(len(SEXES))]
        self._numbers = np.choose(self._sex, firsts)
        # Readers pair the files by sorting their names, so all numbers have one width.
        self._digits = max(4, len(str(self._numbers.max())))
        *_, height, width = dataset["image"].shape
        self._images = folder / IMAGES / f"{width}x{height}"
        self._meshes, self._annotations = folder / MESHES, folder / ANNOTATIONS
        for pose, sex in itertools.product(range(len(POSES)), SEXES):
            for posed in (self._images, self._meshes):
                (posed / f"pose{pose}" / sex).mkdir(parents=True)
            (self._annotations / sex).mkdir(parents=True, exist_ok=True)

    def write(self, rows: slice) -> int:
        """Write the files of `rows`, and return where they end."""
        images = self._dataset.read("image", (rows, self._view))
        betas, dimensions = (self._dataset.read(name, rows) for name in ("betas", "dimensions"))
        vertices = self._vertices(rows, betas) if self._obj else ()
        for index, row in enumerate(range(rows.start, rows.stop)):
            name, sex = f"subject_mesh_{self._numbers[row]:0{self._digits}}", SEXES[self._sex[row]]
            place = Path(f"pose{self._pose[row]}", sex)
            Image.fromarray(images[index]).save(self._images / place / f"{name}.png")
            if self._obj:
                (self._meshes / place / f"{name}.obj").write_bytes(self._obj(vertices[index]))
            if self._pose[row] == 0:
                text = _annotation(betas[index].tolist(), dimensions[index].tolist())
                (self._annotations / sex / f"{name}_anno.json").write_text(text)
        return rows.stop

    def _vertices(self, rows: slice, betas: np.ndarray) -> np.ndarray:
        if self._model is None:
            return self._dataset.read("vertices", rows)
        if "rotations" in self._dataset:
            poses = self._dataset.read("rotations", rows)
        else:
            poses = np.stack([standard_pose(pose, BODY_JOINTS) for pose in self._pose[rows]])
        return make_bodies(betas, self._sex[rows], poses, model=self._model).vertices.cpu().numpy()


def _annotation(betas: list[float], dimensions: list[float]) -> str:
    labels = [value if math.isfinite(value) else None for value in dimensions]  # JSON has no NaN
    content = {
        "betas": [(betas + [0.0] * PUBLISHED_BETAS)[:PUBLISHED_BETAS]],
        "human_dimensions": dict(zip(DIMENSIONS, labels, strict=True)),
    }
    return json.dumps(content | ({"all_betas": [betas]} if len(betas) > PUBLISHED_BETAS else {}))


@contextmanager
def _staged(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder, whose parts move into `out` on success and are deleted otherwise."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is not a folder")
    staging = out / STAGING
    with locked(out / f"{STAGING}.lock"):
        try:
            _replaceable(out, overwrite)
            shutil.rmtree(staging, ignore_errors=True)  # of a run that was killed
            yield staging / "new"
            for old in _replaceable(out, overwrite):
                old.rename(staging / old.name)
            for part in PARTS:
                (staging / "new" / part).rename(out / part)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _replaceable(out: Path, overwrite: bool) -> list[Path]:
    """Return the parts of an earlier export that must make way, or raise if they may not."""
    parts = [out / part for part in PARTS if os.path.lexists(out / part)]
    if parts and not overwrite:
        raise UsageError(f"{parts[0]} exists; --overwrite replaces it")
    for entry in itertools.chain(parts, *(part.rglob("*") for part in parts)):
        if entry.is_symlink() or not (entry.is_dir() or _OWN_FILE.fullmatch(entry.name)):
            raise UsageError(
                f"{entry} is no part of an export, so {out} is left alone; choose another --out"
            )
    return parts
