"""`fastbody features`."""

from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Device, Overwrite, Ray
from fastbody_cli.scans import Height, Labels, Paths, Preview, Units, run_job


def features(
    paths: Paths,
    out: Annotated[
        str, typer.Option(metavar="PATH|URL", help="A .zarr, .csv or .parquet.")
    ] = "features.zarr",
    labels: Labels = None,
    units: Units = None,
    height: Height = None,
    preview: Preview = None,
    voxelizer: Annotated[str, typer.Option(metavar="warp|kaolin", help="Counts voxels.")] = "warp",
    curvature_radius: Annotated[
        float, typer.Option(metavar="METRES", help="Of the ball in which curvature is summed.")
    ] = 0.03,
    device: Device = "auto",
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Cut scans into parts, and describe each part."""
    run_job(
        fastbody.describe_scans,
        paths,
        out,
        overwrite,
        labels=labels,
        units=units,
        height=height,
        preview=preview,
        voxelizer=voxelizer,
        curvature_radius=curvature_radius,
        device=device,
        ray=ray,
    )
