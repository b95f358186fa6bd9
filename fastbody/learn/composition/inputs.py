"""Turns a cohort into a network's inputs, with a scaling that is fitted to training rows only."""

import functools
from dataclasses import dataclass
from importlib import resources
from typing import Self

import numpy as np

from fastbody.learn.composition import names
from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.names import AGE, GROUPS, PERSON, SCANNED, SEX, WEIGHT
from fastbody.scans.names import FEATURES

RESCANS = "rescans.npz"
DOUBT = 30.0  # times a descriptor's variance between scans, added to its variance between people
GUESS_PENALTY = 3.0
FEWEST_STATED = 10  # rows with a demographic, for it to be an input
MEANS, VARIANCES = names.scanned("curvature_mean"), names.scanned("curvature_variance")


def straightened(descriptors: np.ndarray) -> np.ndarray:
    """Sizes as logarithms, in which they are nearly linear in each other, and variances as SDs."""
    values = np.log(descriptors.clip(min=1e-4), dtype=float)
    values[:, MEANS] = descriptors[:, MEANS]
    values[:, VARIANCES] = np.sqrt(descriptors[:, VARIANCES].clip(min=0))
    return values


@functools.cache
def rescan_errors() -> np.ndarray:
    """[scans, FEATURES]: how far a simulated scan's `straightened` values lie from its body's."""
    with (resources.files(__package__) / RESCANS).open("rb") as file:
        return np.load(file)["errors"].astype(float)


@functools.cache
def rescan_covariance() -> np.ndarray:
    """About zero, since a scanner's bias is an error too. A tenth is spread over all directions."""
    errors = rescan_errors()
    moments = errors.T @ errors / len(errors)
    return 0.9 * moments + 0.1 * np.diag(moments.diagonal())


def _values(cohort: Cohort, groups: tuple[str, ...], logarithms: bool) -> np.ndarray:
    values = np.zeros((len(cohort), names.INPUT_COUNT))
    values[:, SCANNED] = straightened(cohort.descriptors) if logarithms else cohort.descriptors
    values[:, PERSON] = cohort.stated
    if logarithms:
        values[:, AGE + 1 : PERSON.stop] = np.log(values[:, AGE + 1 : PERSON.stop])
    for column, name in enumerate(groups, GROUPS.start):
        values[:, column] = cohort.ethnicity == name
    values[~values[:, GROUPS].any(1), GROUPS] = np.nan
    return values


def mean_and_sd(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column's known values, and zero where there is none."""
    counts = np.isfinite(values).sum(0).clip(min=1)
    mean = np.nansum(values, 0) / counts
    return mean, np.sqrt(np.nansum((values - mean) ** 2, 0) / counts)


@dataclass(frozen=True)
class Scaling:
    """An input that is hidden, or that never varied in training, has a gain of zero."""

    groups: tuple[str, ...]
    logarithms: bool
    mean: np.ndarray  # [inputs]
    gain: np.ndarray  # [inputs]
    heeded: np.ndarray  # [STATED]: 1 where a given value is used, and 0 where it is always guessed
    guesses: np.ndarray  # [FEATURES + 1, STATED]: from `_shapes` to `_values` less `mean`

    @classmethod
    def fit(cls, cohort: Cohort, mask: np.ndarray, logarithms: bool, init: Self | None) -> Self:
        """Whatever `init` already scales keeps that scaling, to which its weights belong."""
        groups = cohort.groups(init.groups if init else ())
        values = _values(cohort, groups, logarithms)
        values[:, ~mask] = np.nan
        heeded = 1.0 * (
            np.isfinite(values[:, PERSON]).sum(0) >= min(FEWEST_STATED, len(cohort) / 2)
        )
        values[:, PERSON][:, heeded == 0] = np.nan
        mean, sd = mean_and_sd(values)
        varies = sd > 1e-6
        sd[GROUPS] = 1
        if logarithms:
            sd[SCANNED] = np.sqrt(sd[SCANNED] ** 2 + DOUBT * rescan_covariance().diagonal())
        gain = varies / sd.clip(min=1e-6)
        if not heeded[-1] and not (init and init.gain[WEIGHT]):  # the masses must tell the weight
            values[:, WEIGHT] = np.log(_heft(cohort)) if logarithms else _heft(cohort)
            mean[WEIGHT] = np.nanmean(values[:, WEIGHT])
        if init:
            kept = init.gain > 0
            mean, gain = np.where(kept, init.mean, mean), np.where(kept, init.gain, gain) * mask

        shapes = _shapes(values - mean, gain)
        guesses = np.zeros((shapes.shape[1], len(names.STATED)))
        if init:
            guesses = init.guesses * (init.gain[PERSON] > 0)
        scaling = cls(groups, logarithms, mean, gain, heeded * (gain[PERSON] > 0), guesses)
        for index, left in enumerate(((values - mean)[:, PERSON] - shapes @ guesses).T):
            if (known := np.isfinite(left)).any():
                own = shapes[known]
                penalty = len(own) * scaling.noise() + GUESS_PENALTY * np.eye(len(FEATURES))
                guesses[:, index] += np.linalg.solve(
                    own.T @ own + np.pad(penalty, (0, 1)), own.T @ left[known]
                )
        return scaling

    @property
    def demographics(self) -> np.ndarray:
        """[DEMOGRAPHICS]: whether each has any effect."""
        return np.append(self.heeded > 0, self.gain[GROUPS].any())

    def noise(self) -> np.ndarray:
        """The covariance of the scaled descriptors between two scans; unknown for raw ones."""
        gain = self.gain[SCANNED] * self.logarithms
        return rescan_covariance() * gain * gain[:, None]

    def apply(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """The inputs [N, inputs], and the weights [N] in kilograms.

        A blank sex, age, height or weight is guessed from the scan, and a blank or unknown
        ethnicity is the average one.
        """
        values = _values(cohort, self.groups, self.logarithms) - self.mean
        guessed = _shapes(values, self.gain) @ self.guesses
        guessed[:, 0] = guessed[:, 0].clip(-self.mean[SEX], 1 - self.mean[SEX])
        given = np.isfinite(cohort.stated) & (self.heeded > 0)
        values[:, PERSON] = np.where(given, values[:, PERSON], guessed)
        weights = values[:, WEIGHT] + self.mean[WEIGHT]
        inputs = np.nan_to_num(values * self.gain).astype(np.float32)
        return inputs, np.exp(weights) if self.logarithms else weights


def _shapes(centred: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The scaled descriptors, and a one."""
    scaled = np.nan_to_num(centred[:, SCANNED] * gain[SCANNED])
    return np.column_stack([scaled, np.ones(len(scaled))])


def _heft(cohort: Cohort) -> np.ndarray:
    """[N]: the sum of the total masses, with any blank one in its usual proportion."""
    totals = cohort.masses[:, :: len(names.REGIONS)]
    usual, _ = mean_and_sd(totals)
    with np.errstate(invalid="ignore"):
        return np.nansum(totals, 1) / (np.isfinite(totals) @ usual) * usual.sum()
