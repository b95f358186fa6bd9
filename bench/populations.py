"""The fit of bodies to people's measurements."""

from collections.abc import Iterator
from functools import partial

import torch

import fastbody
from bench.bodies import SEED
from bench.report import Fact, Result
from bench.timing import best_seconds
from fastbody.bodies.population import draw_people
from fastbody.devices import core_count

GIRTHS, LENGTHS = ("waist", "hip", "arm_circumference"), ("upper_arm_length", "upper_leg_length")


def fitting(device: torch.device) -> Iterator[Result]:
    """The people have NHANES's seven measures. The time includes measuring the misfits."""
    model = fastbody.load_body_model(device)
    subjects = range(11_000 if device.type == "cuda" else 256 * core_count())
    people = draw_people(model, subjects, SEED, "nhanes")
    measures = {name: people[name] for name in ("height", "weight", *GIRTHS, *LENGTHS)}
    fit = partial(fastbody.fit_bodies, model.sexes_in_turn(subjects), measures, model=model)
    draw = partial(fastbody.sample_bodies, len(subjects), seed=SEED, model=model)
    for name, call in (("Fit to seven measures", fit), ("Drawing from `nhanes`", draw)):
        yield Fact(name, f"{len(subjects) / best_seconds(call):,.0f} people/s")
