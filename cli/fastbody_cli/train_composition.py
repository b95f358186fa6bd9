"""`fastbody train composition`."""

from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.learning import Arch, Epochs, Folds, Init, Out, run_training
from fastbody_cli.options import Device, Overwrite, Seed

Features = Annotated[
    str, typer.Argument(help="A table from `fastbody features`, or a `synth --features` dataset.")
]
Labels = Annotated[
    Path | None, typer.Option(help="A CSV or Excel table to join, in place of the labels there.")
]
Subjects = Annotated[int | None, typer.Option(help="Use only so many people, drawn at random.")]


def composition(
    dataset: Features,
    out: Out,
    labels: Labels = None,
    arch: Arch = "default",
    epochs: Epochs = None,
    folds: Folds = 5,
    init: Init = None,
    subjects: Subjects = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a network to tell lean, fat and bone mass from a scan's descriptors."""
    run_training(
        fastbody.train_composition,
        dataset,
        out,
        labels=labels,
        arch=arch,
        epochs=epochs,
        folds=folds,
        init=init,
        subjects=subjects,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
