"""Turns files into tables: a row a scan, with its numbers or the reason that it has none."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL.Image import Image

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device, core_count, describe_device, map_threads, resolve_device
from fastbody.errors import FastbodyError, UsageError
from fastbody.scans import descriptors, preview
from fastbody.scans.files import Paths, find_scans
from fastbody.scans.joining import join_labels
from fastbody.scans.measures import measure
from fastbody.scans.names import FEATURES, FINDINGS, MEASURES, OK
from fastbody.scans.preparing import Prepared, prepare
from fastbody.scans.reading import read_mesh
from fastbody.scans.segmenting import Finding, Segmented, segment
from fastbody.scans.soup import ScanError
from fastbody.scans.units import ADULT, unit_name
from fastbody_kernels.sections import Planes
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.voxels import count_voxels

if TYPE_CHECKING:
    from fastbody.cluster.worker import Setup

BATCH = {"cpu": 3, "cuda": 32}  # scans
BATCH_BYTES = 50_000_000  # of files; a larger file is a batch of its own
DENSE_THREADS = 4  # at most, when there are such files, since each takes gigabytes
HOST = torch.device("cpu")
RADII = 0.01, 0.2  # metres

Progress = Callable[[int, int], object]

_log = logging.getLogger("fastbody")
# Every core reads and cleans a batch, but a card has no room for that many.
_card = threading.BoundedSemaphore(2)


class Result(NamedTuple):
    """Of a batch of bodies."""

    values: torch.Tensor  # [B, columns]
    surfaces: Surfaces  # with `planes`, the sections that a preview shows
    planes: Planes
    notes: list[list[str]]


def describe_scans(
    paths: Paths,
    *,
    labels: PathLike | None = None,
    units: str | None = None,
    height: float | None = None,
    preview: PathLike | None = None,
    voxelizer: str = "warp",
    curvature_radius: float = descriptors.BALL_RADIUS,
    device: Device = "auto",
    ray: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return a row for each scan: `scan`, `status`, the columns of `FEATURES`, and what was found.

    A scan that cannot be used has the reason in `status`, and NaN for its numbers.

    Args:
        paths: mesh files, or folders to search.
        labels: a CSV or Excel table, whose columns are joined by `scan`.
        units: "m", "dm", "cm", "mm" or "inch". By default it is found from each body's height.
        height: the known height of every scan in metres, which then sets the scale.
        preview: a folder that gets a picture of each scan.
        voxelizer: "warp" or "kaolin".
        curvature_radius: of the ball in which curvature is summed, in metres.
        device: "auto", "cpu", "cuda" or "cuda:N".
        ray: "local", "auto" or the "HOST:PORT" of a Ray cluster, whose workers read the scans.
        progress: called with the number of scans done, and their total.
    """
    if not RADII[0] <= curvature_radius <= RADII[1]:
        raise UsageError(f"the curvature radius must be {RADII[0]} to {RADII[1]} metres")
    count = _voxelizer(voxelizer)

    def compute(found: Segmented) -> Result:
        parts = found.parts
        assert parts
        values = descriptors.describe(parts, count, curvature_radius)
        return Result(values, parts.split.pieces, parts.planes, [[]] * len(values))

    job = _Job.checked(compute, FEATURES, units, height, preview)
    table = job.run(paths, labels, device, ray, progress)
    table.attrs |= {"table": "features", "voxelizer": voxelizer}
    table.attrs |= descriptors.settings(curvature_radius)
    return table


def measure_scans(
    paths: Paths,
    *,
    labels: PathLike | None = None,
    units: str | None = None,
    height: float | None = None,
    preview: PathLike | None = None,
    device: Device = "auto",
    ray: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Like `describe_scans`, with the columns of `MEASURES`: eight dimensions, and tape girths."""

    def compute(found: Segmented) -> Result:
        assert found.parts and found.betas is not None
        values, tapes, hidden = measure(found.parts, found.betas)
        note = "fused thighs or clothes hide the crotch, so the inseam is an estimate"
        return Result(values, tapes.surfaces, tapes.planes, [[note] * h for h in hidden.tolist()])

    job = _Job.checked(compute, MEASURES, units, height, preview)
    table = job.run(paths, labels, device, ray, progress)
    table.attrs["table"] = "measures"
    return table


def _voxelizer(name: str) -> descriptors.Voxelizer:
    if name.lower() == "warp":
        return count_voxels
    if name.lower() != "kaolin":
        raise UsageError(f"unknown voxelizer {name!r}: choose warp or kaolin")
    from fastbody.scans import kaolin

    kaolin.require_kaolin()
    return kaolin.count_voxels


class _Scan(NamedTuple):
    name: str
    path: Path
    stated_height: float | None
    size: int  # bytes


@dataclass(frozen=True)
class _Job:
    compute: Callable[[Segmented], Result]
    columns: tuple[str, ...]
    unit: str | None
    height: float | None
    pictures: Path | None
    device: torch.device = HOST

    @classmethod
    def checked(
        cls,
        compute: Callable[[Segmented], Result],
        columns: tuple[str, ...],
        units: str | None,
        height: float | None,
        pictures: PathLike | None,
    ) -> "_Job":
        if height is not None and not ADULT[0] <= height <= ADULT[1]:
            raise UsageError(f"the height must be {ADULT[0]} to {ADULT[1]} metres, not {height:g}")
        if height is not None and units is not None:
            raise UsageError("give the units or a known height, not both")
        unit, folder = units and unit_name(units), None if pictures is None else Path(pictures)
        return cls(compute, columns, unit, height, folder)

    def run(
        self,
        paths: Paths,
        labels: PathLike | None,
        device: Device,
        ray: str | None,
        progress: Progress | None,
    ) -> pd.DataFrame:
        files = find_scans(paths)
        joined = pd.DataFrame(index=range(len(files)))
        if labels is not None:
            joined = join_labels(labels, list(files))
        stated = joined.get("height_cm", pd.Series(np.nan, joined.index)) / 100
        heights = [height if height > 0 else None for height in stated]
        scans = list(map(_Scan, files, files.values(), heights, map(_size, files.values())))
        if self.pictures:
            self.pictures.mkdir(parents=True, exist_ok=True)
        most = DENSE_THREADS if any(scan.size > BATCH_BYTES for scan in scans) else None

        values = np.empty((len(files), len(self.columns)), np.float32)
        texts: list[list[Any]] = [[]] * len(files)
        places, done = {name: place for place, name in enumerate(files)}, 0
        report = progress or (lambda *_: None)
        with ExitStack() as stack:
            cluster = None
            if ray is None:
                job = replace(self, device=resolve_device(device))
                threads = min(core_count(), most or core_count())
                results = map_threads(job._process, _batches(scans, job.device.type), threads)
            else:
                from fastbody.cluster.pool import open_cluster

                cluster = stack.enter_context(open_cluster(ray, device))
                setup = stack.enter_context(self._remote())
                results = cluster.map(setup, _batches(scans, cluster.kind), most)
            report(0, len(files))
            for numbers, rows in stack.enter_context(closing(results)):
                first = places[rows[0][0]]
                values[first : first + len(rows)], texts[first : first + len(rows)] = numbers, rows
                report(done := done + len(rows), len(files))
        text = pd.DataFrame(texts, columns=["scan", "status", *FINDINGS], dtype="string")
        own = [text.iloc[:, :2], pd.DataFrame(values, columns=self.columns), text.iloc[:, 2:]]
        taken = {"scan", "status", *FEATURES, *MEASURES, *FINDINGS}
        joined.columns = [f"label_{name}" if name in taken else name for name in joined]
        table = pd.concat([*own, joined], axis=1)
        table.attrs["device"] = cluster.describe() if cluster else describe_device(job.device)
        return table

    @contextmanager
    def _remote(self) -> Iterator["Setup"]:
        """Yield what makes `_process` in a worker, which must see this process's files."""
        job = replace(self, pictures=self.pictures and self.pictures.resolve())
        sign = job.pictures and job.pictures / f".fastbody-{secrets.token_hex(8)}"
        cure = "Every machine must have that folder mounted at the same path."

        def process(device: torch.device, scans: Sequence[_Scan]) -> Any:
            if sign and not sign.exists():
                raise FastbodyError(f"it does not see this run's {sign.parent}. {cure}")
            for scan in scans:
                if _size(scan.path) != scan.size:
                    raise FastbodyError(f"it does not see the same {scan.path}. {cure}")
            return replace(job, device=device)._process(scans)

        with ExitStack() as stack:
            if sign:
                sign.touch()
                stack.callback(sign.unlink, missing_ok=True)
            yield lambda device, _: partial(process, device)

    def _process(self, scans: Sequence[_Scan]) -> tuple[np.ndarray, list[list[Any]]]:
        findings = [Finding() for _ in scans]
        prepared: dict[int, Prepared] = {}
        for number, scan in enumerate(scans):
            try:
                mesh = read_mesh(scan.path)
                prepared[number] = prepare(*mesh, self.unit, self.height, scan.stated_height)
            except ScanError as error:
                findings[number].objection = " ".join(str(error).split())
        with _card if self.device.type == "cuda" else nullcontext():
            values, pictures = self._analyse(prepared, findings)

        rows = [_row(scan, findings[n], prepared.get(n)) for n, scan in enumerate(scans)]
        for number, (name, status, *facts) in enumerate(rows):
            if self.pictures:
                told = [f"{key}: {fact}" for key, fact in zip(FINDINGS, facts, strict=True) if fact]
                lines = ["    ".join(told) if status == OK else status]
                sheet = preview.titled(pictures.get(number), name, lines, status == OK)
                sheet.save(self.pictures / preview.file_name(name), compress_level=1)
        return values, rows

    def _analyse(
        self, prepared: dict[int, Prepared], findings: list[Finding]
    ) -> tuple[np.ndarray, dict[int, Image]]:
        """The device's share of the work, which also fills in `findings`."""
        values = np.full((len(findings), len(self.columns)), np.nan, np.float32)
        drawings = {n: partial(preview.draw_soup, p.soup, self.device) for n, p in prepared.items()}
        found = segment(list(prepared.values()), self.device) if prepared else Segmented([])
        for number, finding in zip(prepared, found.findings, strict=True):
            findings[number] = finding
        if found.parts:
            result, good = self.compute(found), [n for n in prepared if not findings[n].objection]
            values[good] = result.values.cpu().numpy()
            for row, number in enumerate(good):
                findings[number].notes += result.notes[row]
                drawings[number] = partial(preview.draw_parts, found.parts, row, *result[1:3])
                if not np.isfinite(values[number]).all():
                    lost = self.columns[np.isfinite(values[number]).argmin()]
                    findings[number].objection, values[number] = f"{lost} cannot be found", np.nan
        return values, {number: draw() for number, draw in drawings.items() if self.pictures}


def _batches(scans: Sequence[_Scan], kind: str) -> Iterator[list[_Scan]]:
    batch: list[_Scan] = []
    size = 0
    for scan in scans:
        size += scan.size
        if batch and (len(batch) == BATCH[kind] or size > BATCH_BYTES):
            yield batch
            batch, size = [], scan.size
        batch.append(scan)
    yield batch


def _size(path: Path) -> int:
    with suppress(OSError):  # reading it will say why
        return path.stat().st_size
    return 0


def _row(scan: _Scan, finding: Finding, prepared: Prepared | None) -> list[Any]:
    """The scan, its status, and FINDINGS."""
    if finding.objection or prepared is None or finding.axes is None:
        return [scan.name, finding.objection, *[None] * len(FINDINGS)]
    unit = prepared.unit or f"{finding.metres:.5g} m"
    if scan.stated_height and abs(finding.height - scan.stated_height) > 0.06:
        finding.notes.append(f"its row in the labels says {100 * scan.stated_height:.0f} cm tall")
        _log.warning(
            "%s is %.0f cm tall, but %s.", scan.name, 100 * finding.height, finding.notes[-1]
        )
    _, up, forward = map(_direction, finding.axes)
    return [scan.name, OK, unit, up, forward, "; ".join(finding.notes) or None]


def _direction(vector: np.ndarray) -> str:
    """The file's axis within 8 degrees of a unit vector, or else the vector."""
    axis = int(np.abs(vector).argmax())
    if abs(vector[axis]) > np.cos(np.radians(8)):
        return f"{'xyz'[axis]}{'+' if vector[axis] > 0 else '-'}"
    return "({:.2f}, {:.2f}, {:.2f})".format(*vector.round(2) + 0.0)
