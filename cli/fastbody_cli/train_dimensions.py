"""`fastbody train dimensions`."""

from typing import Annotated

import typer

import fastbody
from fastbody_cli.learning import Arch, Epochs, Folds, Init, Memory, Out, run_training
from fastbody_cli.options import BodyModel, Dataset, Device, Overwrite, Seed


def dimensions(
    dataset: Dataset,
    out: Out,
    arch: Arch = "default",
    epochs: Epochs = None,
    folds: Folds = 1,
    init: Init = None,
    sex: Annotated[
        str | None, typer.Option(metavar="female|male", help="Only this sex's images.")
    ] = None,
    pose: Annotated[int | None, typer.Option(metavar="0|1", help="Only this pose's.")] = None,
    distance: Annotated[
        str | None,
        typer.Option(metavar="METRES|sparse|dense", help="Only those from this distance."),
    ] = None,
    together: Annotated[
        bool, typer.Option("--together", help="See all angles at once, such as front and side.")
    ] = False,
    stream: Annotated[
        bool, typer.Option("--stream", help="Learn from new subjects each epoch; test on these.")
    ] = False,
    body_model: BodyModel = None,
    memory: Memory = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a network to tell the eight dimensions from an image.

    The same command resumes a run that was interrupted.
    """
    run_training(
        fastbody.train_dimensions,
        dataset,
        out,
        arch=arch,
        epochs=epochs,
        folds=folds,
        init=init,
        sex=sex,
        pose=pose,
        distance=distance,
        together=together,
        stream=stream,
        body_model=body_model,
        memory=memory,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
