"""Times each stage and the whole job beside peers, and prints a table of ratios."""

import argparse
import inspect
import sys
from importlib import import_module
from pathlib import Path

from bench.report import Result, tables
from fastbody.devices import core_count, describe_device, resolve_device

# Each is imported when it runs, so that it needs only its own peers.
SPEED = {
    "posing": "synth.posing",
    "measuring": "synth.measuring",
    "rendering": "rendering.usual",
    "large-and-close": "rendering.large_and_close",
    "stream": "stream.rates",
    "start-up": "commands.start_up",
    "synth": "commands.whole_job",
    "commands": "commands.at_three_sizes",
    "fitting": "populations.fitting",
    "descriptors": "scans.descriptors",
    "features": "scans.features",
    "training": "images.training",
    "composition": "composition.speed",
    "pytorch3d": "backends.pytorch3d",
    "kaolin": "backends.voxels",
}
ACCURACY = {
    "accuracy": "scans.accuracy",
    "paper-network": "images.beside_the_paper",
    "side-view": "images.side_view",
    "public-meshes": "images.outside_meshes",
    "composition-accuracy": "composition.accuracy",
}
STAGES = SPEED | ACCURACY


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("stages", nargs="*", help="some stages by name; all of speed by default")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--n", type=int, default=12000, help="meshes in the whole job")
    parser.add_argument("--peer-n", type=int, help="meshes in the peers' whole job; --n by default")
    parser.add_argument("--cache", type=Path, help="keeps the datasets and runs of long stages")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"no stage {unknown.pop()!r}; choose from {', '.join(STAGES)}")

    device = options.device = resolve_device(options.device)
    results: list[Result] = []
    for name in options.stages or SPEED:
        print(f"Timing {name}...", file=sys.stderr)
        module, function = STAGES[name].split(".")
        stage = getattr(import_module(f"bench.{module}"), function)
        results += stage(**{key: vars(options)[key] for key in inspect.signature(stage).parameters})
    print(f"fastbody on {describe_device(device)}; peers on {core_count()} CPU cores.\n")
    print(tables(results))


if __name__ == "__main__":
    main()
