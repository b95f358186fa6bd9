"""Finds the inputs among files and folders, and names them."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fastbody.datasets.stores import PathLike
from fastbody.errors import UsageError

SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".off")

Paths = PathLike | Iterable[PathLike]


def find_scans(paths: Paths) -> dict[str, Path]:
    return find_files(paths, SUFFIXES, "scan")


def find_files(paths: Paths, suffixes: Sequence[str], kind: str) -> dict[str, Path]:
    """Return each file of a `kind` by its name: its path relative to the folder that was given.

    Where that would give two files one name, all names keep the folders that tell them apart.
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    found: dict[Path, str] = {}
    for path in given:
        if path.is_dir():
            files = {f: f.relative_to(path).as_posix() for f in _walk(path, suffixes, set())}
        elif not path.exists():
            raise UsageError(f"{path} does not exist")
        elif path.suffix.lower() not in suffixes:
            raise UsageError(f"{path} is no {kind} file: it must end in {', '.join(suffixes)}")
        else:
            files = {path: path.name}
        for file, name in files.items():
            found.setdefault(Path(os.path.abspath(file)), name)  # noqa: PTH100 - links keep names
    if not found:
        places = ", ".join(map(str, given)) or "an empty list of paths"
        raise UsageError(f"no {kind}s in {places}: their names end in {', '.join(suffixes)}")
    if max(Counter(found.values()).values()) > 1:
        root = os.path.commonpath(found)
        found = {file: file.relative_to(root).as_posix() for file in found}
    return {os.fsencode(name).decode(errors="backslashreplace"): f for f, name in found.items()}


def _walk(folder: Path, suffixes: Sequence[str], above: set[Path]) -> Iterator[Path]:
    """Follows links, but not in circles. Skips hidden folders and macOS's `._` companions."""
    if folder.resolve() in above:
        return
    if above and not os.access(folder, os.R_OK | os.X_OK):  # such as a drive's lost+found
        logging.getLogger("fastbody").warning("Skipping %s: permission denied.", folder)
        return
    for entry in sorted(folder.iterdir()):
        if entry.is_dir():
            if not entry.name.startswith("."):
                yield from _walk(entry, suffixes, above | {folder.resolve()})
        elif (
            entry.suffix.lower() in suffixes
            and not entry.name.startswith("._")
            and (entry.is_file() or not entry.exists())  # a broken link gets a row; a pipe hangs
        ):
            yield entry
