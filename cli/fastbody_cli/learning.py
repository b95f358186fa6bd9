"""What the `train` and `experiment` commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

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
Memory = Annotated[
    float | None,
    typer.Option(metavar="GB", help="Of images to keep on the device; more are read each epoch."),
]


def run_training(job: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Run a library call that writes a run folder, with a bar in percent, and print its summary."""
    try:
        with progress_bar("% trained", 100) as bar:
            run = job(*arguments, progress=lambda done, of: bar(100 * done // of), **options)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        raise
    print(f"{run.metrics['summary']}\nWrote {run.report}.")
