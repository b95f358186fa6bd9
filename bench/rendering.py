"""Rendering beside its peers: usual, large and close images."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import fastbody
from bench.bodies import DISTANCES, mixed_bodies, peers_share
from bench.peers.embree import EmbreeRenderer
from bench.peers.llvmpipe import LlvmpipeRenderer
from bench.peers.pytorch3d import agreement
from bench.report import Fact, Race, Result
from bench.timing import best_seconds, peer_seconds
from fastbody.devices import core_count
from fastbody.render.look import BACKGROUND

# Pixels, metres and degrees. From the side at 0.4 m, an outstretched arm passes the camera.
CASES = {
    "512 x 512": (512, DISTANCES, 0.0),
    "1024 x 1024": (1024, DISTANCES, 0.0),
    "200 x 200, from 0.3 to 1 m": (200, np.array([0.3, 0.5, 1.0]), 0.0),
    "1024 x 1024, from 0.3 to 1 m": (1024, np.array([0.3, 0.5, 1.0]), 0.0),
    "1024 x 1024, past an arm": (1024, np.array([0.3, 0.4, 0.5]), 85.0),
}


def usual(device: torch.device) -> Iterator[Result]:
    bodies = mixed_bodies(device)
    seconds = best_seconds(lambda: fastbody.render_bodies(bodies, DISTANCES))
    ours, faces = len(bodies) * len(DISTANCES) / seconds, bodies.faces.cpu().numpy()
    jobs = [
        (vertices, DISTANCES) for vertices in bodies.vertices[peers_share(bodies)].cpu().numpy()
    ]
    for name, peer in (("llvmpipe", LlvmpipeRenderer), ("Embree, unshaded", EmbreeRenderer)):
        theirs = len(jobs) * len(DISTANCES) / peer_seconds(partial(peer, faces), jobs)
        yield Race("Rendering, 4 samples a pixel", "images/s", ours, name, theirs)
    render = LlvmpipeRenderer(faces)
    reference = np.stack([render(*job) for job in jobs[:32]]) != BACKGROUND
    covered = fastbody.render_bodies(bodies[:32], DISTANCES).cpu().numpy() != BACKGROUND
    agreement = (covered & reference).sum() / (covered | reference).sum()
    yield Fact("Coverage shared with llvmpipe", f"{100 * agreement:.2f}%")


def large_and_close(device: torch.device) -> Iterator[Result]:
    bodies = mixed_bodies(device)[: 512 if device.type == "cuda" else 32 * core_count()]
    faces, shared = bodies.faces.cpu().numpy(), []
    for name, (size, distances, azimuth) in CASES.items():
        camera = fastbody.Camera(size)
        render = partial(fastbody.render_bodies, bodies, distances, azimuths=azimuth, camera=camera)
        ours = len(bodies) * len(distances) / best_seconds(render)
        cos, sin = np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth))
        turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]], np.float32)
        jobs = [
            (own @ turn, distances) for own in bodies.vertices[: 8 * core_count()].cpu().numpy()
        ]
        peer = partial(LlvmpipeRenderer, faces, size)
        theirs = len(jobs) * len(distances) / peer_seconds(peer, jobs)
        yield Race(f"Rendering {name}", "images/s", ours, "llvmpipe", theirs)
        reference = np.stack(list(itertools.starmap(peer(), jobs[:4])))
        shared.append(agreement(render()[:4], torch.from_numpy(reference)))
    yield Fact("Covered pixels within one level of llvmpipe's, at worst", f"{min(shared):.2%}")
