"""Where a dataset or a table lives: a local folder, or a prefix in an object store."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from fastbody.errors import FastbodyError
from fastbody.locks import locked

LOCK = "fastbody.lock"
PARTIAL = ".__lock"  # the ending of a local file that tensorstore is still writing
WHOLE = slice(None)

PathLike = str | os.PathLike[str]

forked = False  # tensorstore aborts in a forked process if the parent has used it


def _note_fork() -> None:
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def is_url(path: PathLike) -> bool:
    """`pathlib` turns s3://bucket into s3:/bucket, which is no less a URL."""
    return re.match(r"[a-z][a-z0-9+]+://|(s3|gs):/", os.fspath(path), re.IGNORECASE) is not None


def open_store(path: PathLike) -> "Store":
    if not is_url(path):
        return Folder(Path(path))
    from fastbody.datasets.buckets import Bucket

    return Bucket.at(os.fspath(path))


class Store(ABC):
    """Files by relative name, each of which appears whole or not at all. It can be pickled."""

    @property
    @abstractmethod
    def path(self) -> Path | str:
        """A folder's path, or a URL."""

    def __str__(self) -> str:
        return str(self.path)

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def read(self, name: str, span: slice = WHOLE) -> bytes | None:
        """Some of a file's bytes, or None if it is missing."""

    @abstractmethod
    def entries(self) -> set[str]:
        """The names of the files and folders at the top."""

    @abstractmethod
    def contents(self, folders: Iterable[str]) -> dict[str, set[str]]:
        """The names in each of some folders."""

    @abstractmethod
    def size(self) -> int | None:
        """The bytes of all files, if they can be told without reading them."""

    @abstractmethod
    def absolute(self) -> Self:
        """The same place for a process in another working directory."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[Callable[[], None]]:
        """Keep other runs out. Yields a function that raises if the lock has been lost."""

    @abstractmethod
    def kvstore(self) -> Any:
        """tensorstore's handle. Use it inside `explained`."""

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...

    @abstractmethod
    def reason(self, message: str) -> str:
        """The cause in one of tensorstore's errors, fit to be shown."""

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Replace each file atomically, in any order, and flush it to the disk."""
        with self.explained():
            store = self.kvstore()
            self.finish([store.write(name, content) for name, content in files.items()])

    def finish(self, futures: Sequence[Any]) -> list[Any]:
        for future in futures:
            future.exception()  # on failure too, no write may outlive the lock
        return [future.result() for future in futures]

    @contextmanager
    def explained(self, action: str = "write to") -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tensorstore's only exception
            # A server's answer may quote credentials, so it is not even kept as the cause.
            raise StoreError(f"cannot {action} {self}: {self.reason(str(error))}.") from None


class StoreError(FastbodyError):
    """The disk or the object store has refused, or does not answer."""


class Folder(Store):
    """Only writing needs tensorstore, so a forked process can read."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def path(self) -> Path:
        return self._path

    def exists(self) -> bool:
        return self.path.exists()

    def read(self, name: str, span: slice = WHOLE) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / name).open("rb") as file:
            start, stop, _ = span.indices(file.seek(0, os.SEEK_END))
            file.seek(start)
            return file.read(stop - start)
        return None

    def entries(self) -> set[str]:
        return _names(self.path)

    def contents(self, folders: Iterable[str]) -> dict[str, set[str]]:
        return {folder: _names(self.path / folder) for folder in folders}

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())

    def absolute(self) -> Self:
        return type(self)(self.path.resolve())

    @contextmanager
    def locked(self) -> Iterator[Callable[[], None]]:
        with locked(self.path / LOCK):
            yield lambda: None

    def kvstore(self) -> Any:
        import tensorstore as ts

        return ts.KvStore.open({"driver": "file", "path": f"{self.path.resolve()}/"}).result()

    def delete(self, names: Iterable[str]) -> None:
        """Folders that this empties go too."""
        files = [self.path / name for name in names]
        for file in files:
            file.unlink(missing_ok=True)
        for folder in {file.parent for file in files} - {self.path}:
            with suppress(OSError):
                folder.rmdir()

    def reason(self, message: str) -> str:
        code = re.search(r"os_error_code='(\d+)'", message)
        return os.strerror(int(code[1])) if code else message


def _names(folder: Path) -> set[str]:
    """A file in a folder's place counts as that folder's content."""
    if folder.is_dir():
        return {entry.name for entry in folder.iterdir()}
    return {"."} if os.path.lexists(folder) else set()
