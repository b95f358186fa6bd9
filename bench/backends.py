"""pytorch3d and kaolin beside the Warp kernels. A stage is left out if its library is missing."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch

import fastbody
from bench.bodies import DISTANCES, SEED, mixed_bodies
from bench.peers.pytorch3d import agreement, render_whole_images
from bench.report import Fact, Race, Result
from bench.timing import best_seconds, peer_seconds
from fastbody.devices import core_count, map_threads
from fastbody.scans import kaolin
from fastbody.scans.descriptors import VOXEL, Voxelizer
from fastbody.scans.preparing import prepare
from fastbody.scans.segmenting import segment
from fastbody_kernels.voxels import count_voxels

RENDERING = "Rendering, 4 samples a pixel", "images/s"
AGREEMENT = 0.995  # below this, a setting has dropped faces


def pytorch3d(device: torch.device) -> Iterator[Result]:
    if not find_spec("pytorch3d"):
        yield Fact("pytorch3d", "not installed")
        return
    on_gpu = device.type == "cuda"
    bodies = mixed_bodies(device)
    few = bodies[: 1024 if on_gpu else 8 * core_count()]
    ours = len(bodies) / best_seconds(lambda: fastbody.render_bodies(bodies, DISTANCES))
    render = partial(fastbody.render_bodies, few, DISTANCES)
    if on_gpu:
        theirs = len(few) / best_seconds(partial(render, renderer="pytorch3d"))
    else:  # pytorch3d holds Python's lock, so it gets a process a core
        jobs = [
            (few.betas[rows], few.sex[rows], few.pose[rows])
            for rows in torch.arange(len(few)).split(2)
        ]
        theirs = len(few) / peer_seconds(_pytorch3d_renderer, jobs)
    views = len(DISTANCES)
    yield Race(*RENDERING, ours * views, "`--renderer pytorch3d`", theirs * views)
    yield Race(*RENDERING, ours * views, "pytorch3d's `MeshRasterizer`", _whole_images(few))
    shared = agreement(render(), render(renderer="pytorch3d"))
    yield Fact("Covered pixels within one grey level of pytorch3d's", f"{100 * shared:.3f}%")
    if on_gpu:
        with tempfile.TemporaryDirectory() as folder:
            rates = [
                fastbody.synthesize(f"{folder}/{name}", renderer=name, device=device)
                for name in ("warp", "pytorch3d")
            ]
        ours, theirs = (made.images_per_second for made in rates)
        yield Race("`synthesize(n=12000)`", "images/s", ours, "`--renderer pytorch3d`", theirs)


def _pytorch3d_renderer() -> Callable[..., torch.Tensor]:
    def render(*arguments: torch.Tensor) -> torch.Tensor:
        bodies = fastbody.make_bodies(*arguments, device="cpu")
        return fastbody.render_bodies(bodies, DISTANCES, renderer="pytorch3d")

    return render


def _whole_images(bodies: fastbody.Bodies) -> float:
    """The best rate of pytorch3d's own pipeline, among the settings that drop no faces."""
    size = fastbody.Camera().size
    if bodies.device.type == "cpu":  # it has no bins there, and one image takes seconds
        scene = fastbody.to_pytorch3d(bodies[0])
        started = time.perf_counter()
        render_whole_images(*scene, size)
        return 1 / (time.perf_counter() - started)
    rates = []
    for count in (8, 64):
        scene = fastbody.to_pytorch3d(bodies[:count], DISTANCES)
        wanted = fastbody.render_bodies(bodies[:count], DISTANCES).flatten(0, 1)
        for bin_size in (20, 32):  # it allows at most 21 bins along a side
            for most in (1000, 2000, 4000, 8000, len(bodies.faces)):
                bins = {"bin_size": bin_size, "max_faces_per_bin": most}
                render = partial(render_whole_images, *scene, size, **bins)
                if agreement(render(), wanted) >= AGREEMENT:
                    rates.append(len(wanted) / best_seconds(render))
                    break
    return max(rates)


def voxels(device: torch.device) -> Iterator[Result]:
    if not find_spec("kaolin"):
        yield Fact("kaolin", "not installed")
        return
    kaolin.require_kaolin()
    body = fastbody.sample_bodies(1, seed=SEED, device="cpu")
    parts = segment([prepare(body.vertices[0].numpy(), body.faces.numpy())], device).parts
    assert parts is not None
    job = parts.figures.skins.surfaces, parts.cuts.walls, VOXEL
    if device.type == "cuda":
        ours, theirs = (
            1 / best_seconds(partial(count, *job)) for count in (count_voxels, kaolin.count_voxels)
        )
    else:
        cores = core_count()
        jobs = [job] * 64 * cores
        ours = len(jobs) / best_seconds(
            lambda: list(map_threads(lambda own: count_voxels(*own), jobs, cores))
        )
        theirs = cores / peer_seconds(_kaolin_counter, jobs[:cores])
    yield Race("Six part volumes, 5 mm voxels", "scans/s", ours, "kaolin's `check_sign`", theirs)
    wanted = count_voxels(*job)
    gap = ((kaolin.count_voxels(*job) - wanted).abs() / wanted).max()
    yield Fact("Largest difference from kaolin's part volumes", f"{100 * gap:.4f}%")


def _kaolin_counter() -> Voxelizer:
    kaolin.require_kaolin()
    return kaolin.count_voxels
