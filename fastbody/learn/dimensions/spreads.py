"""Intervals around predicted dimensions: shares of them, which widen for heavy builds."""

from typing import NamedTuple, Self

import numpy as np

from fastbody.learn.intervals import calibrate
from fastbody.measure.names import DIMENSIONS

_WAIST, _HEIGHT = map(DIMENSIONS.index, ("waist_circumference", "height"))
FEWEST_FOR_SLOPES = 100  # subjects; fewer would fit the slopes to their own errors


class Spreads(NamedTuple):
    """Each is [8]."""

    widths: np.ndarray  # half of an interval, as a share of the prediction
    slopes: np.ndarray  # how that grows with the waist over the height, past the `usual`
    usual: np.ndarray

    @classmethod
    def calibrated(cls, true: np.ndarray, predicted: np.ndarray, subjects: np.ndarray) -> Self:
        """From rows [N, 8] of subjects that the network has not learned from."""
        errors, ones = np.abs(true / predicted - 1), np.ones(len(DIMENSIONS))
        plain = cls(ones, 0 * ones, np.median(_builds(predicted)) * ones)
        if len(np.unique(subjects)) >= FEWEST_FOR_SLOPES:
            inputs = np.c_[np.ones(len(errors)), plain._excess(predicted)[:, 0]]
            base, rise = np.linalg.lstsq(inputs, errors)[0]
            plain = plain._replace(slopes=rise.clip(0) / base.clip(errors.mean(0) / 4))
        return plain._replace(widths=calibrate(errors / plain._shares(predicted), subjects))

    def bounds(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        spread = np.abs(predicted * self._shares(predicted)).astype(predicted.dtype)
        return {"low": (predicted - spread).clip(0), "high": predicted + spread}

    def _excess(self, predicted: np.ndarray) -> np.ndarray:
        return (_builds(predicted)[:, None] - self.usual).clip(0)

    def _shares(self, predicted: np.ndarray) -> np.ndarray:
        return self.widths * (1 + self.slopes * self._excess(predicted))


def _builds(predicted: np.ndarray) -> np.ndarray:
    return predicted[:, _WAIST] / predicted[:, _HEIGHT]
