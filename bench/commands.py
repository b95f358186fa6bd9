"""Whole commands, from their start to their exit."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch

import fastbody
from bench.bodies import DISTANCES
from bench.report import Fact, Race, Result
from bench.timing import CLI, ONE_THREAD, run_python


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


def whole_job(device: torch.device, n: int, peer_n: int | None) -> Iterator[Result]:
    peer_n = peer_n or n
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


def at_three_sizes(device: torch.device, n: int) -> Iterator[Result]:
    """Each command on a tiny dataset, on the usual one and on one of ten times that size."""
    on, found = ("--device", device), defaultdict[str, list[str]](list)
    sizes = 40, n, 10 * n
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            data, out, tenth = f"{name}/data", f"{name}/out", max(40, size // 10)
            commands = {
                "`synth`": ("synth", "--n", size, "--out", data, *on),
                "`info`": ("info", data),
                "`preview`": ("preview", data, "--out", f"{out}.png", *on),
                "`train dimensions --epochs 1`": (
                    *("train", "dimensions", data, "--epochs", 1, "--out", f"{out}1", *on),
                ),
                "`predict`": ("predict", f"{out}1", data, "--out", f"{out}.parquet", *on),
                "`synth --size 512`, a tenth of the meshes": (
                    *("synth", "--n", tenth, "--size", 512, "--out", f"{out}2", *on),
                ),
                "`export` of those": ("export", f"{out}2", "--no-meshes", "--out", f"{out}3", *on),
            }
            for title, command in commands.items():
                run = run_python(*CLI, *command)
                found[title].append(f"{run.seconds:.1f} s, {run.peak_bytes / 1e6:,.0f} MB")
    for title, runs in found.items():
        yield Fact(f"{title}: {', '.join(f'{size:,}' for size in sizes)} meshes", "; ".join(runs))
