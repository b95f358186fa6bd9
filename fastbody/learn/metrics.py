"""How far predictions lie from the truth."""

import warnings
from collections.abc import Sequence

import numpy as np

Scores = dict[str, dict[str, float]]  # by target, then by metric


def score(
    true: np.ndarray, predicted: np.ndarray, targets: Sequence[str], *, correlations: bool = False
) -> Scores:
    """Score each column of [rows, targets] over the rows where both values are known.

    Gives `n`; `mae`, `rmse` and `bias` in the target's unit; `rpe` in percent; and `r2`. With
    `correlations`, also `pearson`, `spearman` and their `_p`. What is undefined is NaN.
    """
    pairs = zip(targets, np.asarray(true, float).T, np.asarray(predicted, float).T, strict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about empty and constant columns
        return {name: _score_column(a, b, correlations) for name, a, b in pairs}


def mean_score(scores: Scores, metric: str) -> float:
    return float(np.mean([values[metric] for values in scores.values()]))


def _score_column(true: np.ndarray, predicted: np.ndarray, correlations: bool) -> dict[str, float]:
    known = np.isfinite(true) & np.isfinite(predicted)
    true, predicted = true[known], predicted[known]
    errors = predicted - true
    values = {
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "bias": errors.mean(),
        "rpe": 100 * np.abs(errors / true).mean(),
        "r2": 1 - np.mean(errors**2) / true.var(),
    }
    if correlations:
        from scipy import stats

        for name, test in (("pearson", stats.pearsonr), ("spearman", stats.spearmanr)):
            result = test(true, predicted) if len(true) > 2 else (np.nan, np.nan)
            values[name], values[f"{name}_p"] = result
    return {"n": len(true)} | {k: float(v) if np.isfinite(v) else np.nan for k, v in values.items()}
