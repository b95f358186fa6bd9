"""Chooses the device, and spreads work over a CPU's cores."""

import logging
import os
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
import warp as wp
from numpy.typing import ArrayLike

from fastbody.errors import UsageError

Device = str | torch.device
Item = TypeVar("Item")
Result = TypeVar("Result")

_log = logging.getLogger("fastbody")
_thread = threading.local()


def resolve_device(device: Device = "auto") -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device on which the kernels run."""
    name = str(device).lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UsageError(f"unknown device {str(device)!r}: choose auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device("cpu")
    if obstacle := _cuda_obstacle():
        if name != "auto":
            raise UsageError(f"cannot use {name}: {obstacle}. To use the CPU, choose device cpu.")
        if _has_nvidia_driver():
            _log.warning("Using the CPU, because %s.", obstacle)
        return torch.device("cpu")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    if index >= torch.cuda.device_count():
        raise UsageError(f"cannot use {name}: this machine has {torch.cuda.device_count()} GPU(s)")
    return torch.device("cuda", index)


def _has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def _cuda_obstacle() -> str | None:
    if torch.cuda.is_available():
        wp.init()
        if wp.is_cuda_available():
            return None
        return "Warp cannot use this GPU; it needs NVIDIA driver 580 or later"
    if not _has_nvidia_driver():
        return "no NVIDIA GPU or driver was found"
    if torch.version.cuda is None:
        return "this build of torch has no CUDA; install one that has, from pytorch.org"
    return (
        f"torch sees no GPU; check CUDA_VISIBLE_DEVICES, and that the NVIDIA driver supports "
        f"CUDA {torch.version.cuda}"
    )


def describe_device(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"


def upload(values: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def floats(values: ArrayLike, device: torch.device) -> torch.Tensor:
    """Upload numbers as float32."""
    return upload(np.array(values, np.float32), device)


def download(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Copy results of the current stream to the host, beside any work that is queued later."""
    device = next((tensor.device for tensor in tensors.values() if tensor.is_cuda), None)
    if device is not None:
        side = torch.cuda.Stream(device)
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(side):
            copies = {name: t.to("cpu", non_blocking=True) for name, t in tensors.items()}
        done = torch.cuda.Event(blocking=True)  # sleeps, where the default would spin on a core
        done.record(side)
        done.synchronize()
        tensors = copies
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, with only a few items under way, and none once it stops."""
    torch_threads = torch.get_num_threads()
    pool = thread_pool(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(torch_threads)


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Threads that each keep to one core."""
    return ThreadPoolExecutor(threads, initializer=_join_pool)


def _join_pool() -> None:
    """Each core already has a thread of the pool, so this one must not start more."""
    _thread.pooled = True
    torch.set_num_threads(1)


def map_slices(
    work: Callable[[slice], Result], count: int, step: int, device: torch.device
) -> list[Result]:
    """Run `work` on consecutive slices of `range(count)`: on all cores of a CPU, in turn on CUDA.

    A Warp launch on a CPU is one serial loop whose atomics are not thread-safe, so slices must
    write to separate memory.
    """
    slices = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    if device.type == "cuda" or len(slices) < 2 or hasattr(_thread, "pooled"):
        return [work(part) for part in slices]
    return list(map_threads(work, slices, core_count()))
