"""`fastbody synth`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import fastbody
from fastbody_cli.options import BodyModel, Device, Overwrite, Seed
from fastbody_cli.progress import progress_bar


def synth(
    n: Annotated[int, typer.Option(min=1, help="Meshes: two a subject, six images each.")] = 12000,
    out: Annotated[Path, typer.Option(help="The dataset's folder.")] = Path("bodies.zarr"),
    meshes: Annotated[bool, typer.Option("--meshes", help="Store vertices and faces too.")] = False,
    body_model: BodyModel = None,
    population: Annotated[
        str, typer.Option(metavar="NAME", help="normal, or uniform as in the paper.")
    ] = "normal",
    renderer: Annotated[
        str, typer.Option(metavar="warp|pytorch3d", help="Whose rasterizer draws the images.")
    ] = "warp",
    seed: Seed = 0,
    device: Device = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="One a core by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a dataset of bodies, dimensions and images.

    The same command resumes a run that was interrupted.
    """
    try:
        with progress_bar("meshes", n) as progress:
            made = fastbody.synthesize(
                out,
                n,
                seed=seed,
                meshes=meshes,
                body_model=body_model,
                population=population,
                renderer=renderer,
                device=device,
                threads=threads,
                overwrite=overwrite,
                progress=progress,
            )
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        raise
    resumed = f" ({made.resumed_images:,} from an earlier run)" if made.resumed_images else ""
    print(
        f"Wrote {made.meshes:,} mesh{'es' * (n > 1)} and {made.images:,} images{resumed} to {out} "
        f"in {made.seconds:.1f} s on {made.device}: {made.images_per_second:,.0f} images/s."
    )
