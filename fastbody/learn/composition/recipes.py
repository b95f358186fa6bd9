"""The two architectures, and how each is trained."""

from dataclasses import dataclass

from fastbody.errors import UsageError
from fastbody.learn.composition.names import Selection
from fastbody.learn.composition.network import Layout
from fastbody.learn.loop import Schedule, constant, warm_up_and_decay


@dataclass(frozen=True)
class Recipe:
    title: str
    layout: Layout
    selection: Selection
    guided: bool  # logarithms in, shares of the weight out, a linear path, and rescans in training
    epochs: int
    batch: int
    rate: float
    tuning_rate: float  # from a trained model
    schedule: Schedule
    anchor: float  # the precision of a prior that holds each weight near its start


RECIPES = {
    "default": Recipe(
        "fastbody's network",
        Layout(1, (32, 16), (32,)),
        Selection(whole=True),
        guided=True,
        epochs=40,
        batch=128,
        rate=1e-2,
        tuning_rate=2e-4,
        schedule=warm_up_and_decay,
        anchor=10.0,
    ),
    "paper": Recipe(
        "The paper's network",
        Layout(3, (64, 32), (64, 32)),
        Selection(("circumference", "curvature", "area", "volume")),
        guided=False,
        epochs=100,
        batch=8,
        rate=1e-3,
        tuning_rate=1e-3,
        schedule=constant,
        anchor=0.0,
    ),
}


def recipe_of(arch: str) -> Recipe:
    if arch not in RECIPES:
        raise UsageError(f"unknown arch {arch!r}: choose {' or '.join(RECIPES)}")
    return RECIPES[arch]
