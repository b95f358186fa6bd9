"""`fastbody preview`."""

from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import BodyModel, Dataset, Device, Overwrite


def preview(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="A .png or .jpg file.")] = Path("sheet.png"),
    body_model: BodyModel = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Draw a dataset's images and measured curves."""
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise fastbody.UsageError(f"{out} must end in .png or .jpg")
    if out.exists() and not overwrite:
        raise fastbody.UsageError(f"{out} exists; --overwrite replaces it")
    sheet = fastbody.preview_dataset(dataset, body_model=body_model, device=device)
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out)
    print(f"Wrote {out}.")
