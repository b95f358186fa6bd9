"""`fastbody train`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Dataset, Device, Overwrite, Seed
from fastbody_cli.progress import progress_bar

Out = Annotated[Path, typer.Option(metavar="RUN", help="The run's folder.")]
Arch = Annotated[
    str, typer.Option(metavar="default|paper", help="Our network, or the paper's with its recipe.")
]
Epochs = Annotated[int | None, typer.Option(min=1, help="The network's own number by default.")]
Folds = Annotated[
    int, typer.Option(min=1, help="1 holds out a fifth of the subjects; more cross-validate.")
]
Init = Annotated[Path | None, typer.Option(metavar="RUN", help="Start from this run's weights.")]

train_app = typer.Typer(help="Train a network.", no_args_is_help=True, rich_markup_mode=None)


@contextmanager
def resumable_progress() -> Iterator[Callable[..., None]]:
    """A bar in percent, for work that the same command resumes."""
    try:
        with progress_bar("trained", 100) as progress:
            yield lambda done, total: progress(100 * done // total, 100)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        raise


@train_app.command()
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
        typer.Option(metavar="4|5|6|sparse|dense", help="Only the images from this distance."),
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Train a network to tell the eight dimensions from an image.

    The same command resumes a run that was interrupted.
    """
    with resumable_progress() as progress:
        run = fastbody.train_dimensions(
            dataset,
            out,
            arch=arch,
            epochs=epochs,
            folds=folds,
            init=init,
            sex=sex,
            pose=pose,
            distance=distance,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{run.metrics['summary']}\nWrote {run.report}.")
