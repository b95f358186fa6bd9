"""What can be said of the dimensions without an image."""

import numpy as np

from fastbody.bodies.batch import make_bodies
from fastbody.bodies.measured import survey_bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.poses import POSES
from fastbody.datasets.reader import Dataset
from fastbody.learn.dimensions.fitting import TARGETS
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.dimensions.networks import HEIGHT
from fastbody.learn.metrics import Scores, score

GUESSES = "scores", "distance_unknown", "mean_guess", "height_and_weight"


def subject_weights(dataset: Dataset, model: BodyModel | None) -> np.ndarray | None:
    """Kilograms by subject: the dataset's own, or else from the bodies' volumes."""
    if "weight_kg" in dataset and np.isfinite(stored := dataset.read("weight_kg")).all():
        return stored
    if model is None:
        return None
    betas, sex = (dataset.read(name, slice(None, None, len(POSES))) for name in ("betas", "sex"))
    return survey_bodies(make_bodies(betas, sex, model=model))["weight"].cpu().numpy()


def beside_baselines(
    predicted: np.ndarray, learning: ImageDataset, test: ImageDataset, weights: np.ndarray | None
) -> np.ndarray:
    """Return metres [items, GUESSES, 8]: a network's `predicted` [items, 2, 8], then the others."""
    others = _mean_guess(learning, test), _regression(learning, test, weights)
    return np.concatenate([predicted, np.stack(others, 1)], 1)


def score_guesses(true: np.ndarray, guesses: np.ndarray) -> dict[str, Scores]:
    """Score each kind of what `beside_baselines` gave."""
    kinds = zip(GUESSES, guesses.swapaxes(0, 1), strict=True)
    return {name: score(true, own, TARGETS) for name, own in kinds}


def _mean_guess(learning: ImageDataset, test: ImageDataset) -> np.ndarray:
    return np.tile(learning.dimensions.mean(0, dtype=float), (len(test), 1))


def _regression(
    learning: ImageDataset, test: ImageDataset, weights: np.ndarray | None
) -> np.ndarray:
    """Least squares on the true height and weight, for each sex. The height itself is NaN."""
    predicted = np.full(test.dimensions.shape, np.nan)
    if weights is None:
        return predicted
    sexes = learning.source.read("sex")

    def inputs(images: ImageDataset) -> np.ndarray:
        known = np.c_[
            np.ones(len(images)), images.dimensions[:, HEIGHT], weights[images.mesh // len(POSES)]
        ]
        return np.c_[known, known * sexes[images.mesh, None]]

    predicted = inputs(test) @ np.linalg.lstsq(inputs(learning), learning.dimensions)[0]
    predicted[:, HEIGHT] = np.nan
    return predicted
