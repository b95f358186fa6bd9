"""The stages of `fastbody synth`, and the whole job."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import fastbody
from bench.peers.dimensions import TrimeshMeasurer
from bench.peers.embree import EmbreeRenderer
from bench.peers.llvmpipe import LlvmpipeRenderer
from bench.peers.posing import SmplxPoser
from bench.report import Fact, Race, Result
from bench.timing import ONE_THREAD, best_seconds, peer_seconds, run_python
from fastbody.bodies.batch import batch_size
from fastbody.bodies.model import builtin_arrays
from fastbody.devices import core_count, map_slices
from fastbody.measure.dimensions import Meshes, measure_meshes, standard_meshes
from fastbody.render.look import BACKGROUND

SEED = 2027
DISTANCES = np.array([4, 5, 6, 4.7, 5.7, 6.7])
CLI = "-m", "fastbody_cli"


def _subjects(device: torch.device) -> fastbody.Bodies:
    count = 6000 if device.type == "cuda" else 256 * core_count()
    poses = fastbody.sample_bodies(1, device=device)
    both = torch.cat([poses.in_pose(pose).pose for pose in (0, 0, 1, 1)])
    return fastbody.sample_bodies(
        count, seed=SEED, pose=both.repeat(count // 4, 1, 1), device=device
    )


def _sample(bodies: fastbody.Bodies) -> slice:
    """The peers get the first meshes only: enough for a steady rate."""
    return slice(min(len(bodies), 64 * core_count()))


def posing(device: torch.device) -> Iterator[Result]:
    bodies = _subjects(device)
    women = bodies[::2]
    ours = len(women) / best_seconds(lambda: women[:].vertices)
    betas, pose = women.betas.cpu(), women.pose.cpu()
    poser = partial(SmplxPoser, builtin_arrays("female"))
    rates = [
        len(women)
        / peer_seconds(poser, list(zip(betas.split(size), pose.split(size), strict=True)))
        for size in (4, 16, 64)
    ]
    yield Race("Posing", "meshes/s", ours, "smplx, best batch size", max(rates))
    gap = np.abs(poser()(betas[:64], pose[:64])[0] - women[:64].vertices.cpu().numpy()).max()
    yield Fact("Largest distance from smplx's vertices", f"{1000 * gap:.4f} mm")


def measuring(device: torch.device) -> Iterator[Result]:
    bodies = _subjects(device)
    zero, one = standard_meshes(bodies)

    def measure(rows: slice) -> torch.Tensor:
        poses = (Meshes(pose.vertices[rows], pose.joints[rows]) for pose in (zero, one))
        return measure_meshes(next(poses), next(poses), bodies.model.skin).values

    ours = len(bodies) / best_seconds(
        lambda: map_slices(measure, len(bodies), batch_size(device), device)
    )
    arrays = builtin_arrays("female")
    measurer = partial(TrimeshMeasurer, arrays["f"], arrays["weights"])
    jobs = list(
        zip(*(array[_sample(bodies)].cpu().numpy() for array in (*zero, *one)), strict=True)
    )
    theirs = len(jobs) / peer_seconds(measurer, jobs)
    yield Race("Eight dimensions", "subjects/s", ours, "trimesh", theirs)
    reference = measurer()
    gaps = np.abs([reference(*job) for job in jobs] - measure(_sample(bodies)).cpu().numpy())
    yield Fact("Largest difference from trimesh's dimensions", f"{1000 * gaps.max():.2f} mm")


def rendering(device: torch.device) -> Iterator[Result]:
    bodies = _subjects(device)
    seconds = best_seconds(lambda: fastbody.render_bodies(bodies, DISTANCES))
    ours, faces = len(bodies) * len(DISTANCES) / seconds, bodies.faces.cpu().numpy()
    jobs = [(vertices, DISTANCES) for vertices in bodies.vertices[_sample(bodies)].cpu().numpy()]
    for name, peer in (("llvmpipe", LlvmpipeRenderer), ("Embree, unshaded", EmbreeRenderer)):
        theirs = len(jobs) * len(DISTANCES) / peer_seconds(partial(peer, faces), jobs)
        yield Race("Rendering, 4 samples a pixel", "images/s", ours, name, theirs)
    render = LlvmpipeRenderer(faces)
    reference = np.stack([render(*job) for job in jobs[:32]]) != BACKGROUND
    covered = fastbody.render_bodies(bodies[:32], DISTANCES).cpu().numpy() != BACKGROUND
    agreement = (covered & reference).sum() / (covered | reference).sum()
    yield Fact("Coverage shared with llvmpipe", f"{100 * agreement:.2f}%")


def start_up(device: torch.device) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        tiny = *CLI, "synth", "--n", 12, "--device", device, "--overwrite", "--out", f"{folder}/out"
        cold, *warm = (
            run_python(*tiny, WARP_CACHE_PATH=f"{folder}/cache").seconds for _ in range(4)
        )
    yield Fact("Compiling, once", f"{cold - min(warm):.1f} s")
    yield Fact("`synth --n 12`", f"{min(warm):.2f} s")
    for name, command in (
        ("`import torch`", ("-c", "import torch")),
        ("`--help`", (*CLI, "--help")),
    ):
        yield Fact(name, f"{min(run_python(*command).seconds for _ in range(3)):.2f} s")


def whole_job(device: torch.device, n: int, peer_n: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        fastbody.synthesize(out / "warm", 2, device=device)
        ours = run_python(*CLI, "synth", "--n", n, "--device", device, "--out", out / "ours")
        theirs = run_python("-m", "bench.peers.pipeline", peer_n, out / "theirs", **ONE_THREAD)
        api = fastbody.synthesize(out / "api", n, device=device)
    peer = "all three and tensorstore" + f", on {peer_n:,} meshes" * (peer_n != n)
    views = len(DISTANCES)
    yield Race(
        f"`synth --n {n}`, start to exit",
        "images/s",
        views * n / ours.seconds,
        peer,
        views * peer_n / theirs.seconds,
    )
    yield Fact(f"`synth --n {n}`", f"{ours.seconds:.1f} s, {ours.peak_bytes / 1e6:,.0f} MB at most")
    yield Fact(f"`synthesize(n={n})`, after imports", f"{api.seconds:.1f} s")
