"""`fastbody experiment dimensions`."""

from typing import Annotated

import typer

import fastbody
from fastbody_cli.learning import Arch, Epochs, Folds, Memory, Out, run_training
from fastbody_cli.options import BodyModel, Dataset, Device, Overwrite, Seed


def dimensions(
    dataset: Dataset,
    out: Out,
    arch: Arch = "default",
    epochs: Epochs = None,
    folds: Folds = 1,
    split: Annotated[
        str,
        typer.Option(
            metavar="subject|image", help="image repeats the authors' folds, which leak subjects."
        ),
    ] = "subject",
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION",
            help="4m, 5m, 6m, sparse, dense, women, men, pose0, pose1 or unisex; may be repeated.",
        ),
    ] = None,
    body_model: BodyModel = None,
    memory: Memory = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Measure the effect of sex, pose and camera distance on the error.

    A condition that has finished is not run again.
    """
    run_training(
        fastbody.experiment_dimensions,
        dataset,
        out,
        arch=arch,
        epochs=epochs,
        folds=folds,
        split=split,
        only=only,
        body_model=body_model,
        memory=memory,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
