"""What `fastbody features` and `fastbody measure` share."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import fastbody
from fastbody_cli.progress import progress_bar

Paths = Annotated[
    list[Path], typer.Argument(help="OBJ, PLY, STL, GLB or OFF files, or folders to search.")
]
Labels = Annotated[Path | None, typer.Option(help="A CSV or Excel table to join by scan name.")]
Units = Annotated[
    str | None, typer.Option(metavar="m|dm|cm|mm|inch", help="Found from the height by default.")
]
Height = Annotated[
    float | None, typer.Option(metavar="METRES", help="A known height, which sets the scale.")
]
Preview = Annotated[Path | None, typer.Option(help="A folder that gets a picture of each scan.")]


def run_job(
    job: Callable[..., Any], paths: list[Path], out: str | None, overwrite: bool, **options: Any
) -> None:
    """Write the table to `out`, or as CSV to standard output, and name the scans that failed."""
    from fastbody.datasets.tables import check_destination, write_csv

    started = time.perf_counter()
    if out is not None:
        if options["labels"] and options["labels"].resolve() == Path(out).resolve():
            raise fastbody.UsageError(f"{out} holds the labels; choose another --out")
        check_destination(out, overwrite)
    with redirect_stdout(sys.stderr), progress_bar("scans") as progress:  # Ray prints its notices
        table = job(paths, progress=progress, **options)
    if out is None:
        write_csv(table, sys.stdout)
    else:
        fastbody.write_table(table, out, overwrite=overwrite)
    seconds, failed = time.perf_counter() - started, table[table.status != "ok"]
    for scan, status in zip(failed.scan, failed.status, strict=True):
        print(f"{scan if scan.isprintable() else ascii(scan)}: {status}", file=sys.stderr)
    for (units, up), count in table.groupby(["units", "up"]).size().nlargest(3).items():
        print(f"{count:,} in {units}, with {up} up.", file=sys.stderr)
    print(
        f"{len(table) - len(failed):,} of {len(table):,} scans are ok, in {seconds:.1f} s on "
        f"{table.attrs['device']}: {len(table) / seconds:,.1f} scans/s."
        + (f" Wrote {out}." if out else ""),
        file=sys.stdout if out else sys.stderr,
    )
    if len(failed):
        raise typer.Exit(1)
