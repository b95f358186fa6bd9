"""A trained model: its scaling, its linear path and its network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from fastbody.devices import upload
from fastbody.errors import FastbodyError
from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.inputs import Scaling
from fastbody.learn.composition.names import INPUT_COUNT, SCANNED, STATED, TARGETS, Selection
from fastbody.learn.composition.network import PartToGlobal
from fastbody.learn.composition.recipes import RECIPES, Recipe
from fastbody.learn.composition.ridge import TERM_COUNT, terms
from fastbody.learn.runs import Run
from fastbody.learn.tensors import Tensors, under_prefix, with_prefix

MODEL_VERSION = 1
CHUNK = 8192  # rows
SCALING = {
    "mean": (INPUT_COUNT,),
    "gain": (INPUT_COUNT,),
    "heeded": (len(STATED),),
    "guesses": (SCANNED.stop + 1, len(STATED)),
}
OWN = {"linear": (TERM_COUNT, len(TARGETS)), "spread": (len(TARGETS),)}


def split_inputs(inputs: np.ndarray, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    """[N, inputs] as the parts' [N, 5, width] and the demographics [N, D]."""
    return inputs[:, selection.part_columns], inputs[:, SCANNED.stop :]


@dataclass(frozen=True)
class Model:
    """It predicts `unit * (terms(inputs) @ linear + spread * network(inputs))`.

    The unit is the body's weight for a guided recipe. For the paper's it is one kilogram, and
    `linear` holds only each target's mean.
    """

    recipe: Recipe
    selection: Selection
    scaling: Scaling
    linear: np.ndarray
    spread: np.ndarray  # zero for a target that it never learned
    state: Tensors | None = None  # of the network; without one, only the linear path predicts

    def predict(self, cohort: Cohort, device: torch.device) -> np.ndarray:
        """[N, TARGETS] in kilograms, and NaN for a target that it never learned."""
        masses = np.empty((len(cohort), len(TARGETS)))
        for start in range(0, len(cohort), CHUNK):
            rows = slice(start, start + CHUNK)
            inputs, weights = self.scaling.apply(cohort[rows])
            masses[rows] = self.outputs(inputs, device)
            if self.recipe.guided:
                masses[rows] *= weights[:, None]
        return np.where(self.spread > 0, masses.clip(min=0), np.nan)

    def outputs(self, inputs: np.ndarray, device: torch.device) -> np.ndarray:
        outputs = terms(inputs) @ self.linear
        if self.state is not None:
            arrays = split_inputs(inputs, self.selection)
            parts, demographics = (upload(array, device)[None] for array in arrays)
            with torch.no_grad():
                learned = self.network(device)(parts.transpose(1, 2), demographics)
            outputs += self.spread * learned[0].cpu().numpy()
        return outputs

    def network(self, device: torch.device) -> PartToGlobal:
        assert self.state is not None
        with torch.device("meta"):
            network = PartToGlobal(self.recipe.layout, 1, self.selection.part_columns.shape[1])
        network.load_state_dict(self.state, assign=True)
        return network.to(device, torch.float32)

    def tensors(self) -> Tensors:
        arrays = {name: getattr(self.scaling, name) for name in SCALING}
        arrays |= {name: getattr(self, name) for name in OWN}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return tensors | with_prefix("network", self.state or {})

    def description(self) -> dict[str, Any]:
        return {"model_version": MODEL_VERSION, "ethnicities": self.scaling.groups}

    @classmethod
    def load(cls, run: Run) -> Self:
        if (version := run.model.get("model_version")) != MODEL_VERSION:
            raise FastbodyError(f"{run.path} has model version {version}; upgrade fastbody")
        with run.explained():
            recipe, tensors = RECIPES[run.settings["arch"]], run.weights()
            scaled, own = (
                [tensors[name].double().view(shape).numpy() for name, shape in shapes.items()]
                for shapes in (SCALING, OWN)
            )
            scaling = Scaling(tuple(map(str, run.model["ethnicities"])), recipe.guided, *scaled)
            state = under_prefix("network", tensors)
            model = cls(recipe, recipe.selection, scaling, own[0], own[1], state)
            model.network(torch.device("cpu"))
        return model
