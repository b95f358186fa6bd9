"""Hands a job's items to one worker a GPU, or one a core."""

import logging
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

import fastbody
from fastbody.cluster.session import connected
from fastbody.cluster.worker import Answer, Setup, Worker
from fastbody.devices import Device, resolve_device
from fastbody.errors import FastbodyError, UsageError

RETRIES = 2  # by Ray, of an item whose worker dies
ROUNDS = 3  # of such retries, each with the worker that is free next
GPU_THREADS = 8  # at most, by default
PATIENCE = 60.0  # seconds without any answer

_log = logging.getLogger("fastbody")


@contextmanager
def open_cluster(address: str, device: Device, threads: int | None = None) -> Iterator["Cluster"]:
    """Connect, and count the workers. Each has `threads` cores."""
    if (name := str(device).lower()) not in ("auto", "cpu", "cuda"):
        raise UsageError(f"with --ray, the device must be auto, cpu or cuda, not {name!r}")
    if address == "local":  # which warns of a GPU that Ray would count and the kernels cannot use
        name = resolve_device(name).type
    with connected(address):
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        machines = [Machine(int(own.get("CPU", 0)), int(own.get("GPU", 0))) for own in nodes]
        yield Cluster(machines, name, threads)


class Machine(NamedTuple):
    cores: int
    gpus: int


class Plan(NamedTuple):
    workers: int
    cores: int  # that Ray reserves for each
    threads: int  # items under way in each


class Cluster:
    def __init__(self, machines: list[Machine], device: str, threads: int | None) -> None:
        on_gpus = device != "cpu" and any(machine.gpus for machine in machines)
        if device == "cuda" and not on_gpus:
            raise UsageError("cannot use cuda: the Ray cluster has no GPU")
        self.kind = "cuda" if on_gpus else "cpu"
        self._machines = [own for own in machines if (own.gpus if on_gpus else own.cores)]
        self._threads, self._devices = threads, Counter[str]()
        if not (self._machines and self.plan().workers):
            raise FastbodyError(f"no machine of the Ray cluster has {threads or 1} core(s) to give")

    @property
    def own_device(self) -> str:
        """For what the calling process computes: the workers' kind, if it has one."""
        return "cuda" if self.kind == "cuda" and torch.cuda.is_available() else "cpu"

    def describe(self) -> str:
        """The workers that have started."""
        counts = [f"{name} ({n} Ray worker{'s' * (n > 1)})" for name, n in self._devices.items()]
        return " and ".join(counts) or "Ray"

    def plan(self, most: int | None = None) -> Plan:
        """`most` bounds the items under way for each GPU, or else on each machine."""
        if self.kind == "cuda":
            share = min(machine.cores // machine.gpus for machine in self._machines)
            threads = min(self._threads or max(1, min(share, GPU_THREADS)), most or 2**31)
            return Plan(sum(own.gpus for own in self._machines), min(threads, share), threads)
        cores = threads = self._threads or 1
        if most:
            cores, threads = -(-max(own.cores for own in self._machines) // most), 1
        return Plan(sum(own.cores // cores for own in self._machines), cores, threads)

    def map(
        self, setup: Setup, items: Iterable[Any], most: int | None = None
    ) -> Generator[Any, None, None]:
        """Yield `setup(device, threads)(item)` once an item, in any order. Work may be repeated."""
        import ray

        items, plan = list(items), self.plan(most)
        actor = ray.remote(Worker).options(
            num_cpus=plan.cores,
            num_gpus=int(self.kind == "cuda"),
            max_concurrency=plan.threads,
            max_restarts=-1,
            max_task_retries=RETRIES,
        )
        arguments = self.kind, plan.threads, fastbody.__version__
        workers: list[Any] = [
            actor.remote(*arguments) for _ in range(min(plan.workers, len(items)))
        ]
        try:
            yield from self._deal(workers, plan.threads, [ray.put(setup)], items)
        finally:
            for worker in workers:
                ray.kill(worker)

    def _deal(
        self, workers: list[Any], threads: int, setup: list[Any], items: list[Any]
    ) -> Iterator[Any]:
        """Only a worker that has started gets items, so a busy cluster lends what it has."""
        import ray

        calls: dict[Any, tuple[Any, int | None]] = {
            w.start.remote(setup): (w, None) for w in workers
        }
        unfinished, queue = set(range(len(items))), list(range(len(items)))[::-1]
        idle: list[Any] = []  # a worker for each of its free threads
        resting: list[tuple[float, Any]] = []
        losses = Counter[int | None]()
        while unfinished:
            while resting and (resting[0][0] < time.monotonic() or not (calls or idle)):
                idle.append(resting.pop(0)[1])
            while idle and queue:
                if (item := queue.pop()) in unfinished:
                    worker = idle.pop(0)
                    calls[worker.run.remote(setup, items[item])] = worker, item
            ready, _ = ray.wait(list(calls), timeout=PATIENCE)
            if not ready:
                _log.warning("Waiting for Ray's workers; `ray status` shows what they lack.")
                # A worker whose machine has gone waits for another, and its items with it.
                queue = queue or sorted(unfinished)
                continue
            worker, number = calls.pop(ready[0])
            try:
                value = _opened(ray.get(ready[0]))
            except ray.exceptions.RayError as error:
                # Ray's retries can run out before it notices that a whole machine has gone.
                losses[number] += 1
                allowed = len(workers) if number is None else ROUNDS
                gone = isinstance(error, ray.exceptions.ActorUnavailableError)
                if not gone or losses[number] == allowed:
                    raise _failure(error) from error
                if number is not None:
                    queue.append(number)
                    resting.append((time.monotonic() + PATIENCE, worker))
                continue
            idle += [worker] * (threads if number is None else 1)
            if number is None:
                self._devices[value] += 1
            elif number in unfinished:
                unfinished.remove(number)
                yield value


def _opened(answer: Answer) -> Any:
    for warning in answer.warnings:
        _log.warning("%s", warning)
    if answer.error:
        raise FastbodyError(answer.error)
    return answer.value


def _failure(error: Exception) -> FastbodyError:
    last = str(error).strip().splitlines()[-1].strip().rstrip(".")
    return FastbodyError(
        f"a Ray worker has failed: {last}. Each machine needs fastbody {fastbody.__version__}, and "
        "each worker about 1 GB of memory."
    )
