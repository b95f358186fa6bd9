"""`fastbody export`."""

from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import BodyModel, Dataset, Device, Overwrite
from fastbody_cli.progress import progress_bar


def export(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    view: Annotated[
        int | None, typer.Option(help="Which of a mesh's images; by default 1, which is at 5 m.")
    ] = None,
    meshes: Annotated[bool, typer.Option(help="Write the OBJ files, about 0.5 MB each.")] = True,
    body_model: BodyModel = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write a dataset as PNG, JSON and OBJ files, in the paper's layout."""
    with progress_bar("meshes") as progress:
        count = fastbody.export_dataset(
            dataset,
            out,
            view=view,
            meshes=meshes,
            body_model=body_model,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {count:,} mesh{'es' * (count > 1)} to {out}.")
