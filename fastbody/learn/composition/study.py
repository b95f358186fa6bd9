"""What training and experiments share: the checked options, the folds, and scores over them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device, describe_device, resolve_device
from fastbody.errors import UsageError
from fastbody.learn.composition.cohort import Cohort, load_cohort
from fastbody.learn.composition.fitting import Trainer, held_out
from fastbody.learn.composition.model import Model
from fastbody.learn.composition.names import TARGETS, TOTALS, Selection
from fastbody.learn.composition.recipes import RECIPES, recipe_of
from fastbody.learn.folds import set_aside, subject_folds
from fastbody.learn.loop import check_epochs
from fastbody.learn.metrics import Scores, score
from fastbody.learn.runs import Run, open_run
from fastbody.randomness import check_seed

TASK = "composition"
MOST_FOLDS = 20
NO_SCAN = Selection(descriptors=())


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    folds: np.ndarray  # [N]: the fold that holds each row out, or -1
    trainer: Trainer
    settings: dict[str, Any]
    source: str  # the name of the file with the labels
    init: Run | None

    @classmethod
    def checked(
        cls,
        data: PathLike,
        *,
        labels: PathLike | None,
        arch: str,
        epochs: int | None,
        folds: int,
        init: PathLike | Run | None,
        subjects: int | None,
        seed: int,
        device: Device,
    ) -> Self:
        recipe, where = recipe_of(arch), resolve_device(device)
        epochs = recipe.epochs if epochs is None else epochs
        check_epochs(epochs)
        check_seed(seed)
        if not 1 <= folds <= MOST_FOLDS:
            raise UsageError(f"folds must be 1 to {MOST_FOLDS}, not {folds}")
        earlier = None if init is None else open_run(init)
        cohort = load_cohort(data, labels, subjects, seed)
        start = _starting_model(earlier, arch, cohort) if earlier else None
        if folds == 1:
            split = np.where(set_aside(cohort.subjects, 0.2, seed), 0, -1)
        else:
            split = subject_folds(cohort.subjects, folds, seed)
        settings = {"arch": arch, "epochs": epochs, "folds": folds, "seed": seed}
        settings |= {"data": {"sha256": cohort.digest()}, "init": earlier and earlier.identity()}
        trainer = Trainer(recipe, recipe.selection, epochs, seed, where, start)
        return cls(cohort, split, trainer, settings, Path(labels or data).resolve().name, earlier)

    @property
    def targets(self) -> list[str]:
        return [name for name, known in zip(TARGETS, self.cohort.labelled, strict=True) if known]

    @property
    def totals(self) -> list[str]:
        return [name for name in self.targets if name in TOTALS]

    def scores(self, predicted: np.ndarray) -> Scores:
        """Of all held-out rows together, with the mean and the SD of the folds' own RMSEs."""
        known = self.cohort.labelled
        true, predicted = self.cohort.masses[:, known], predicted[:, known]
        scores = score(true, predicted, self.targets, correlations=True)
        squares = pd.DataFrame((predicted - true) ** 2, columns=self.targets)
        for name, errors in (squares.groupby(self.folds).mean() ** 0.5).items():
            scores[name] |= {"fold_rmse_mean": errors.mean(), "fold_rmse_sd": errors.std()}
        return scores

    def table(self, predicted: np.ndarray) -> pd.DataFrame:
        """The held-out rows."""
        cohort = self.cohort
        columns = {"subject": cohort.subjects, "fold": self.folds, "scan": cohort.scans}
        for name in self.targets:
            for suffix, masses in (("true", cohort.masses), ("predicted", predicted)):
                columns[f"{name}_{suffix}"] = masses[:, TARGETS.index(name)].round(5)
        return pd.DataFrame(columns)[self.folds >= 0]

    def origin(self) -> dict[str, Any]:
        """Where the numbers come from, for `metrics.json`."""
        cohort = self.cohort
        return {
            "labels": "simulated" if cohort.simulated else "measured",
            "bodies": "synthetic" if cohort.synthetic else "scanned",
            "scans": len(cohort),
            "subjects": cohort.subject_count,
            "skipped": cohort.skipped,
            "device": describe_device(self.trainer.device),
        }


def without_scans(cohort: Cohort, folds: np.ndarray, device: torch.device) -> np.ndarray:
    """Held-out predictions of the default model's linear path, from demographics alone."""
    trainer = Trainer(RECIPES["default"], NO_SCAN, epochs=0, seed=0, device=device)
    models = [trainer.start(cohort[folds != fold]) for fold in range(folds.max() + 1)]
    return held_out(models, cohort, folds, device)


def _starting_model(run: Run, arch: str, cohort: Cohort) -> Model:
    if run.task != TASK:
        raise UsageError(f"--init needs a run of `train composition`, and {run.path} is not one")
    if (other := run.settings.get("arch")) != arch:
        raise UsageError(f"{run.path} was trained with --arch {other}, not {arch}")
    model = Model.load(run)
    check_descriptors(run, cohort.descriptor_settings)
    if seen := int(seen_before(run, cohort).sum()):
        raise UsageError(
            f"{run.path} was trained on {seen:,} of these very scans, so no fold would be held "
            "out from it. Start from a run on other people."
        )
    return model


def seen_before(run: Run, cohort: Cohort) -> np.ndarray:
    """[N]: whether the run, or one that it started from, was trained on the scan."""
    with run.explained():
        seen = run.weights()["seen"].numpy()
        return cohort.twins(seen) < len(seen)


def check_descriptors(run: Run, settings: dict[str, float]) -> None:
    with run.explained():
        for key, value in settings.items():
            if (trained := run.model["descriptors"][key]) != value:
                raise UsageError(
                    f"{run.path} was trained on descriptors with a {key} of {trained}, and these "
                    f"have {value}. Describe both sets of scans in the same way."
                )
