"""Draws subjects."""

import numpy as np
import torch

from fastbody import randomness
from fastbody.bodies.batch import Bodies, Values, make_bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.devices import Device
from fastbody.errors import UsageError

TAIL = 0.0013499  # of a normal distribution, beyond three standard deviations
POPULATIONS = "normal", "uniform"
UNIFORM_BETAS = 10


def beta_count(model: BodyModel, population: str) -> int:
    """How many shape coefficients a population draws."""
    if population not in POPULATIONS:
        raise UsageError(f"unknown population {population!r}: choose {', '.join(POPULATIONS)}")
    return min(model.beta_count, UNIFORM_BETAS) if population == "uniform" else model.beta_count


def draw_subjects(
    model: BodyModel, subjects: range, seed: int, population: str = "normal"
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's sex and betas, which lie between -3 and 3."""
    count = beta_count(model, population)
    shares = randomness.uniform(seed, randomness.Purpose.SHAPE, subjects, count)
    if population == "uniform":
        betas = 6 * shares - 3
    else:
        betas = torch.special.ndtri(torch.from_numpy(TAIL + (1 - 2 * TAIL) * shares)).numpy()
    return model.sexes_in_turn(subjects), betas.astype(np.float32)


def sample_bodies(
    n: int,
    *,
    seed: int = 0,
    pose: int | Values = 0,
    first: int = 0,
    population: str = "normal",
    model: ModelSource = None,
    device: Device = "auto",
) -> Bodies:
    """Draw `n` plausible adults, women and men in turn.

    Body i is subject `first + i` of the dataset that `synthesize` makes from the same seed.
    """
    if n < 1 or first < 0:
        raise UsageError(f"n must be at least 1 and first at least 0, not {n} and {first}")
    model = read_body_model(model, device)
    sex, betas = draw_subjects(model, range(first, first + n), seed, population)
    return make_bodies(betas, sex, pose, model=model)
