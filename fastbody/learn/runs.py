"""The run folder: claims it, keeps its checkpoints, finishes it, and opens a finished one.

A marker holds the settings while a run is under way. `settings.json` is written last, and a run
that is being replaced stays whole until its successor is ready.
"""

import hashlib
import io
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

import fastbody
from fastbody.datasets.folder import LOCK, UNFINISHED
from fastbody.datasets.stores import PathLike
from fastbody.datasets.tables import write_csv
from fastbody.errors import FastbodyError, UsageError
from fastbody.learn import tensors
from fastbody.locks import locked

if TYPE_CHECKING:
    import pandas as pd

FORMAT, FORMAT_VERSION = "fastbody-run", 1
SETTINGS, WEIGHTS, METRICS = "settings.json", "weights.safetensors", "metrics.json"
PREDICTIONS, REPORT, CHECKPOINTS = "predictions.csv", "report.html", "checkpoints"
MOST_JSON_BYTES = 16 << 20


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    task: str
    settings: dict[str, Any]  # what was asked for
    model: dict[str, Any]  # what `predict` needs beside the weights

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def metrics(self) -> dict[str, Any]:
        if (metrics := _read_json(self.path / METRICS)) is None:
            raise FastbodyError(f"{self.path / METRICS} is missing or damaged")
        return metrics

    def weights(self) -> tensors.Tensors:
        return tensors.load_tensors(self.path / WEIGHTS, "Copy the run again, or train it again.")

    def identity(self) -> dict[str, str]:
        """What a run that starts from this one records of it."""
        return {"sha256": hashlib.sha256((self.path / WEIGHTS).read_bytes()).hexdigest()}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Wrap the building of a model from this run, whose files anyone may have edited."""
        try:
            yield
        except FastbodyError:
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise FastbodyError(
                f"{self.path} is damaged: {SETTINGS} and {WEIGHTS} make no model ({cause})"
            ) from error


def open_run(path: PathLike | Run) -> Run:
    """Open a run after checking that it is finished and of a known format."""
    if isinstance(path, Run):
        return path
    folder = Path(path)
    if (header := _header(folder / SETTINGS)) is None:
        if _header(folder / UNFINISHED):
            raise FastbodyError(
                f"{folder} is unfinished. Unless it is still training, the same command resumes it."
            )
        if (folder / WEIGHTS).exists():
            raise FastbodyError(f"{folder / SETTINGS} is missing or damaged")
        problem = "is not a fastbody run" if folder.exists() else "does not exist"
        raise FastbodyError(f"{folder} {problem}")
    if (version := header.get("format_version")) != FORMAT_VERSION:
        raise FastbodyError(f"{folder} has format version {version}; upgrade fastbody to read it")
    return Run(folder, str(header.get("task")), header["settings"], header.get("model", {}))


class RunWriter:
    """Use it through `writing_run`."""

    def __init__(self, folder: Path, header: dict[str, Any], keep: bool) -> None:
        self.folder, self._header, self._keep = folder, header, keep

    def checkpoint(self, name: str) -> Path:
        """A file for `fit` or `save_tensors`. It exists only if these very settings made it."""
        (self.folder / CHECKPOINTS).mkdir(exist_ok=True)
        return self.folder / CHECKPOINTS / f"{name}.safetensors"

    def finish(
        self,
        *,
        metrics: Mapping[str, Any],
        report: str,
        predictions: "pd.DataFrame | None" = None,
        weights: Mapping[str, torch.Tensor] | None = None,
        model: Mapping[str, Any] | None = None,
    ) -> Run:
        folder, table = self.folder, io.StringIO()
        if predictions is not None:
            write_csv(predictions, table)
        for name in (SETTINGS, WEIGHTS, PREDICTIONS):
            (folder / name).unlink(missing_ok=True)
        if weights is not None:
            tensors.save_tensors(folder / WEIGHTS, weights)
        if predictions is not None:
            tensors.replace_file(folder / PREDICTIONS, table.getvalue().encode())
        tensors.replace_file(folder / REPORT, report.encode(errors="replace"))
        _write_json(folder / METRICS, metrics)
        stamp = {"fastbody_version": fastbody.__version__, "model": model or {}}
        _write_json(folder / SETTINGS, self._header | stamp)
        if not self._keep:
            _clear_checkpoints(folder)
        (folder / UNFINISHED).unlink()
        return open_run(folder)


@contextmanager
def writing_run(
    out: PathLike, task: str, settings: Mapping[str, Any], *, overwrite: bool, keep: bool = False
) -> Iterator[RunWriter]:
    """Claim the folder `out`, with any checkpoints that the same `settings` left there.

    With `keep`, checkpoints outlive `finish`, and the same settings may reopen the finished run.
    """
    folder = Path(out)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "task": task}
    header = stamp | {"settings": _plain(settings)}
    _check_ours(folder)
    with locked(folder / LOCK):
        begun, finished = _header(folder / UNFINISHED), _header(folder / SETTINGS)
        if begun != header:
            old = begun or finished
            changes = _changes(old, header) if old else ""
            if overwrite or old is None:
                _clear_checkpoints(folder)
            elif begun and (finished or any((folder / CHECKPOINTS).glob("*.safetensors"))):
                raise UsageError(
                    f"{folder} holds an unfinished run with other settings ({changes}). "
                    "Its own settings resume it; --overwrite replaces it."
                )
            elif finished and (changes or not keep):
                other = f" with other settings ({changes})" if changes else ""
                raise UsageError(f"{folder} already holds a run{other}; --overwrite replaces it")
            _write_json(folder / UNFINISHED, header)
        yield RunWriter(folder, header, keep)


def _check_ours(folder: Path) -> None:
    leftovers = LOCK, UNFINISHED + tensors.PARTIAL
    vacant = not folder.exists() or (
        folder.is_dir() and all(entry.name in leftovers for entry in folder.iterdir())
    )
    if not (vacant or _header(folder / UNFINISHED) or _header(folder / SETTINGS)):
        raise UsageError(
            f"{folder} exists and is not a fastbody run, so it is left alone; choose another --out"
        )


def _clear_checkpoints(folder: Path) -> None:
    if (folder / CHECKPOINTS).is_symlink():
        (folder / CHECKPOINTS).unlink()
    for file in (folder / CHECKPOINTS).glob("*.safetensors*"):
        file.unlink()
    with suppress(OSError):  # it is absent, or also holds someone's own files
        (folder / CHECKPOINTS).rmdir()


def _changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    was, now = (
        {key: header.get(key) for key in ("format_version", "task")} | header["settings"]
        for header in (old, new)
    )
    return ", ".join(
        f"another {key}"
        if isinstance(now.get(key), dict)
        else f"{key} {was.get(key)}, not {now.get(key)}"
        for key in was | now
        if was.get(key) != now.get(key)
    )


def _header(file: Path) -> dict[str, Any] | None:
    content = _read_json(file) or {}
    ours = content.get("format") == FORMAT and isinstance(content.get("settings"), dict)
    return content if ours else None


def _read_json(file: Path) -> dict[str, Any] | None:
    if not file.is_file():
        return None
    tensors.check_file(file, MOST_JSON_BYTES)
    try:
        content = json.loads(file.read_bytes())
    except (RecursionError, ValueError):
        return None
    return content if isinstance(content, dict) else None


def _write_json(file: Path, content: Mapping[str, Any]) -> None:
    tensors.replace_file(file, (json.dumps(_plain(content), indent=2) + "\n").encode())


def _plain(value: Any) -> Any:
    """Strict JSON's own types: lists for arrays and tuples, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
