"""Draws subjects."""

import numpy as np
import torch

from fastbody import randomness
from fastbody.bodies.batch import Bodies, Values, make_bodies
from fastbody.bodies.model import BodyModel, load_body_model
from fastbody.devices import Device
from fastbody.errors import UsageError

TAIL = 0.0013499  # of a normal distribution, beyond three standard deviations


def draw_subjects(model: BodyModel, subjects: range, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's sex, which alternates, and normal betas cut off at -3 and 3."""
    shares = randomness.uniform(seed, randomness.Purpose.SHAPE, subjects, model.beta_count)
    betas = torch.special.ndtri(torch.from_numpy(TAIL + (1 - 2 * TAIL) * shares))
    return np.array(subjects, np.int64) % 2, betas.float().numpy()


def sample_bodies(
    n: int,
    *,
    seed: int = 0,
    pose: int | Values = 0,
    first: int = 0,
    model: BodyModel | None = None,
    device: Device = "auto",
) -> Bodies:
    """Draw `n` plausible adults, women and men in turn.

    Body i is subject `first + i` of the dataset that `synthesize` makes from the same seed.
    """
    if n < 1 or first < 0:
        raise UsageError(f"n must be at least 1 and first at least 0, not {n} and {first}")
    model = model or load_body_model(device)
    sex, betas = draw_subjects(model, range(first, first + n), seed)
    return make_bodies(betas, sex, pose, model=model)
