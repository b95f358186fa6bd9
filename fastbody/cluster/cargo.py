"""Carries a recipe to workers, which need neither the body model's files nor the table."""

import dataclasses
from typing import Any, cast

import torch

from fastbody.bodies.batch import Bodies, make_bodies
from fastbody.bodies.model import BodyModel
from fastbody.datasets.recipe import Recipe
from fastbody.datasets.subjects import Drawn, Subjects


class PackedRecipe:
    """On the host, whatever the sender's device. Of a table it holds only the fitted shapes."""

    def __init__(self, recipe: Recipe) -> None:
        host = torch.device("cpu")
        self._model = _moved(recipe.model, host)
        self._population = recipe.subjects.population
        self._n, self._seed = recipe.n, recipe.seed
        self._options = recipe.meshes, recipe.features, recipe.renderer, recipe.scene
        self._fitted = None
        if not isinstance(recipe.subjects, Drawn):
            bodies = recipe.subjects.bodies(range(recipe.people))
            self._fitted = bodies.betas.cpu().numpy(), bodies.sex.cpu().numpy()

    def unpack(self, device: torch.device) -> Recipe:
        model: BodyModel = dataclasses.replace(
            _moved(self._model, device), resting_pose=self._model.resting_pose
        )
        if self._fitted:
            betas, sex = (values.copy() for values in self._fitted)  # Ray's are read-only
            subjects = cast(
                Subjects, _Fitted(make_bodies(betas, sex, model=model), self._population)
            )
        else:
            subjects = Drawn(model, self._seed, self._population)
            subjects.prepare()
        return Recipe(model, subjects, self._n, self._seed, *self._options)


class _Fitted:
    """As much of `Subjects` as a shard needs."""

    def __init__(self, bodies: Bodies, population: str) -> None:
        self._bodies, self.population = bodies, population

    def bodies(self, subjects: range) -> Bodies:
        return self._bodies[subjects.start : subjects.stop]


def _moved(value: Any, device: torch.device) -> Any:
    """A copy with every tensor on `device`."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return dataclasses.replace(value, **_moved(fields, device))
    if isinstance(value, dict):
        return {key: _moved(own, device) for key, own in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_moved(own, device) for own in value])
    return value
