"""The stream, beside rendering alone."""

import itertools
from collections.abc import Iterator
from contextlib import closing

import torch

import fastbody
from bench.bodies import DISTANCES, mixed_bodies
from bench.report import Fact, Race, Result
from bench.timing import best_seconds
from fastbody.devices import core_count, map_threads
from fastbody.render.images import Renderer, Views, camera_places


def rates(device: torch.device) -> Iterator[Result]:
    meshes, batches = (1024, 24) if device.type == "cuda" else (128, 16 * core_count())

    def rate(scene: fastbody.Scene, batches: int = batches) -> float:
        stream = iter(fastbody.BodyStream(meshes, scene=scene, device=device))
        seconds = best_seconds(lambda: sum(1 for _ in itertools.islice(stream, batches)))
        return meshes * batches * scene.view_count / seconds

    bodies = mixed_bodies(device)
    called = best_seconds(lambda: fastbody.render_bodies(bodies, DISTANCES))
    steady = _steady_rendering(bodies[:meshes], batches)
    own = rate(fastbody.Scene())
    yield Race(
        "A stream", "images/s", own, "`render_bodies`", len(bodies) * len(DISTANCES) / called
    )
    yield Race("A stream", "images/s", own, "the renderer in a loop", steady)
    many = rate(fastbody.Scene(views=24), batches // 4)
    yield Race("A stream of 24 views a mesh", "images/s", many, "the renderer in a loop", steady)
    varied = fastbody.Scene(
        azimuths="0:360", lighting="random", background="random", pose_jitter=10
    )
    for name, scene in (("a varied scene", varied), ("all outputs", fastbody.Scene(outputs="all"))):
        yield Fact(f"A stream of {name}", f"{rate(scene, batches // 4):,.0f} images/s")


def _steady_rendering(bodies: fastbody.Bodies, batches: int) -> float:
    """Images a second of one batch of finished meshes, drawn again and again in kept memory."""
    camera, vertices, device = fastbody.Camera(), bodies.vertices, bodies.device
    views = Views.aimed(camera, camera_places(len(bodies), DISTANCES), device)
    renderer = Renderer(bodies.model.skin, camera)
    threads = 1 if device.type == "cuda" else core_count()
    with closing(
        map_threads(lambda _: renderer.draw(vertices, views), itertools.count(), threads)
    ) as drawn:
        seconds = best_seconds(lambda: sum(1 for _ in itertools.islice(drawn, batches)))
    return len(bodies) * len(DISTANCES) * batches / seconds
