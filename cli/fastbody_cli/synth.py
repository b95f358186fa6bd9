"""`fastbody synth`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastbody
from fastbody_cli.options import BodyModel, Device, Overwrite, Ray, Seed
from fastbody_cli.progress import progress_bar

if TYPE_CHECKING:
    from fastbody.datasets.people import PeopleTable


def _text(metavar: str, purpose: str) -> Any:
    return typer.Option(metavar=metavar, help=purpose)


def synth(
    n: Annotated[
        int | None,
        typer.Option(min=1, help="Meshes: two a subject, six images each.  [default: 12000]"),
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="TABLE",
            help="Make a subject from each row of a CSV or Excel table, with a sex and columns "
            "such as height_cm, weight_lb and waist_in.",
        ),
    ] = None,
    out: Annotated[
        str,
        typer.Option(metavar="PATH|URL", help="The dataset's folder, or an s3:// or gs:// URL."),
    ] = "bodies.zarr",
    meshes: Annotated[bool, typer.Option("--meshes", help="Store vertices and faces too.")] = False,
    features: Annotated[
        bool, typer.Option("--features", help="Store each subject's scan descriptors too.")
    ] = False,
    body_model: BodyModel = None,
    population: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="nhanes (US adults; the default), ansur2 (US soldiers), normal, or uniform as in "
            "the paper.",
        ),
    ] = None,
    scene: Annotated[
        Path | None, _text("TOML", "A file of scene settings, named like the next twelve flags.")
    ] = None,
    size: Annotated[int | None, _text("PIXELS", "Of each side.  [default: 200]")] = None,
    views: Annotated[int | None, _text("N", "Cut or repeat the distances to give N.")] = None,
    distances: Annotated[
        str | None, _text("LIST", "Metres, or ranges to draw from, such as 4,5,4.2:7.2.")
    ] = None,
    azimuths: Annotated[
        str | None, _text("LIST", "Degrees or ranges at each distance, such as front,side.")
    ] = None,
    elevations: Annotated[str | None, _text("LIST", "Likewise, at each azimuth.")] = None,
    projection: Annotated[str | None, _text("perspective|orthographic", "Of the camera.")] = None,
    lens_mm: Annotated[float | None, _text("MM", "On a 32 mm sensor.  [default: 60]")] = None,
    pitch: Annotated[float | None, _text("DEGREES", "Downward.  [default: 5]")] = None,
    lighting: Annotated[str | None, _text("fixed|random", "The lamp and its strength.")] = None,
    background: Annotated[str | None, _text("plain|random", "The wall.")] = None,
    pose_jitter: Annotated[float | None, _text("DEGREES", "Random turns of the joints.")] = None,
    outputs: Annotated[
        str | None, _text("LIST", "Any of silhouette,depth,normals,parts,joints,cameras, or all.")
    ] = None,
    renderer: Annotated[
        str, typer.Option(metavar="warp|pytorch3d", help="Whose rasterizer draws the images.")
    ] = "warp",
    seed: Seed = 0,
    device: Device = "auto",
    threads: Annotated[
        int | None,
        typer.Option(min=1, help="One a core by default; with --ray, those of each worker."),
    ] = None,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a dataset of bodies, dimensions and images.

    The same command resumes a run that was interrupted.
    """
    flags: dict[str, object]
    flags = {"size": size, "views": views, "distances": distances, "azimuths": azimuths}
    flags |= {"elevations": elevations, "projection": projection, "lens_mm": lens_mm}
    flags |= {"pitch": pitch, "lighting": lighting, "background": background}
    flags |= {"pose_jitter": pose_jitter, "outputs": outputs}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    settings = fastbody.Scene.read(scene, **given) if scene else fastbody.Scene(**given)
    people = None
    if table is not None:
        from fastbody.datasets.people import read_people

        people = read_people(table)
        _tell_columns(people)
    try:
        with (
            redirect_stdout(sys.stderr),
            progress_bar("meshes", 2 * len(people) if people else n or 12000) as progress,
        ):
            made = fastbody.synthesize(
                out,
                n,
                table=people,
                seed=seed,
                meshes=meshes,
                features=features,
                body_model=body_model,
                population=population,
                scene=settings,
                renderer=renderer,
                device=device,
                ray=ray,
                threads=threads,
                overwrite=overwrite,
                progress=progress,
            )
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        raise
    resumed = f" ({made.resumed_images:,} from an earlier run)" if made.resumed_images else ""
    print(
        f"Wrote {made.meshes:,} mesh{'es' * (made.meshes > 1)} and {made.images:,} images{resumed} "
        f"to {made.path} in {made.seconds:.1f} s on {made.device}: "
        f"{made.images_per_second:,.0f} images/s."
    )
    if made.simulated_composition:
        print("Its lean, fat and bone masses are simulated, not measured.", file=sys.stderr)
    if made.unmatched_rows:
        print(
            f"Error: no body matches {len(made.unmatched_rows):,} of the {made.meshes // 2:,} rows "
            f"of {table}. They have the nearest body, and `matched` is false for them.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def _tell_columns(people: "PeopleTable") -> None:
    """A misspelt measure becomes a label, which the user should see."""
    labels = list(people.labels)
    more = f" and {len(labels) - 12} more" * (len(labels) > 12)
    print(f"Fitting bodies to {', '.join(people.sources.values())}.", file=sys.stderr)
    if labels:
        print(f"Keeping as labels: {', '.join(labels[:12])}{more}.", file=sys.stderr)
