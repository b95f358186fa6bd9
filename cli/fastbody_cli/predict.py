"""`fastbody predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import Device, Overwrite
from fastbody_cli.progress import progress_bar

MOST_LISTED = 20


def predict(
    run: Annotated[Path, typer.Argument(help="A folder that `fastbody train` wrote.")],
    inputs: Annotated[
        list[Path], typer.Argument(help="Images or scans, folders of them, or a dataset.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .parquet or .zarr; CSV is printed by default.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="For scans: a CSV or Excel table of the people.")
    ] = None,
    distance: Annotated[
        float | None, typer.Option(metavar="METRES", help="For image files: the camera's distance.")
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Apply a trained run to new inputs, with 90% intervals."""
    from fastbody.datasets.tables import check_destination, write_csv

    if out is not None:
        for path in filter(None, [labels, *inputs, run / "predictions.csv"]):
            if path.resolve() == out.resolve():
                raise fastbody.UsageError(f"{out} is also an input; choose another --out")
        check_destination(out, overwrite)
    with progress_bar("inputs") as progress:
        table = fastbody.predict(
            run, inputs, labels=labels, distance=distance, device=device, progress=progress
        )
    if out is None:
        write_csv(table, sys.stdout)
    else:
        fastbody.write_table(table, out, overwrite=overwrite)
    failed = table[table.status != "ok"]
    for name, status in zip(failed.iloc[:MOST_LISTED, 0], failed.status, strict=False):
        print(f"{name if str(name).isprintable() else ascii(name)}: {status}", file=sys.stderr)
    if len(failed) > MOST_LISTED:
        print(f"The status column names {len(failed) - MOST_LISTED:,} more.", file=sys.stderr)
    for note in table.attrs.get("notes", []):
        print(note, file=sys.stderr)
    print(
        f"{len(table) - len(failed):,} of {len(table):,} inputs are ok, on {table.attrs['device']}."
        + (f" Wrote {out}." if out else ""),
        file=sys.stdout if out else sys.stderr,
    )
    if len(failed):
        raise typer.Exit(1)
