"""Joins a Ray cluster, or starts one that never leaves this machine."""

import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest import mock

from fastbody.devices import core_count
from fastbody.errors import FastbodyError, UsageError

CONNECT_SECONDS = 5.0
LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, Ray then keeps to loopback
}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is "local", "auto" or "HOST:PORT". A session that the caller began stays open."""
    place = re.fullmatch(r"\[?([\w.\-:]+?)\]?:(\d{1,5})", address)
    if not (address in ("local", "auto") or (place and int(place[2]) < 2**16)):
        raise UsageError(
            "--ray takes local, auto or the head's HOST:PORT. For a ray:// or http:// address, "
            "run the command there with `ray job submit` and --ray auto."
        )
    if find_spec("ray") is None:
        raise UsageError('--ray needs Ray; in the fastbody folder, run pip install -e ".[ray]"')
    import ray

    if ray.is_initialized():
        if address not in ("auto", own := ray.get_runtime_context().gcs_address):
            raise UsageError(f'this process is connected to Ray at {own}; ray="auto" uses that')
        yield
        return
    if place:
        _knock(place[1], int(place[2]))
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        _start() if address == "local" else _join(address)
        yield
    finally:
        ray.shutdown()
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _knock(host: str, port: int) -> None:
    """Ray itself would try for minutes."""
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        raise FastbodyError(
            f"no Ray cluster answers at {host}:{port}: {error.strerror or error}. "
            "`ray start --head` prints the address; --ray local needs no cluster."
        ) from None


def _start() -> None:
    from ray._private import node, ray_constants

    # Even with the dashboard and usage reports off, Ray starts the dashboard's process, which asks
    # three clouds' metadata servers where it is. No setting prevents that.
    with (
        mock.patch.dict(os.environ, LOCAL_ENVIRONMENT),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server"),
    ):
        _init("local", "cannot start Ray", num_cpus=core_count(), include_dashboard=False)


def _join(address: str) -> None:
    from ray._private import ray_constants

    with mock.patch.object(ray_constants, "NUM_REDIS_GET_RETRIES", 1):
        _init(address, f"cannot join a Ray cluster at {address}")


def _init(address: str, failure: str, **options: Any) -> None:
    import ray

    # For any but a client's job, workers import from the working directory, where a stray
    # torch.py among the data would run.
    job = ray.job_config.JobConfig(_client_job=True)
    try:
        ray.init(
            address, job_config=job, log_to_driver=False, logging_level=logging.ERROR, **options
        )
    except Exception as error:  # Ray raises many kinds, and plain Exception too
        cause = str(error).strip().partition("\n")[0]
        raise FastbodyError(f"{failure}: {cause}") from error
