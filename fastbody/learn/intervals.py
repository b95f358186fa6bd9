"""Split conformal intervals: widths from the errors on subjects that a model never saw."""

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.9
FEWEST_SUBJECTS = 9  # below this, not even the largest error covers LEVEL of new subjects


def calibrate(errors: np.ndarray, subjects: ArrayLike, level: float = LEVEL) -> np.ndarray:
    """The half-width [targets] that covers `level` of new subjects' `errors` [rows, targets].

    One subject's rows are not independent, so each subject counts once. Errors may be in any
    scale, such as relative to the prediction, and NaN where unknown. A target with too few
    subjects gets NaN.
    """
    widths = np.full(errors.shape[1], np.nan)
    for target, column in enumerate(np.abs(errors).T):
        known = np.isfinite(column)
        _, owners, counts = np.unique(
            np.asarray(subjects)[known], return_inverse=True, return_counts=True
        )
        order = np.argsort(column[known])
        reached = np.cumsum(1 / counts[owners[order]]) >= level * (len(counts) + 1) - 1e-6
        if reached.any():
            widths[target] = column[known][order[reached.argmax()]]
    return widths


def coverage(true: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The share [targets] of the known values [rows, targets] that lie inside their intervals."""
    known = np.isfinite(true) & np.isfinite(low) & np.isfinite(high)
    with np.errstate(invalid="ignore"):
        return ((low <= true) & (true <= high)).sum(0) / known.sum(0)
