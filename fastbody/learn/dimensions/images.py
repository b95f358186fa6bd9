"""A dataset's images and their labels, for torch."""

import copy
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch

from fastbody.bodies.poses import POSES
from fastbody.bodies.skeleton import SEXES
from fastbody.datasets.models import scene_of
from fastbody.datasets.reader import Dataset, open_dataset
from fastbody.errors import UsageError
from fastbody.render.scene import Scene

if TYPE_CHECKING:
    from fastbody.learn.dimensions.feeding import Batches

SPARSE, DENSE = "sparse", "dense"  # the fixed distances, and the drawn ones


class Sample(NamedTuple):
    """One input and its labels, or with a leading dimension a batch of them."""

    image: torch.Tensor  # uint8 [channels, size, size]
    distance: torch.Tensor  # metres
    dimensions: torch.Tensor  # [8], metres


@dataclass(frozen=True)
class Selection:
    """Which images count, and what makes one input."""

    sex: str | None = None
    pose: int | None = None
    distance: str | float | None = None  # metres, SPARSE or DENSE
    together: bool = False  # the angles at one distance are the channels of one input

    def __post_init__(self) -> None:
        if self.sex is not None:
            word = str(SEXES[int(self.sex)] if self.sex in (0, 1) else self.sex).lower()
            if word not in SEXES:
                raise UsageError(f"sex must be female or male, not {self.sex!r}")
            object.__setattr__(self, "sex", word)
        if self.pose not in (None, *range(len(POSES))):
            raise UsageError(f"pose must be 0 or 1, not {self.pose!r}")
        if self.distance is not None:
            word = str(self.distance).lower()
            try:
                kind = word if word in (SPARSE, DENSE) else float(word.removesuffix("m"))
            except ValueError:
                raise UsageError(
                    f"distance must be in metres, {SPARSE} or {DENSE}, not {self.distance!r}"
                ) from None
            object.__setattr__(self, "distance", kind)

    def channels(self, scene: Scene) -> int:
        return scene.angles if self.together else 1

    def views(self, scene: Scene) -> np.ndarray:
        """The first view of each of a mesh's inputs."""
        spans = scene.spans("distances")
        kinds = [(None, SPARSE, near) if near == far else (None, DENSE) for near, far in spans]
        chosen = np.repeat([self.distance in kind for kind in kinds], scene.angles)
        return np.flatnonzero(chosen)[:: self.channels(scene)]

    def meshes(self, sex: np.ndarray, pose: np.ndarray) -> np.ndarray:
        chosen = np.full(len(sex), True) if self.sex is None else sex == SEXES.index(self.sex)
        return np.flatnonzero(chosen if self.pose is None else chosen & (pose == self.pose))

    def __str__(self) -> str:
        distance = f"{self.distance:g} m" if isinstance(self.distance, float) else self.distance
        parts = self.sex, f"pose {self.pose}" * (self.pose is not None), distance
        return ", ".join(filter(None, (*parts, "angles together" * self.together))) or "all"


class ImageDataset(torch.utils.data.Dataset[Sample]):
    """The images of a dataset, by mesh and then by view. It works in a DataLoader's workers.

    The arrays `mesh`, `view`, `subject`, `distance` and `dimensions` have a row an item. Subjects
    that a table names as one person share one `subject`.

    Args:
        dataset: a path, or what `open_dataset` returned.
        sex: "female" or "male".
        pose: 0 or 1.
        distance: a fixed one in metres, "sparse" for all fixed ones, "dense" for the drawn ones.
        together: stack the angles at each distance, such as front and side, as one item's channels.
        unlabelled: also keep subjects that lack a label.
    """

    def __init__(
        self,
        dataset: str | os.PathLike[str] | Dataset,
        *,
        sex: str | None = None,
        pose: int | None = None,
        distance: str | float | None = None,
        together: bool = False,
        unlabelled: bool = False,
    ) -> None:
        self.selection = Selection(sex, pose, distance, together)
        self.source = source = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
        self.scene = scene_of(source)
        self.channels = self.selection.channels(self.scene)
        meshes = self.selection.meshes(source.read("sex"), source.read("pose"))
        views, labels = self.selection.views(self.scene), source.read("dimensions")
        whole = np.isfinite(labels[meshes]).all(1) | unlabelled
        if not whole.all():
            logging.getLogger("fastbody").warning(
                "Leaving out %d meshes of %s that lack a label.", (~whole).sum(), source.path
            )
        self.mesh, self.view = np.repeat(meshes[whole], len(views)), np.tile(views, whole.sum())
        if not len(self.mesh):
            distances = ", ".join(map(str, self.scene.settings()["distances"]))
            raise UsageError(
                f"{source.path} has no images of this kind: {self.selection}. "
                f"Its distances are {distances}."
            )
        self.subject, self.dimensions = source.people()[self.mesh // len(POSES)], labels[self.mesh]
        self.distance = source.read("distance")[self.mesh, self.view]

    def __len__(self) -> int:
        return len(self.mesh)

    def __getitem__(self, index: int) -> Sample:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        return list(map(Sample, *self.read(np.asarray(indices))))

    def subset(self, rows: np.ndarray | slice) -> Self:
        """The items at some indices, or under a mask."""
        part = copy.copy(self)
        for name in ("mesh", "view", "subject", "distance", "dimensions"):
            setattr(part, name, getattr(self, name)[rows])
        return part

    @property
    def population(self) -> list[str | None]:
        """What decides the kind of bodies."""
        return list(
            map(self.source.attributes.get, ("body_model_hash", "population", "table_hash"))
        )

    @property
    def item_bytes(self) -> int:
        return self.channels * self.scene.size**2

    def read(self, rows: np.ndarray) -> Sample:
        """Read the items `rows` as one batch."""
        meshes, views, size = self.mesh[rows], self.view[rows], self.scene.size
        images = np.empty((len(rows), self.channels, size, size), np.uint8)
        for view in np.unique(views):
            own = views == view
            images[own] = self.source.read(
                "image", (meshes[own], slice(view, view + self.channels))
            )
        return Sample(*map(torch.from_numpy, (images, self.distance[rows], self.dimensions[rows])))

    def batches(
        self,
        size: int,
        *,
        seed: int = 0,
        device: str | torch.device = "auto",
        memory: float | None = None,
    ) -> "Batches":
        """The fast path: shuffled batches on the device, from at most `memory` gigabytes."""
        from fastbody.learn.dimensions.feeding import stored_batches

        return stored_batches(self, size, seed, device, memory)
