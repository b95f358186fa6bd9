"""Finds and reads SMPL, SMPL+H and SMPL-X files, as their makers ship them."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fastbody.bodies.model import KEYS, check_arrays
from fastbody.bodies.pickles import to_array, unpickle
from fastbody.bodies.skeleton import NEUTRAL, SEXES
from fastbody.errors import FastbodyError, UsageError

SUFFIXES = ".npz", ".pkl"  # where a model comes as both, the first is read
MOST_BYTES = 1 << 30  # of a file, and of its arrays once unpacked
MOST_ENTRIES = 10_000  # in a folder that is searched
SMPLX_JOINTS = 55
# SMPL-X's shape components, by the total: those that follow are facial expressions.
SMPLX_BETAS = {400: 300, 20: 10}


def find_files(path: Path) -> dict[str, Path]:
    """Return the files to read by "female", "male" or "neutral": a pair, or else just one."""
    if not path.exists():
        raise UsageError(f"body model {path} does not exist")
    if not path.is_dir():
        if path.suffix.lower() not in SUFFIXES or not path.is_file():
            raise UsageError(
                f"body model {path} is not a .pkl or .npz file, or a folder; unpack any archive"
            )
        return {_sex_of(path) or NEUTRAL: path}

    files = _search(path)
    by_sex = {sex: [file for file in files if _sex_of(file) == sex] for sex in (*SEXES, NEUTRAL)}
    if all(len(by_sex[sex]) == 1 for sex in SEXES):
        return {sex: by_sex[sex][0] for sex in SEXES}
    choices = [file for named in by_sex.values() for file in named] or files
    if len(choices) == 1:
        return find_files(choices[0])
    if not choices:
        raise UsageError(f"body model folder {path} holds no .pkl or .npz file")
    listed = ", ".join(str(file.relative_to(path)) for file in choices[:8])
    raise UsageError(
        f"{path} holds several body models ({listed}{', ...' * (len(choices) > 8)}). "
        "Name one file, or a folder with one female and one male model."
    )


def _search(folder: Path) -> list[Path]:
    found: dict[Path, Path] = {}
    entries = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        entries += len(folders) + len(names)
        if entries > MOST_ENTRIES:
            raise UsageError(
                f"{folder} holds more than {MOST_ENTRIES:,} files; name the body model's own folder"
            )
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if file.suffix.lower() in SUFFIXES and file.is_file():
                found.setdefault(file.with_suffix(""), file)
    return sorted(found.values())


def _sex_of(file: Path) -> str | None:
    """The file's name tells, or else its folder's, as in `female/model.npz`."""
    for sex in (*SEXES, NEUTRAL):
        if re.search(rf"{sex}|(^|[-_. ]){sex[0]}($|[-_. ])", file.stem, re.IGNORECASE):
            return sex
    folder = file.absolute().parent.name.lower()
    return folder if folder in (*SEXES, NEUTRAL) else None


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """Return a model's checked arrays, without any facial expressions. The file can run no code."""
    with _explained(f"cannot read body model {file}"):
        _limit(file.stat().st_size)
        with file.open("rb") as stream:
            zipped = stream.read(2) == b"PK"
        with (_npz if zipped else _pickle)(file) as (names, read):
            arrays = {}
            for key in (key for key in KEYS if key in names):
                with _explained(repr(key)):
                    arrays[key] = read(key)
    check_arrays(str(file), [arrays])
    if arrays["kintree_table"].shape[1] == SMPLX_JOINTS:
        directions = arrays["shapedirs"]
        arrays["shapedirs"] = directions[..., : SMPLX_BETAS.get(directions.shape[2])]
    return arrays


_Contents = Iterator[tuple[list[str], Callable[[str], np.ndarray]]]


@contextmanager
def _pickle(file: Path) -> _Contents:
    content = unpickle(file.read_bytes())
    if not isinstance(content, dict):
        raise ValueError("it holds no dictionary of arrays")
    yield list(content), lambda key: to_array(content[key])


@contextmanager
def _npz(file: Path) -> _Contents:
    def read(key: str) -> np.ndarray:
        with archive.open(f"{key}.npy") as member:
            stream = io.BytesIO(member.read(archive.getinfo(member.name).file_size))
        old = np.lib.format.read_magic(stream) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, by_columns, dtype = header(stream)
        if dtype.hasobject:
            return to_array(unpickle(stream.read()))
        return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if by_columns else "C")

    with zipfile.ZipFile(file) as archive:
        _limit(sum(member.file_size for member in archive.infolist()))
        yield [name.removesuffix(".npy") for name in archive.namelist()], read


def _limit(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it holds {size / 2**20:,.0f} MiB; the limit is {MOST_BYTES >> 20:,} MiB")


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged pickle or archive can raise any kind
        reason = getattr(error, "strerror", None) or str(error)[:300]
        if not isinstance(error, ValueError | OSError | FastbodyError):
            reason = f"it is damaged ({type(error).__name__}: {reason})"
        raise FastbodyError(f"{subject}: {reason}") from error
