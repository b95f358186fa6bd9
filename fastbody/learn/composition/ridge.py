"""The default model's linear path: a Bayesian ridge regression, solved in closed form."""

from itertools import product

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import softmax

from fastbody.learn.composition import names
from fastbody.learn.composition.names import AGE, GROUPS, HEIGHT, PERSON, SCANNED, SEX, WEIGHT

CURVATURES = names.scanned("curvature")
PRODUCTS = np.array(
    [(SEX, other) for other in (AGE, HEIGHT, WEIGHT, *np.flatnonzero(names.scanned("volume")))]
    + [(AGE, AGE), (AGE, WEIGHT), (HEIGHT, HEIGHT), (HEIGHT, WEIGHT), (WEIGHT, WEIGHT)]
)
TERM_COUNT = names.INPUT_COUNT + len(PRODUCTS) + 1

# A weight's prior variance, as a share of the residual's. The data weigh the alternatives.
SIZE_VARIANCES = 0.01, 0.1, 1.0
CURVATURE_SHARES = 0.02, 0.5  # of a size's
STATED_VARIANCE, GROUP_VARIANCE, PRODUCT_VARIANCE = 0.4, 0.07, 0.002
CORRECTIONS = 0.001, 0.01, 0.1, 1.0  # shares of all those, for a change to a trained model


def terms(inputs: np.ndarray) -> np.ndarray:
    """[N, TERM_COUNT]: the inputs, some of their products, and a one."""
    return np.column_stack([inputs, inputs[:, PRODUCTS].prod(2), np.ones(len(inputs))])


def fit_ridge(
    inputs: np.ndarray, targets: np.ndarray, noise: np.ndarray, correcting: bool
) -> np.ndarray:
    """The weights [TERM_COUNT, targets] of `terms`, from targets that are NaN where unknown.

    `noise` is the covariance of errors in the descriptors. Its penalty equals training on endless
    rescans of each person, so no weight rests on what another scan would change.
    """
    design, weights = terms(inputs)[:, :-1], np.zeros((TERM_COUNT, targets.shape[1]))
    errors = np.zeros((TERM_COUNT - 1,) * 2)
    errors[SCANNED, SCANNED] = noise
    used = np.flatnonzero(design.any(0))
    scales = CORRECTIONS if correcting else (1.0,)
    variances = [
        scale * _variances(size, share)[used]
        for scale, size, share in product(scales, SIZE_VARIANCES, CURVATURE_SHARES)
    ]
    patterns: dict[bytes, list[int]] = {}
    for column, known in enumerate(np.isfinite(targets).T):
        if known.sum() > 1:
            patterns.setdefault(known.tobytes(), []).append(column)
    for columns in map(np.array, patterns.values()):
        rows = np.isfinite(targets[:, columns[0]])
        x, y = design[np.ix_(rows, used)], targets[np.ix_(rows, columns)]
        penalty = len(x) * errors[np.ix_(used, used)]
        slopes = average_ridges(x - x.mean(0), y - y.mean(0), penalty, variances)
        weights[np.ix_(used, columns)] = slopes
        weights[-1, columns] = y.mean(0) - x.mean(0) @ slopes
    return weights


def average_ridges(
    x: np.ndarray, y: np.ndarray, penalty: np.ndarray, variances: list[np.ndarray]
) -> np.ndarray:
    """The posterior mean of the slopes, over priors that count by their marginal likelihood."""
    gram, moments, slopes, evidence = x.T @ x, x.T @ y, [], []
    if not len(gram):
        return moments
    for variance in variances:
        prior = penalty + np.diag(1 / variance)
        before, after = np.linalg.cholesky(prior), np.linalg.cholesky(prior + gram)
        slopes.append(cho_solve((after, True), moments, check_finite=False))
        misfit = ((y * y).sum(0) - (slopes[-1] * moments).sum(0)).clip(min=1e-12)
        occam = np.log(before.diagonal() / after.diagonal()).sum()
        evidence.append(occam - (len(x) - 1) / 2 * np.log(misfit))
    return np.einsum("pt,pdt->dt", softmax(evidence, axis=0), slopes)


def _variances(size: float, curvature_share: float) -> np.ndarray:
    variances = np.full(TERM_COUNT - 1, PRODUCT_VARIANCE)
    variances[SCANNED] = size * np.where(CURVATURES, curvature_share, 1)
    variances[PERSON], variances[GROUPS] = STATED_VARIANCE, GROUP_VARIANCE
    return variances
