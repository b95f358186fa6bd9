"""Keeps two runs from writing to one folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastbody.errors import FastbodyError


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold a lock on `file`'s folder, which the system frees when the process dies."""
    from filelock import FileLock, Timeout

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FastbodyError(f"another run is writing to {file.parent}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows the release removes it
            file.unlink()
        lock.release()
