"""Posing and measuring, beside their peers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from bench.bodies import mixed_bodies, peers_share
from bench.peers.dimensions import TrimeshMeasurer
from bench.peers.posing import SmplxPoser
from bench.report import Fact, Race, Result
from bench.timing import best_seconds, peer_seconds
from fastbody.bodies.batch import batch_size
from fastbody.bodies.model import builtin_arrays
from fastbody.devices import map_slices
from fastbody.measure.dimensions import Meshes, measure_meshes, standard_meshes


def posing(device: torch.device) -> Iterator[Result]:
    bodies = mixed_bodies(device)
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
    bodies = mixed_bodies(device)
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
        zip(*(array[peers_share(bodies)].cpu().numpy() for array in (*zero, *one)), strict=True)
    )
    theirs = len(jobs) / peer_seconds(measurer, jobs)
    yield Race("Eight dimensions", "subjects/s", ours, "trimesh", theirs)
    reference = measurer()
    gaps = np.abs([reference(*job) for job in jobs] - measure(peers_share(bodies)).cpu().numpy())
    yield Fact("Largest difference from trimesh's dimensions", f"{1000 * gaps.max():.2f} mm")
