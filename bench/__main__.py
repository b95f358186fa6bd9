"""Times each stage and the whole job beside peers, and prints a table of ratios."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import backends, composition, images, populations, scans, scenes, synth
from bench.report import Result, tables
from fastbody.devices import core_count, describe_device, resolve_device


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("stages", nargs="*", help="some stages by name; all by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--n", type=int, default=12000, help="meshes in the whole job")
    parser.add_argument("--peer-n", type=int, help="meshes in the peers' whole job; --n by default")
    parser.add_argument("--cache", type=Path, help="keeps the datasets and runs of long stages")
    options = parser.parse_args()
    stages: dict[str, Callable[..., Iterator[Result]]] = {
        "posing": synth.posing,
        "measuring": synth.measuring,
        "rendering": synth.rendering,
        "large-and-close": scenes.large_and_close,
        "stream": scenes.streaming,
        "start-up": synth.start_up,
        "synth": partial(synth.whole_job, n=options.n, peer_n=options.peer_n or options.n),
        "fitting": populations.fitting,
        "descriptors": scans.descriptors,
        "features": scans.features,
        "accuracy": scans.accuracy,
        "training": partial(images.training, cache=options.cache),
        "paper-network": partial(images.beside_the_paper, cache=options.cache),
        "side-view": partial(images.side_view, cache=options.cache),
        "public-meshes": partial(images.outside_meshes, cache=options.cache),
        "composition": composition.speed,
        "composition-accuracy": partial(composition.accuracy, cache=options.cache),
        "pytorch3d": backends.pytorch3d,
        "kaolin": backends.voxels,
    }
    if unknown := set(options.stages) - set(stages):
        parser.error(f"no stage {unknown.pop()!r}; choose from {', '.join(stages)}")

    device = resolve_device(options.device)
    results: list[Result] = []
    for name in options.stages or stages:
        print(f"Timing {name}...", file=sys.stderr)
        results += stages[name](device)
    print(f"fastbody on {describe_device(device)}; peers on {core_count()} CPU cores.\n")
    print(tables(results))


if __name__ == "__main__":
    main()
