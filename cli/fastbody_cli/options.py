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
Dataset = Annotated[Path, typer.Argument(help="A dataset that `fastbody synth` made.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to compute.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same bytes.")]
