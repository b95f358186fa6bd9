"""A lock on an object store, where nothing frees it when its holder dies.

The holder rewrites one object every few seconds, each time on condition that nobody else has. A
newcomer watches it: if it changes, the holder lives; if not, the newcomer takes it over. No two
clocks are compared.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fastbody.datasets.stores import LOCK, Store, StoreError
from fastbody.errors import FastbodyError

RENEWAL, TERM = 3.0, 30.0  # seconds

_log = logging.getLogger("fastbody")


class _Lease:
    def __init__(self, store: Store) -> None:
        self._store, self._owner, self._turn = store, secrets.token_hex(16), threading.Lock()

    def acquire(self) -> None:
        found = latest = self._read()
        if found.state == "value":
            _log.warning("%s is locked. Waiting up to %g s for signs of life.", self._store, TERM)
            end = time.monotonic() + TERM
            while time.monotonic() < end and latest.stamp.generation == found.stamp.generation:
                time.sleep(RENEWAL / 3)
                latest = self._read()
        alive = latest.state == "value" and latest.stamp.generation != found.stamp.generation
        if alive or not self._replace(latest, self._beat()):
            raise FastbodyError(f"another run is writing to {self._store}")

    def renew(self) -> None:
        with self._turn:
            found = self._read()
            if not (self._is_mine(found) and self._replace(found, self._beat())):
                raise FastbodyError(f"another run has taken {self._store} over, so this one stops")

    def release(self) -> None:
        if self._is_mine(found := self._read()):
            self._replace(found, None)

    def _beat(self) -> bytes:
        """New each time, because S3 tells versions apart by their content."""
        return f"{self._owner} {secrets.token_hex(8)}\n".encode()

    def _is_mine(self, found: Any) -> bool:
        return found.value.startswith(self._owner.encode())

    def _read(self) -> Any:
        with self._store.explained():
            return self._store.finish([self._store.kvstore().read(LOCK)])[0]

    def _replace(self, found: Any, content: bytes | None) -> bool:
        with self._store.explained():
            write = self._store.kvstore().write(LOCK, content, if_equal=found.stamp.generation)
            written = bool(self._store.finish([write])[0].generation)
        return written or self._is_mine(self._read())  # a retry fails if only an answer was lost


@contextmanager
def leased(store: Store) -> Iterator[Callable[[], None]]:
    """Hold the lock. Yields a function that raises if another run has taken it."""
    lease, done = _Lease(store), threading.Event()

    def keep() -> None:
        while not done.wait(RENEWAL):
            with suppress(FastbodyError):  # the holder finds out when it asks
                lease.renew()

    lease.acquire()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield lease.renew
    finally:
        done.set()
        releasing = threading.Thread(target=_release, args=(lease, keeper), daemon=True)
        releasing.start()
        releasing.join(TERM / 3)  # where the store has gone, the lock is left to run out


def _release(lease: _Lease, keeper: threading.Thread) -> None:
    keeper.join()
    with suppress(StoreError):
        lease.release()
