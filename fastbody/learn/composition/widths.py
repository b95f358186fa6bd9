"""Prediction intervals, which grow with a body's volume and with each blank demographic."""

from collections.abc import Sequence

import numpy as np
import torch

from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.fitting import held_out
from fastbody.learn.composition.model import Model
from fastbody.learn.composition.names import DEMOGRAPHICS
from fastbody.learn.folds import set_aside
from fastbody.learn.intervals import calibrate, coverage

BITS = 1 << np.arange(len(DEMOGRAPHICS))
PATTERNS = (np.arange(2 * BITS[-1])[:, None] & BITS) > 0  # every set of blank demographics
MOST_SUBJECTS = 2000  # more would not make the widths noticeably surer


def calibrate_widths(
    models: Sequence[Model], cohort: Cohort, folds: np.ndarray, device: torch.device
) -> np.ndarray:
    """Half-widths [PATTERNS, TARGETS] in kilograms a litre, from errors on held-out rows."""
    rows = np.flatnonzero(folds >= 0)
    if (count := cohort[rows].subject_count) > MOST_SUBJECTS:
        rows = rows[set_aside(cohort.subjects[rows], MOST_SUBJECTS / count, seed=0)]
    some, widths = cohort[rows], []
    subjects = np.unique(some.subjects, return_inverse=True)[1]
    for pattern in PATTERNS:
        predicted = held_out(models, some.without(pattern), folds[rows], device)
        widths.append(calibrate((predicted - some.masses) / some.litres[:, None], subjects))
    return np.stack(widths)


def bounds(
    widths: np.ndarray, cohort: Cohort, predicted: np.ndarray, groups: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high ends [N, TARGETS], for a model that knows these ethnic `groups`."""
    unknown = cohort.unknown
    unknown[:, -1] = ~np.isin(cohort.ethnicity, np.array(groups, object))
    half = widths[unknown @ BITS] * cohort.litres[:, None]
    return (predicted - half).clip(min=0), predicted + half


def held_out_coverage(cohort: Cohort, predicted: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """[TARGETS]: the share of rows inside intervals that were calibrated on the other folds."""
    errors = (predicted - cohort.masses) / cohort.litres[:, None]
    half = np.full(errors.shape, np.nan)
    for fold in range(folds.max() + 1):
        half[folds == fold] = calibrate(errors[folds != fold], cohort.subjects[folds != fold])
    return coverage(errors, -half, half)
