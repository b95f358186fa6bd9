"""Tells whether a scan lies far outside the people whom a model was trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from fastbody.learn.composition import names
from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.inputs import (
    mean_and_sd,
    rescan_covariance,
    rescan_errors,
    straightened,
)
from fastbody.learn.folds import subject_folds
from fastbody.learn.tensors import Tensors
from fastbody.scans.names import FEATURES, PARTS

MEASURES = (
    "age in years",
    "weight in kg",
    "height in cm",
    "volume over height squared",
    *(f"{part.replace('_', ' ')}'s volume in litres" for part in PARTS),
)
SHAPES = {
    "ranges": (2, 1 + len(MEASURES)),
    "centre": (len(FEATURES),),
    "whitening": (len(FEATURES), len(FEATURES)),
    "reach": (),
}
MARGIN = 0.5  # SDs of a measure's logarithm, beyond the least and the most in training
REACH = 2.0  # times the distance within which 95% of held-out shapes lie
HEIGHT_GAP = 10.0  # cm between a stated and a scanned height, more than any shoes or hair
DENSITIES = 0.85, 1.15  # kilograms to a litre


@dataclass(frozen=True)
class Envelope:
    ranges: np.ndarray  # the least and the most that is usual, of the sex and then of MEASURES
    centre: np.ndarray  # with `whitening`, gives a shape's Mahalanobis distance
    whitening: np.ndarray
    reach: np.ndarray

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        values = _measures(cohort)
        slack = np.exp(MARGIN * mean_and_sd(np.log(values.clip(min=1e-3)))[1])
        slack[0] = 1
        ranges = np.stack([np.fmin.reduce(values) / slack, np.fmax.reduce(values) * slack])

        shapes, folds = straightened(cohort.descriptors), subject_folds(cohort.subjects, 5, seed=0)
        rescans = shapes + np.resize(rescan_errors(), shapes.shape)
        distances = [
            _distances(rescans[folds == fold], *_whiten(shapes[folds != fold])) for fold in range(5)
        ]
        reach = REACH * np.quantile(np.concatenate(distances), 0.95)
        return cls(ranges, *_whiten(shapes), np.array(reach))

    def objections(self, cohort: Cohort) -> list[list[str]]:
        """For each scan, the ways in which it is unlike the training data."""
        found: list[list[str]] = [[] for _ in range(len(cohort))]
        values, (least, most) = _measures(cohort), self.ranges
        for row, column in np.argwhere((values < least) | (values > most)):
            found[row].append(
                f"its {MEASURES[column - 1]}, {values[row, column]:.4g}, is outside "
                f"{least[column]:.4g} to {most[column]:.4g}"
                if column
                else "the training had no one of this sex"
            )
        distances = _distances(straightened(cohort.descriptors), self.centre, self.whitening)
        for row in np.flatnonzero(distances > self.reach):
            found[row].append("its shape is unlike those in training")
        weights, litres = cohort.stated[:, -1], cohort.litres
        for row in np.flatnonzero(
            (weights < DENSITIES[0] * litres) | (weights > DENSITIES[1] * litres)
        ):
            found[row].append(f"{weights[row]:.0f} kg does not suit its {litres[row]:.0f} litres")
        stated, scanned = (
            cohort.stated[:, 2],
            100 * cohort.descriptors[:, FEATURES.index("height_m")],
        )
        for row in np.flatnonzero(np.abs(stated - scanned) > HEIGHT_GAP):
            found[row].append(f"{stated[row]:.0f} cm does not suit its {scanned[row]:.0f} cm")
        return found

    def tensors(self) -> Tensors:
        return {name: torch.tensor(getattr(self, name), dtype=torch.float32) for name in SHAPES}

    @classmethod
    def load(cls, tensors: Tensors) -> Self:
        return cls(*(tensors[name].double().view(shape).numpy() for name, shape in SHAPES.items()))


def _measures(cohort: Cohort) -> np.ndarray:
    heights = cohort.descriptors[:, FEATURES.index("height_m")].clip(min=0.01)
    volumes = 1000 * cohort.descriptors[:, names.scanned("volume", parts=PARTS)]
    stated = cohort.stated[:, [0, 1, 3]]
    return np.column_stack([stated, 100 * heights, cohort.litres / heights**2, volumes])


def _whiten(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few people span few directions, so every descriptor is also free to vary on its own."""
    covariance = np.cov(shapes.T)
    covariance += np.diag(0.1 * covariance.diagonal() + rescan_covariance().diagonal() + 1e-8)
    return shapes.mean(0), np.linalg.inv(np.linalg.cholesky(covariance)).T


def _distances(shapes: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm((shapes - centre) @ whitening, axis=1)
