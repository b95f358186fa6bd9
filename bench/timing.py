"""Stopwatches: for a call, for a peer on every core, and for a whole command."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import psutil
import torch

from fastbody.devices import core_count

REPEATS = 3
CLI = "-m", "fastbody_cli"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def best_seconds(call: Callable[[], object]) -> float:
    """The shortest of a few runs, after one that warms up."""
    times = []
    for _ in range(REPEATS + 1):
        started = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def peer_seconds(
    make: Callable[[], Callable[..., object]], jobs: Sequence[tuple[Any, ...]]
) -> float:
    """Time `make()(*job)` over all jobs, shared among one process a core, without their set-up."""
    cores, context = core_count(), multiprocessing.get_context("spawn")
    before = dict(os.environ)
    os.environ.update(ONE_THREAD)
    try:
        with context.Manager() as manager, ProcessPoolExecutor(cores, context) as pool:
            barrier = manager.Barrier(cores)
            shares = [pool.submit(_run_share, make, jobs[i::cores], barrier) for i in range(cores)]
            return min(map(max, zip(*(share.result() for share in shares), strict=True)))
    finally:
        os.environ.clear()
        os.environ.update(before)


def _run_share(make: Any, jobs: Sequence[tuple[Any, ...]], barrier: Any) -> list[float]:
    work, times = make(), []
    for _ in range(REPEATS):
        barrier.wait(timeout=600)
        started = time.perf_counter()
        for job in jobs:
            work(*job)
        times.append(time.perf_counter() - started)
    return times


class Run(NamedTuple):
    seconds: float
    peak_bytes: int  # of the main process


def run_python(*arguments: object, **environment: str) -> Run:
    """Time a Python command from its start to its exit."""
    command, peak = [sys.executable, *map(str, arguments)], 0
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=output, stderr=output, env=os.environ | environment)
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        if status := process.wait():
            output.seek(0)
            print(output.read(), file=sys.stderr)
            raise subprocess.CalledProcessError(status, command)
    return Run(seconds, peak)
