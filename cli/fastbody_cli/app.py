"""Joins the commands, and turns the library's errors into messages and exit statuses."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

import fastbody
from fastbody_cli import (
    experiment_composition,
    experiment_dimensions,
    train_composition,
    train_dimensions,
)
from fastbody_cli.export import export
from fastbody_cli.features import features
from fastbody_cli.info import info
from fastbody_cli.measure import measure
from fastbody_cli.predict import predict
from fastbody_cli.preview import preview
from fastbody_cli.synth import synth

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich alone would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (synth, features, measure, info, preview, export, predict):
    app.command()(command)
train, experiment = (typer.Typer(no_args_is_help=True, rich_markup_mode=None) for _ in range(2))
train.command()(train_dimensions.dimensions)
train.command()(train_composition.composition)
experiment.command()(experiment_dimensions.dimensions)
experiment.command()(experiment_composition.composition)
app.add_typer(train, name="train", help="Train a network.")
app.add_typer(experiment, name="experiment", help="Repeat a paper's experiments.")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fastbody {fastbody.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Synthetic human bodies with exact dimensions, and descriptors of scans, on CUDA or a CPU."""


class _Stderr(logging.Handler):
    """Looks standard error up each time, because a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    # Importing torch makes a million objects. Searching them for garbage, then and at the exit,
    # would take a third of a short run.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large tensors
    logging.getLogger("fastbody").addHandler(_Stderr())
    try:
        app(prog_name="fastbody")
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which is not imported here
            raise
        sys.exit("Error: the GPU is out of memory. Free some, or choose --device cpu.")
    except (fastbody.FastbodyError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, fastbody.UsageError) else 1)
