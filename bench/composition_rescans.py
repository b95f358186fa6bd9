"""Scans bodies in the simulated scanner, to learn how far their descriptors move.

`python -m bench.composition_rescans` writes fastbody/learn/composition/rescans.npz again, as is
needed after any change to the descriptors.
"""

import tempfile
from pathlib import Path

import numpy as np

import fastbody
from bench import scanner
from fastbody.devices import core_count, map_threads
from fastbody.learn.composition import inputs
from fastbody.scans.descriptors import settings
from fastbody.scans.synthetic import ARMS_DOWN, LEGS_OUT

COUNT, SEED = 300, 7001


def write_rescans(bodies: fastbody.Bodies, folder: Path, seed: int, any_stance: bool) -> None:
    """Scan each body near the stance of `describe_bodies`, or in any A-pose or T-pose."""

    def write(number: int) -> None:
        rng = np.random.default_rng([seed, number])
        near = ARMS_DOWN + rng.normal(0, 5), LEGS_OUT + rng.normal(0, 1)
        pose = scanner.stance(rng) if any_stance else scanner.stance(rng, *near)
        scanner.scan(bodies[number], rng, pose).mesh.export(folder / f"{number:05}.ply")

    folder.mkdir(parents=True, exist_ok=True)
    list(map_threads(write, range(len(bodies)), core_count()))


def main() -> None:
    bodies = fastbody.sample_bodies(COUNT, seed=SEED, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        write_rescans(bodies, Path(folder), SEED, any_stance=True)
        scans = fastbody.describe_scans(folder, device="cpu")[list(fastbody.FEATURES)].to_numpy()
    errors = inputs.straightened(scans) - inputs.straightened(
        fastbody.describe_bodies(bodies).numpy()
    )
    kept = errors[np.isfinite(errors).all(1)].astype(np.float16)
    file = Path(inputs.__file__).with_name(inputs.RESCANS)
    np.savez_compressed(file, errors=kept, descriptor_version=settings()["descriptor_version"])


if __name__ == "__main__":
    main()
