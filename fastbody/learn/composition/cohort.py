"""The people from whom a model learns: their descriptors, demographics and DXA masses."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fastbody.bodies.skeleton import SEXES
from fastbody.datasets.schema import FORMAT as SYNTHETIC
from fastbody.errors import FastbodyError, UsageError
from fastbody.learn.composition import names
from fastbody.learn.composition.names import REGIONS, STATED, TARGETS, TOTALS
from fastbody.learn.composition.reading import read_features
from fastbody.learn.folds import set_aside
from fastbody.learn.runs import PathLike
from fastbody.scans import descriptors
from fastbody.scans.names import FEATURES, OK, PARTS

FEWEST_SUBJECTS = 20  # with a mass, for it to be learned
# Kilograms to a litre of body, at a cohort's median: of lean, fat, BMC, and lean with fat.
USUAL = (0.35, 1.0), (0.04, 0.6), (0.012, 0.052), (0.8, 1.15)
DENSITIES = 0.75, 1.3  # kilograms to a litre of scan, beyond which a weight is not that scan's
MOST_LISTED = 20
SAME_SCAN = 1e-3  # rounding moves a fingerprint by less, and 10,000 people all differ by more

_log = logging.getLogger("fastbody")


@dataclass(frozen=True)
class Cohort:
    """One row a scan, with NaN or "" for what is unknown."""

    scans: np.ndarray  # [N] names
    subjects: np.ndarray  # [N] names
    descriptors: np.ndarray  # [N, FEATURES]
    stated: np.ndarray  # [N, STATED]; sex is 0 for female and 1 for male
    ethnicity: np.ndarray  # [N]
    masses: np.ndarray  # [N, TARGETS]
    attributes: dict[str, Any] = field(default_factory=dict)  # of the file
    skipped: dict[str, str] = field(default_factory=dict)  # the reason for each scan

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From columns as `describe_scans` names them."""

        def texts(name: str) -> pd.Series:
            blank = pd.Series("", table.index)
            return table.get(name, blank).astype("string").fillna("")

        def numbers(columns: tuple[str, ...]) -> np.ndarray:
            return table.reindex(columns=list(columns)).to_numpy(float, True, np.nan)

        sex = texts("sex").map({name: index for index, name in enumerate(SEXES)})
        subjects = texts("subject")  # P01 and p01 are one person
        subjects = subjects.groupby(subjects.str.casefold()).transform("first")
        return cls(
            texts("scan").to_numpy(object),
            subjects.to_numpy(object),
            table[list(FEATURES)].to_numpy(np.float32),
            np.column_stack([sex.to_numpy(float, na_value=np.nan), numbers(STATED[1:])]),
            texts("ethnicity").to_numpy(object),
            numbers(TARGETS),
            dict(table.attrs),
        )

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    @property
    def subject_count(self) -> int:
        return len(set(self.subjects))

    @property
    def litres(self) -> np.ndarray:
        return 1000 * self.descriptors[:, names.scanned("volume")].sum(1, dtype=float)

    @property
    def unknown(self) -> np.ndarray:
        """[N, DEMOGRAPHICS]."""
        return np.column_stack([np.isnan(self.stated), self.ethnicity == ""])

    @property
    def labelled(self) -> np.ndarray:
        """[TARGETS]: whether any row has it."""
        return np.isfinite(self.masses).any(0)

    @property
    def simulated(self) -> bool:
        return self.attributes.get("composition") == "simulated"

    @property
    def synthetic(self) -> bool:
        """Whether the bodies were made and not scanned."""
        return self.attributes.get("format") == SYNTHETIC or "body_model" in self.attributes

    @property
    def descriptor_settings(self) -> dict[str, float]:
        """A CSV file holds none, and is taken to have the defaults."""
        return {key: self.attributes.get(key, own) for key, own in descriptors.settings().items()}

    def without(self, unknown: np.ndarray) -> Self:
        """With the marked DEMOGRAPHICS left blank."""
        stated = np.where(unknown[:-1], np.nan, self.stated)
        return replace(self, stated=stated, ethnicity=np.where(unknown[-1], "", self.ethnicity))

    def groups(self, first: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The ethnic groups that get an input: `first`, then the commonest others."""
        counts = Counter(sorted(self.ethnicity[self.ethnicity != ""]))
        others = (name for name, _ in counts.most_common() if name not in first)
        return (*first, *others)[: names.MOST_GROUPS]

    def fingerprints(self) -> np.ndarray:
        """[N, 10]: the logarithms of each part's area and of its summed circumferences."""
        sums = [
            self.descriptors[:, names.scanned(kind, parts=(part,))].sum(1)
            for kind in ("area", "circumference")
            for part in PARTS
        ]
        return np.log(np.column_stack(sums).clip(min=1e-9))

    def twins(self, fingerprints: np.ndarray) -> np.ndarray:
        """[N]: the row of `fingerprints` that is the same scan, or their count if none is."""
        tree = KDTree(fingerprints)
        return tree.query(self.fingerprints(), p=np.inf, distance_upper_bound=SAME_SCAN)[1]

    def digest(self) -> str:
        content = hashlib.sha256("\0".join([*self.subjects, *self.ethnicity]).encode())
        for array in (self.descriptors, self.stated, self.masses):
            content.update(np.nan_to_num(array, nan=-1).tobytes())
        return content.hexdigest()


def load_cohort(
    path: PathLike, labels: PathLike | None = None, subjects: int | None = None, seed: int = 0
) -> Cohort:
    """Read the usable rows of a dataset or a features table, of at most so many `subjects`."""
    if subjects is not None and subjects < FEWEST_SUBJECTS:
        raise UsageError(f"subjects must be at least {FEWEST_SUBJECTS}, not {subjects}")
    table, source = read_features(path, labels), labels or path
    if not set(TOTALS) & set(table):
        raise FastbodyError(
            f"{source} has no DXA masses: it needs {', '.join(TOTALS)} or one of them. "
            "--labels joins a table that has them."
        )
    if "subject" not in table:
        raise FastbodyError(
            f"{source} has no `subject` column, which keeps one person's scans in one fold. Add it "
            "to the labels, even if everyone was scanned once, and give them with --labels."
        )
    table = _without_repeats(table, path)
    cohort, status = Cohort.of(table), table["status"].to_numpy(object).copy()
    status[(status == OK) & np.isnan(cohort.masses).all(1)] = "it has no DXA masses"
    skipped = dict(zip(cohort.scans[status != OK], status[status != OK], strict=True))
    cohort = replace(cohort[status == OK], skipped=skipped)
    for scan, reason in list(skipped.items())[:MOST_LISTED]:
        _log.warning(
            "Skipping %s: %s", *(t if t.isprintable() else ascii(t) for t in (scan, reason))
        )
    if len(skipped) > MOST_LISTED:
        _log.warning("Skipping %d more, which the report lists.", len(skipped) - MOST_LISTED)
    if (nameless := cohort.subjects == "").any():
        raise FastbodyError(
            f"{source}: `subject` is blank for {cohort.scans[nameless.argmax()]!r} "
            f"({nameless.sum():,} in all), so it is not known whose scan that is"
        )
    check_masses(cohort, source)
    owners = (
        pd.Series(cohort.subjects).groupby(cohort.twins(cohort.fingerprints())).transform("nunique")
    )
    if not cohort.synthetic and (owners > 1).any():
        copies = ", ".join(map(repr, cohort.scans[owners > 1][:MOST_LISTED]))
        _log.warning("%s: one scan appears under several subjects, among %s.", path, copies)
    if subjects is not None and subjects < cohort.subject_count:
        cohort = cohort[set_aside(cohort.subjects, subjects / cohort.subject_count, seed)]
    return _learnable(cohort, source)


def check_masses(cohort: Cohort, source: PathLike) -> None:
    """Refuse columns whose values could be an adult's, but not those of the adults scanned."""
    masses = cohort.masses.reshape(len(cohort), len(TOTALS), len(REGIONS))
    columns = {name: (masses[:, index, 0], 0.0) for index, name in enumerate(TOTALS)}
    columns["weight_kg"] = cohort.stated[:, -1], DENSITIES[0]
    columns[" + ".join(TOTALS)] = masses[..., 0].sum(1), DENSITIES[0]
    for name, (values, least) in columns.items():
        densities = values / cohort.litres.clip(min=1e-9)
        odd, known = (densities < least) | (densities > DENSITIES[1]), np.isfinite(densities)
        if odd.sum() > max(2, known.sum() / 2):
            raise FastbodyError(
                f"{source}: {name} is typically {np.median(densities[known]):.2f} kg for each "
                "litre of the scan, and a whole body has about 1. Is the unit right?"
            )
        if odd.any():
            scans = ", ".join(map(repr, cohort.scans[odd][:MOST_LISTED]))
            _log.warning("%s: %s does not suit the volume of %s.", source, name, scans)
    usual = {name: (masses[:, index, 0], *USUAL[index]) for index, name in enumerate(TOTALS)}
    usual[" + ".join(TOTALS[:2])] = masses[:, :2, 0].sum(1), *USUAL[-1]
    for name, (values, least, most) in usual.items():
        densities = (values / cohort.litres.clip(min=1e-9))[np.isfinite(values)]
        if len(densities) >= FEWEST_SUBJECTS and not least <= np.median(densities) <= most:
            raise FastbodyError(
                f"{source}: {name} is typically {np.median(densities):.3f} kg for each litre of "
                f"the scan, where adults have {least:g} to {most:g}. Is the unit right?"
            )
    for row, tissue in np.argwhere(np.nansum(masses[..., 1:], 2) > 1.05 * masses[..., 0]):
        raise FastbodyError(
            f"{source}: the regions of {cohort.scans[row]!r} add up to more than its "
            f"{TOTALS[tissue]}. Are they all in kilograms?"
        )


def _without_repeats(table: pd.DataFrame, path: PathLike) -> pd.DataFrame:
    if not table["scan"].duplicated().any():
        return table
    unique = table.drop_duplicates()
    named = unique["scan"][unique["scan"] != ""]
    for scan in named[named.duplicated()]:
        rows = unique[unique["scan"] == scan]
        differing = rows.columns[rows.nunique(dropna=False) > 1]
        raise FastbodyError(
            f"{path}: the {len(rows)} rows for {scan!r} conflict in {', '.join(differing[:3])}"
        )
    if len(unique) < len(table):
        _log.warning("%s: %d repeated rows count once.", path, len(table) - len(unique))
    return unique


def _learnable(cohort: Cohort, source: PathLike) -> Cohort:
    """Blank the masses that too few people have."""
    counts = np.array([len(set(cohort.subjects[known])) for known in np.isfinite(cohort.masses).T])
    if (most := counts[:: len(REGIONS)].max()) < FEWEST_SUBJECTS:
        raise FastbodyError(
            f"{source} has too few rows: {most} subjects have a usable scan and a total mass, "
            f"and training needs {FEWEST_SUBJECTS}"
        )
    if rare := [name for name, n in zip(TARGETS, counts, strict=True) if 0 < n < FEWEST_SUBJECTS]:
        _log.warning(
            "Not learning %s: under %d subjects have it.", ", ".join(rare), FEWEST_SUBJECTS
        )
    return replace(cohort, masses=np.where(counts < FEWEST_SUBJECTS, np.nan, cohort.masses))
