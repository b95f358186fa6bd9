"""Draws subjects."""

from dataclasses import replace

import numpy as np
import torch

from fastbody import randomness
from fastbody.bodies.batch import Bodies, Values, batch_size, make_bodies
from fastbody.bodies.fit import Goals, fitter_of
from fastbody.bodies.model import BodyModel
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.bodies.statistics import SURVEYS, People, load_statistics, normal_scores, site_table
from fastbody.devices import Device, floats, map_slices
from fastbody.errors import UsageError
from fastbody.measure.sites import NAMES

POPULATIONS = *SURVEYS, "normal", "uniform"
DEFAULT = POPULATIONS[0]
UNIFORM_BETAS = 10
LARGEST_BETA = 3.0  # of those that are drawn


def beta_count(model: BodyModel, population: str) -> int:
    """How many shape coefficients a population draws."""
    if population not in POPULATIONS:
        raise UsageError(f"unknown population {population!r}: choose {', '.join(POPULATIONS)}")
    return min(model.beta_count, UNIFORM_BETAS) if population == "uniform" else model.beta_count


def draw_people(model: BodyModel, subjects: range, seed: int, survey: str) -> People:
    """Each subject's age, ethnicity, measures and, where the survey has them, masses."""
    sexes, statistics = model.sexes_in_turn(subjects), load_statistics(survey)
    turns = np.array(subjects, np.int64) // len(model.sexes)
    count = statistics[0].residual_count
    residuals = randomness.uniform(seed, randomness.Purpose.PERSON, subjects, count)
    people: People = {}
    for sex, own in enumerate(statistics):
        rows = sexes == sex
        drawn = own.draw(randomness.even(seed, sex, turns[rows]), residuals[rows])
        for name, values in drawn.items():
            people.setdefault(name, np.empty(len(sexes), values.dtype))[rows] = values
    return people


def draw_betas(model: BodyModel, subjects: range, seed: int, population: str) -> torch.Tensor:
    """Queue the subjects' shape coefficients on the device."""
    count = beta_count(model, population)
    shares = randomness.uniform(seed, randomness.Purpose.SHAPE, subjects, count)
    if population == "uniform":
        betas = LARGEST_BETA * (2 * shares - 1)
    else:
        betas = normal_scores(shares, LARGEST_BETA)
    if population not in SURVEYS:
        return floats(betas, model.device)
    measures = site_table(draw_people(model, subjects, seed, population))
    own = ["height", "weight", *load_statistics(population)[0].regressions[0].outputs]
    borrowed = np.broadcast_to(~np.isin(NAMES, own), measures.shape)
    # A drawn measure need not be met exactly, and one step leaves about a millimetre.
    return fitter_of(model).solve(
        Goals(model.sexes_in_turn(subjects), measures, borrowed), betas, 1
    )


def sample_bodies(
    n: int,
    *,
    seed: int = 0,
    pose: int | Values = 0,
    first: int = 0,
    population: str = DEFAULT,
    model: ModelSource = None,
    device: Device = "auto",
) -> Bodies:
    """Draw `n` adults from one of `POPULATIONS`, women and men in turn.

    Body i is subject `first + i` of the dataset that `synthesize` makes from the same seed.
    """
    if n < 1 or first < 0:
        raise UsageError(f"n must be at least 1 and first at least 0, not {n} and {first}")
    model = read_body_model(model, device)
    subjects, device = range(first, first + n), model.device
    bodies = make_bodies(np.empty((n, 0)), model.sexes_in_turn(subjects), pose, model=model)
    parts = map_slices(
        lambda rows: draw_betas(model, subjects[rows], seed, population),
        n,
        batch_size(device),
        device,
    )
    return replace(bodies, betas=torch.cat(parts))
