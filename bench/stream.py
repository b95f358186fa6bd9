"""The stream, beside rendering alone."""

import itertools
from collections.abc import Iterator

import torch

import fastbody
from bench.bodies import DISTANCES, mixed_bodies
from bench.report import Fact, Race, Result
from bench.timing import best_seconds
from fastbody.devices import core_count


def rates(device: torch.device) -> Iterator[Result]:
    meshes, batches = (1024, 24) if device.type == "cuda" else (128, 16 * core_count())

    def rate(scene: fastbody.Scene, batches: int = batches) -> float:
        stream = iter(fastbody.BodyStream(meshes, scene=scene, device=device))
        seconds = best_seconds(lambda: sum(1 for _ in itertools.islice(stream, batches)))
        return meshes * batches * scene.view_count / seconds

    bodies = mixed_bodies(device)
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
