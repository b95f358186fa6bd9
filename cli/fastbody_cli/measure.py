"""`fastbody measure`."""

from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Device, Overwrite, Ray
from fastbody_cli.scans import Height, Labels, Paths, Preview, Units, run_job


def measure(
    paths: Paths,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL", help="A .csv, .parquet or .zarr; CSV is printed by default."
        ),
    ] = None,
    labels: Labels = None,
    units: Units = None,
    height: Height = None,
    preview: Preview = None,
    device: Device = "auto",
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure scans: eight dimensions, and tape girths."""
    run_job(
        fastbody.measure_scans,
        paths,
        out,
        overwrite,
        labels=labels,
        units=units,
        height=height,
        preview=preview,
        device=device,
        ray=ray,
    )
