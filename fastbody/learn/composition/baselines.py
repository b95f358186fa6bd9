"""The baselines of the paper's Table 2. Each is tuned on its training rows, split by subject."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR, LinearSVR

from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.inputs import Scaling
from fastbody.learn.composition.names import TARGETS, TOTALS, Selection
from fastbody.learn.folds import set_aside, subject_folds

INNER_FOLDS = 4
# Beyond these numbers of rows, costs that would grow faster than the cohort are bounded.
TUNING_ROWS, TREE_ROWS, KERNEL_ROWS = 500, 1000, 1500

Splits = list[tuple[np.ndarray, np.ndarray]]
# From training inputs and targets, and new inputs, to predictions for each candidate setting.
Candidates = Callable[[np.ndarray, np.ndarray, np.ndarray, slice], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Problem:
    """Inputs and targets are standardized."""

    x: np.ndarray
    y: np.ndarray
    subjects: np.ndarray
    new: np.ndarray
    seed: int

    def splits(self, most_rows: int | None = None) -> Splits:
        rows = np.arange(len(self.y))
        if most_rows and len(rows) > most_rows:
            rows = rows[set_aside(self.subjects, most_rows / len(rows), self.seed)]
        count = min(INNER_FOLDS, len(set(self.subjects[rows])))
        folds = subject_folds(self.subjects[rows], count, self.seed)
        return [(rows[folds != fold], rows[folds == fold]) for fold in range(count)]

    def tuned(self, candidates: Candidates, most_rows: int | None = None) -> np.ndarray:
        """The predictions of the candidate with the least error over the inner folds."""
        x, y = self.x, self.y
        errors = [
            [
                np.sum((own - y[test]) ** 2)
                for own in candidates(x[fit], y[fit], x[test], slice(None))
            ]
            for fit, test in self.splits(most_rows)
        ]
        best = int(np.sum(errors, axis=0).argmin())
        return next(candidates(x, y, self.new, slice(best, best + 1)))


def _linear(problem: Problem) -> np.ndarray:
    return LinearRegression().fit(problem.x, problem.y).predict(problem.new)


def _lasso(problem: Problem) -> np.ndarray:
    model = LassoCV(alphas=np.geomspace(0.3, 0.001, 15), cv=problem.splits(), tol=1e-3)
    return model.fit(problem.x, problem.y).predict(problem.new)


def _ridge(problem: Problem) -> np.ndarray:
    def candidates(x: np.ndarray, y: np.ndarray, new: np.ndarray, some: slice) -> Iterator:
        alphas = np.geomspace(0.1, 1e4, 16)[some]
        model = Ridge(alphas, solver="svd").fit(x, np.repeat(y[:, None], len(alphas), axis=1))
        return iter(model.predict(new).reshape(len(new), -1).T)

    return problem.tuned(candidates)


def _forest(problem: Problem) -> np.ndarray:
    def candidates(x: np.ndarray, y: np.ndarray, new: np.ndarray, some: slice) -> Iterator:
        for share, leaf in [(0.05, 1), (0.2, 1), (0.2, 3), (0.5, 3)][some]:
            model = RandomForestRegressor(
                12 if some.stop is None else 100,  # a few trees are enough to compare settings
                max_features=share,
                min_samples_leaf=leaf,
                max_samples=min(len(y), TREE_ROWS),
                random_state=problem.seed % 2**32,
            )
            yield model.fit(x, y).predict(new)

    return problem.tuned(candidates, TUNING_ROWS)


def _support_vectors(problem: Problem) -> np.ndarray:
    settings = [(g, c, e) for g in (0.003, 0.03, 0.3) for c in (1, 5, 25, 125) for e in (0.1, 0.3)]

    def candidates(x: np.ndarray, y: np.ndarray, new: np.ndarray, some: slice) -> Iterator:
        kernels = {}
        for width, cost, tube in settings[some]:
            gamma, seed = width / x.shape[1], problem.seed % 2**32
            if len(y) > KERNEL_ROWS:
                basis = Nystroem(gamma=gamma, n_components=min(len(y), 500), random_state=seed).fit(
                    x
                )
                linear = LinearSVR(C=cost, epsilon=tube, random_state=seed)
                yield linear.fit(basis.transform(x), y).predict(basis.transform(new))
                continue
            if width not in kernels:
                kernels[width] = rbf_kernel(x, x, gamma), rbf_kernel(new, x, gamma)
            model = SVR(kernel="precomputed", C=cost, epsilon=tube).fit(kernels[width][0], y)
            yield model.predict(kernels[width][1])

    return problem.tuned(candidates, TUNING_ROWS)


def _perceptron(problem: Problem) -> np.ndarray:
    def candidates(x: np.ndarray, y: np.ndarray, new: np.ndarray, some: slice) -> Iterator:
        for alpha in [0.5, 3.0, 15.0][some]:
            model = MLPRegressor(
                hidden_layer_sizes=(32,),
                solver="lbfgs",
                alpha=alpha,
                max_iter=60 if some.stop is None else 200,
                random_state=problem.seed % 2**32,
            )
            yield model.fit(x, y).predict(new)

    return problem.tuned(candidates, TUNING_ROWS)


EVERYTHING = Selection(whole=True)
CIRCUMFERENCE_NETWORK = "MLP on circumferences"
BASELINES: dict[str, tuple[Callable[[Problem], np.ndarray], Selection]] = {
    "Linear regression": (_linear, EVERYTHING),
    "Lasso": (_lasso, EVERYTHING),
    "Ridge": (_ridge, EVERYTHING),
    "Random forest": (_forest, EVERYTHING),
    "Support vectors": (_support_vectors, EVERYTHING),
    CIRCUMFERENCE_NETWORK: (_perceptron, Selection(("circumference",), demographics=False)),
}


def cross_validate_baseline(name: str, cohort: Cohort, folds: np.ndarray, seed: int) -> np.ndarray:
    """Held-out predictions [N, TARGETS], of the totals only."""
    solve, selection = BASELINES[name]
    predicted = np.full(cohort.masses.shape, np.nan)
    for fold in range(folds.max() + 1):
        training, testing = cohort[folds != fold], cohort[folds == fold]
        scaling = Scaling.fit(training, selection.mask, logarithms=False, init=None)
        x, new = (
            scaling.apply(c)[0][:, scaling.gain > 0].astype(float) for c in (training, testing)
        )
        for index in map(TARGETS.index, TOTALS):
            known = np.isfinite(training.masses[:, index])
            y, subjects = training.masses[known, index], training.subjects[known]
            if len(set(subjects)) < INNER_FOLDS or not x.size:
                continue
            mean, sd = y.mean(), y.std() or 1.0
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                solved = solve(Problem(x[known], (y - mean) / sd, subjects, new, seed))
            predicted[folds == fold, index] = mean + sd * solved
    return predicted
