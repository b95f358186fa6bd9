"""Fits a model to each of several sets of rows, with all their networks in one batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fastbody.devices import floats, upload
from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.inputs import Scaling, mean_and_sd, rescan_errors
from fastbody.learn.composition.model import Model, split_inputs
from fastbody.learn.composition.names import INPUT_COUNT, REGIONS, SCANNED, TARGETS, Selection
from fastbody.learn.composition.network import PartToGlobal
from fastbody.learn.composition.recipes import Recipe
from fastbody.learn.composition.ridge import TERM_COUNT, fit_ridge, terms
from fastbody.learn.loop import Progress, fit, seeded

REGIONAL_WEIGHT = 1.0  # the paper's lambda

Batch = tuple[torch.Tensor, ...]  # parts, demographics, targets and their weights in the loss


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    selection: Selection
    epochs: int
    seed: int
    device: torch.device
    init: Model | None = None

    def cross_validate(
        self,
        cohort: Cohort,
        folds: np.ndarray,
        checkpoint: Path | None = None,
        progress: Progress | None = None,
    ) -> tuple[list[Model], np.ndarray]:
        """A model for each fold and its losses [epochs, folds]. Fold -1 is never held out."""
        others = [cohort[folds != fold] for fold in range(folds.max() + 1)]
        return self.fit(others, checkpoint, progress)

    def fit(
        self,
        cohorts: Sequence[Cohort],
        checkpoint: Path | None = None,
        progress: Progress | None = None,
    ) -> tuple[list[Model], np.ndarray]:
        """A model for each cohort, which depends on no other's rows, and their losses."""
        recipe, models = self.recipe, [self.start(cohort) for cohort in cohorts]
        feed = _Feed(self, models, cohorts)
        with seeded(self.seed, self.device):
            network = self._network(models).to(self.device)
        optimizer = torch.optim.Adam(
            network.parameters(), recipe.tuning_rate if self.init else recipe.rate, fused=True
        )
        if recipe.anchor:
            _anchor(optimizer, [recipe.anchor / c.subject_count for c in cohorts], self.device)

        def loss(batch: Batch) -> torch.Tensor:
            parts, demographics, targets, weights = batch
            return ((network(parts, demographics) - targets).square() * weights).sum((1, 2))

        history = fit(
            network,
            optimizer,
            feed.batches,
            loss,
            epochs=self.epochs,
            steps=feed.steps,
            schedule=recipe.schedule,
            checkpoint=checkpoint,
            progress=progress,
        )
        return [replace(m, state=network.member(i)) for i, m in enumerate(models)], history.losses

    def start(self, cohort: Cohort) -> Model:
        """All but the network's training: the scaling, and the linear path."""
        recipe, init = self.recipe, self.init
        earlier = init.scaling if init else None
        scaling = Scaling.fit(cohort, self.selection.mask, recipe.guided, earlier)
        inputs, targets = _examples(scaling, cohort, recipe)
        linear, spread = np.zeros((TERM_COUNT, len(TARGETS))), np.zeros(len(TARGETS))
        model = init or Model(recipe, self.selection, scaling, linear.copy(), spread)
        left, learned = targets - model.outputs(inputs, self.device), model.spread > 0
        if not recipe.guided:
            linear[-1] = mean_and_sd(left)[0]
        for correcting in {False, True} if recipe.guided else ():
            if (own := learned == correcting).any():
                linear[:, own] = fit_ridge(inputs, left[:, own], scaling.noise(), correcting)
        if not learned.all():
            scatter = mean_and_sd(left - terms(inputs) @ linear)[1]
            spread = np.where(cohort.labelled, scatter.clip(min=1e-6), 0)
        spread = np.where(learned, model.spread, spread)
        return replace(model, scaling=scaling, linear=model.linear + linear, spread=spread)

    def _network(self, models: Sequence[Model]) -> PartToGlobal:
        width = self.selection.part_columns.shape[1]
        network = PartToGlobal(self.recipe.layout, len(models), width)
        if self.init and self.init.state:
            network.start_from(self.init.state)
            return network
        with torch.no_grad():
            # An input that is absent now must have no effect when a later cohort brings it.
            absent = np.stack([model.scaling.gain[SCANNED.stop :] == 0 for model in models])
            absent = absent.repeat(self.recipe.layout.copies, 0)
            first = network.get_parameter("whole.0.weight")
            first[:, -absent.shape[1] :].masked_fill_(torch.from_numpy(absent)[..., None], 0)
            if self.recipe.guided:  # it starts as the linear path alone
                for stack in (network.parts, network.whole):
                    for parameter in stack[-1].parameters():
                        parameter.zero_()
        return network


def held_out(
    models: Sequence[Model], cohort: Cohort, folds: np.ndarray, device: torch.device
) -> np.ndarray:
    """[N, TARGETS]: each row as predicted by the model that never saw it, if there is one."""
    predicted = np.full(cohort.masses.shape, np.nan)
    for fold, model in enumerate(models):
        predicted[folds == fold] = model.predict(cohort[folds == fold], device)
    return predicted


def _examples(scaling: Scaling, cohort: Cohort, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    inputs, weights = scaling.apply(cohort)
    return inputs, cohort.masses / weights[:, None] if recipe.guided else cohort.masses


def _anchor(optimizer: torch.optim.Adam, strengths: list[float], device: torch.device) -> None:
    """Add the gradient of each member's strength times its squared distance from its start."""
    parameters = optimizer.param_groups[0]["params"]
    starts = [parameter.detach().clone() for parameter in parameters]
    pulls = 2 * floats(strengths, device)[:, None]

    @torch.no_grad()
    def pull(*_: object) -> None:
        for parameter, start in zip(parameters, starts, strict=True):
            moved = (parameter - start).view(len(pulls), -1)
            parameter.grad.view(len(pulls), -1).addcmul_(moved, pulls)

    optimizer.register_step_pre_hook(pull)


class _Feed:
    """Every member's rows, on the device. An epoch is gathered there at once."""

    def __init__(
        self, trainer: Trainer, models: Sequence[Model], cohorts: Sequence[Cohort]
    ) -> None:
        self._trainer, self._sizes = trainer, [len(cohort) for cohort in cohorts]
        self.steps = -(-max(self._sizes) // trainer.recipe.batch)
        self._batch = min(trainer.recipe.batch, -(-max(self._sizes) // self.steps))
        arrays = zip(*map(self._arrays, models, cohorts), strict=True)
        self._tensors = [floats(np.concatenate(own), trainer.device) for own in arrays]
        self._errors = None
        if trainer.recipe.guided:
            errors = np.concatenate([rescan_errors() * m.scaling.gain[SCANNED] for m in models])
            padded = np.pad(errors, ((0, 0), (0, INPUT_COUNT - SCANNED.stop)))
            self._errors = floats(split_inputs(padded, trainer.selection)[0], trainer.device)

    def _arrays(self, model: Model, cohort: Cohort) -> tuple[np.ndarray, ...]:
        inputs, targets = _examples(model.scaling, cohort, model.recipe)
        known, spread = np.isfinite(targets), model.spread.reshape(-1, len(REGIONS))
        # The network's outputs are in units of `spread`. These weights turn their errors back into
        # one unit a tissue, so that the loss is the paper's, times a constant.
        unit = np.where(spread[:, 0] > 0, spread[:, 0], spread.max(1)).clip(min=1e-9)
        weights = (spread / unit[:, None]) ** 2
        weights[:, 1:] *= REGIONAL_WEIGHT
        wanted = (targets - terms(inputs) @ model.linear) / model.spread.clip(min=1e-9)
        return (
            *split_inputs(inputs, model.selection),
            np.where(known, wanted, 0),
            known * weights.ravel() / self._batch,
        )

    def batches(self, epoch: int) -> Iterator[Batch]:
        """Each member takes its rows in a new order, and repeats the first to fill its batches."""
        trainer, members = self._trainer, len(self._sizes)
        rng, shape = np.random.default_rng([trainer.seed, 2, epoch]), (self.steps, self._batch)
        firsts = np.cumsum([0, *self._sizes[:-1]])
        orders = np.stack([np.resize(rng.permutation(size), shape) for size in self._sizes], 1)
        rows = upload(orders + firsts[:, None], trainer.device)
        parts, *others = (tensor[rows] for tensor in self._tensors)
        if self._errors is not None:
            count = len(self._errors) // members
            picks = rng.integers(count, size=orders.shape) + count * np.arange(members)[:, None]
            parts += self._errors[upload(picks, trainer.device)]
        return zip(parts.transpose(2, 3), *others, strict=True)
