"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BodyModel = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", help="A SMPL, SMPL+H or SMPL-X file, or a folder that holds them."
    ),
]
# Text, because a Path would turn s3://bucket into s3:/bucket.
Dataset = Annotated[
    str, typer.Argument(help="A dataset that `fastbody synth` made: its folder or URL.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to compute.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Ray = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Share the work over a Ray cluster: its HOST:PORT, auto, or local to start one here.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same bytes.")]
