"""`fastbody experiment`."""

from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Dataset, Device, Overwrite, Seed
from fastbody_cli.train import Arch, Epochs, Folds, Out, resumable_progress

experiment_app = typer.Typer(
    help="Repeat a paper's experiments.", no_args_is_help=True, rich_markup_mode=None
)


@experiment_app.command()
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
        typer.Option(metavar="CONDITION", help="Run only this one, such as 5m; may be repeated."),
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Measure the effect of sex, pose and camera distance on the error.

    A condition that has finished is not run again.
    """
    with resumable_progress() as progress:
        run = fastbody.experiment_dimensions(
            dataset,
            out,
            arch=arch,
            epochs=epochs,
            folds=folds,
            split=split,
            only=only,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{run.metrics['summary']}\nWrote {run.report}.")
