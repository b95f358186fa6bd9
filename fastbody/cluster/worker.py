"""One of a job's processes on a cluster."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import torch

import fastbody
from fastbody.devices import describe_device, resolve_device, thread_pool
from fastbody.errors import FastbodyError

Work = Callable[[Any], Any]
Setup = Callable[[torch.device, int], Work]  # given a worker's device and its number of threads


class Answer(NamedTuple):
    value: Any
    error: str | None  # of a kind that another try would not mend
    warnings: list[str]


class Worker:
    """After a crash Ray makes it again, and repeats the calls that were under way.

    So every call brings the `Setup`, as a reference inside a list, which Ray leaves unfetched.
    """

    def __init__(self, device: str, threads: int, version: str) -> None:
        self._device, self._threads, self._version = device, threads, version
        self._work: Work | None = None
        self._pool, self._starting = thread_pool(threads), threading.Lock()
        self._records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("fastbody").addHandler(QueueHandler(self._records))

    def start(self, setup: list[Any]) -> Answer:
        """Answers with the name of its device."""

        def started() -> str:
            self._prepared(setup)
            return describe_device(resolve_device(self._device))

        return self._answer(started)

    def run(self, setup: list[Any], item: Any) -> Answer:
        return self._answer(lambda: self._prepared(setup)(item))

    def _prepared(self, setup: list[Any]) -> Work:
        import ray

        with self._starting:
            if fastbody.__version__ != self._version:
                raise FastbodyError(f"it has fastbody {fastbody.__version__}, not {self._version}")
            if self._work is None:
                self._work = ray.get(setup[0])(resolve_device(self._device), self._threads)
            return self._work

    def _answer(self, call: Callable[[], Any]) -> Answer:
        value, failure, warnings = None, None, []
        try:
            value = self._pool.submit(call).result()
        except (FastbodyError, OSError) as error:
            failure = f"Ray worker on {socket.gethostname()}: {error}"
        with suppress(Empty):
            while True:
                warnings.append(self._records.get_nowait().getMessage())
        return Answer(value, failure, warnings)
