"""Large and close images, the extra outputs, and the stream."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import fastbody
from bench.peers.llvmpipe import LlvmpipeRenderer
from bench.peers.pytorch3d import agreement
from bench.report import Fact, Race, Result
from bench.synth import DISTANCES, _subjects
from bench.timing import best_seconds, peer_seconds
from fastbody.devices import core_count

# Pixels, metres and degrees. From the side at 0.4 m, an outstretched arm passes the camera.
CASES = {
    "512 x 512": (512, DISTANCES, 0.0),
    "1024 x 1024": (1024, DISTANCES, 0.0),
    "200 x 200, from 0.3 to 1 m": (200, np.array([0.3, 0.5, 1.0]), 0.0),
    "1024 x 1024, from 0.3 to 1 m": (1024, np.array([0.3, 0.5, 1.0]), 0.0),
    "1024 x 1024, past an arm": (1024, np.array([0.3, 0.4, 0.5]), 85.0),
}


def large_and_close(device: torch.device) -> Iterator[Result]:
    bodies = _subjects(device)[: 512 if device.type == "cuda" else 32 * core_count()]
    faces, shared = bodies.faces.cpu().numpy(), []
    for name, (size, distances, azimuth) in CASES.items():
        options = {"azimuths": azimuth, "camera": fastbody.Camera(size)}
        render = partial(fastbody.render_bodies, bodies, distances, **options)
        ours = len(bodies) * len(distances) / best_seconds(render)
        cos, sin = np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth))
        turn = np.float32([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        jobs = [
            (own @ turn, distances) for own in bodies.vertices[: 8 * core_count()].cpu().numpy()
        ]
        peer = partial(LlvmpipeRenderer, faces, size)
        theirs = len(jobs) * len(distances) / peer_seconds(peer, jobs)
        yield Race(f"Rendering {name}", "images/s", ours, "llvmpipe", theirs)
        reference = np.stack(list(itertools.starmap(peer(), jobs[:4])))
        shared.append(agreement(render()[:4], torch.from_numpy(reference)))
    yield Fact("Covered pixels within one level of llvmpipe's, at worst", f"{min(shared):.2%}")


def streaming(device: torch.device) -> Iterator[Result]:
    meshes, batches = (1024, 24) if device.type == "cuda" else (128, 16 * core_count())

    def rate(scene: fastbody.Scene, batches: int = batches) -> float:
        stream = iter(fastbody.BodyStream(meshes, scene=scene, device=device))
        seconds = best_seconds(lambda: sum(1 for _ in itertools.islice(stream, batches)))
        return meshes * batches * scene.view_count / seconds

    bodies = _subjects(device)
    bare = (
        len(bodies)
        * len(DISTANCES)
        / best_seconds(lambda: fastbody.render_bodies(bodies, DISTANCES))
    )
    for views in (6, 24):
        own = rate(fastbody.Scene(views=views), batches * 6 // views)
        yield Race(f"A stream, {views} views a mesh", "images/s", own, "rendering alone", bare)
    varied = fastbody.Scene(
        azimuths="0:360", lighting="random", background="random", pose_jitter=10
    )
    for name, scene in (("a varied scene", varied), ("all outputs", fastbody.Scene(outputs="all"))):
        yield Fact(f"A stream of {name}", f"{rate(scene, batches // 4):,.0f} images/s")
