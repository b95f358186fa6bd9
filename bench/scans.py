"""The speed and the accuracy of `fastbody features` and `fastbody measure`."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import trimesh

import fastbody
from bench import scanner
from bench.bodies import SEED
from bench.peers import descriptors as peer
from bench.report import Fact, Race, Result
from bench.timing import CLI, best_seconds, peer_seconds, run_python
from fastbody.devices import core_count, map_threads
from fastbody.scans.descriptors import describe
from fastbody.scans.jobs import BATCH
from fastbody.scans.measures import measure
from fastbody.scans.parts import Parts
from fastbody.scans.preparing import prepare
from fastbody.scans.segmenting import segment
from fastbody.scans.soup import ScanError

BMI_BANDS = 0, 25, 30, 40, 99
MOST_MISPLACED = 0.02  # of a part's skin, in a scan that is segmented rightly


def descriptors(device: torch.device) -> Iterator[Result]:
    cores, size = core_count(), BATCH[device.type]
    bodies = scanner.subjects(size, SEED)
    meshes = [scanner.scan(bodies[n], [SEED, n], vertices=15_000).mesh for n in range(size)]
    scans = [prepare(mesh.vertices, mesh.faces) for mesh in meshes]
    batch = segment(scans, device).parts
    assert batch is not None

    def afresh(parts: Parts) -> torch.Tensor:
        """A copy of the skins has none of their cached curvature."""
        figures = replace(parts.figures, skins=replace(parts.figures.skins))
        return describe(replace(parts, figures=figures))

    jobs = [batch] * 16 * cores
    ours = size * len(jobs) / best_seconds(lambda: list(map_threads(afresh, jobs, cores)))
    singles = (segment([scan], device).parts for scan in scans[:3])
    handouts = [peer.Handout.of(parts) for parts in singles if parts]
    for name, rays in (("trimesh", False), ("trimesh, with our voxel method on Embree", True)):
        shares = [(handout, rays) for handout in handouts for _ in range(cores)]
        theirs = len(shares) / peer_seconds(_trimesh_describer, shares)
        yield Race("Descriptors of cut parts", "scans/s", ours, name, theirs)


def _trimesh_describer() -> Callable[..., peer.Descriptors]:
    return peer.describe


def features(device: torch.device) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = "--device", device, "--overwrite", "--out", folder / "out.zarr"
        command = partial(run_python, *CLI, "features", *options)
        scanner.write_scans(folder / "made", 40, SEED, vertices=15_000)
        (folder / "many").mkdir()
        for copy in range(10):
            (folder / f"many/{copy}").symlink_to(folder / "made")
        seconds = min(command(folder / "made/0020.ply").seconds for _ in range(3))
        yield Fact("`features`, one scan", f"{seconds:.2f} s")
        for count, scans in ((40, "made"), (400, "many")):
            run = command(folder / scans)
            figures = f"{count / run.seconds:.1f} scans/s, {run.peak_bytes / 1e6:,.0f} MB at most"
            yield Fact(f"`features`, {count} PLY scans of 30,000 faces, start to exit", figures)
        seconds = best_seconds(partial(fastbody.describe_scans, folder / "made", device=device))
        yield Fact("`describe_scans`, those 40, after imports", f"{40 / seconds:.1f} scans/s")

        (folder / "text").mkdir()
        for file in (folder / "made").glob("*.ply"):
            scanner.write_obj(trimesh.load_mesh(file), folder / f"text/{file.stem}.obj")
        seconds = best_seconds(partial(fastbody.describe_scans, folder / "text", device=device))
        yield Fact("`describe_scans`, those 40 as text OBJ", f"{40 / seconds:.1f} scans/s")

        dense = scanner.scan(scanner.subjects(3, SEED)[1], SEED, vertices=16_000).mesh
        dense = dense.subdivide().subdivide().subdivide()
        dense.export(folder / "dense.ply")
        run = command(folder / "dense.ply")
        figures = f"{run.seconds:.1f} s, {run.peak_bytes / 1e6:,.0f} MB at most"
        yield Fact(f"`features`, one scan of {len(dense.faces):,} faces", figures)


def accuracy(device: torch.device, count: int = 500, repeats: int = 100) -> Iterator[Result]:
    """Scan bodies with known answers, and some of them twice in the same intended stance."""
    bodies = scanner.subjects(count, SEED)

    def examine(job: tuple[int, int]) -> dict[str, float]:
        number, visit = job
        intended = np.random.default_rng([SEED, number, 9])
        arms, legs = scanner.arm_angle(intended), intended.uniform(-3, 4)
        rng = np.random.default_rng([SEED, number, visit])
        pose = scanner.stance(rng, arms + rng.normal(0, 3), legs + rng.normal(0, 0.5))
        made = scanner.scan(bodies[number], rng, pose)
        try:
            found = segment([prepare(made.mesh.vertices, made.mesh.faces)], device)
        except ScanError:
            return {}
        if not found.parts or found.betas is None:
            return {}
        values, _, hidden = measure(found.parts, found.betas)
        row = dict(zip(fastbody.MEASURES, values[0].tolist(), strict=True))
        return row | {"misplaced": scanner.misplaced_share(made, found), "fused": float(hidden)}

    twice = np.linspace(0, count - 1, repeats).astype(int)
    first, second = (
        pd.DataFrame(map_threads(examine, [(n, visit) for n in rows], core_count()), index=rows)
        for visit, rows in enumerate((np.arange(count), twice))
    )
    right, refused = (first.misplaced < MOST_MISPLACED).sum(), first.misplaced.isna().sum()
    yield Fact("Generated scans segmented rightly", f"{right} of {count}; {refused} refused")

    names = [f"{name}_m" for name in fastbody.DIMENSIONS]
    errors = 1000 * (first[names] - fastbody.measure_bodies(bodies).numpy()).abs()
    groups = {"all": errors, "fused thighs": errors[first.fused == 1]}
    for band, rows in errors.groupby(pd.cut(scanner.bmi(bodies), BMI_BANDS), observed=True):
        groups[f"BMI {band}"] = rows
    yield Fact("Mean errors of `measure` in mm, in this order", ", ".join(fastbody.DIMENSIONS))
    for title, rows in groups.items():
        yield Fact(f"{title}, {len(rows)} scans", ", ".join(f"{mean:.1f}" for mean in rows.mean()))
    for site in ("chest", "waist", "hip"):
        gaps = 1000 * (second - first.loc[twice])[f"{site}_tape_m"].abs()
        figures = f"median {gaps.median():.1f} mm, at most {gaps.max():.1f} mm"
        yield Fact(f"The {site} tape between two scans of {gaps.count()} bodies", figures)
