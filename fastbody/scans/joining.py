"""Joins the rows of a label table to scans, by name."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

import pandas as pd

from fastbody.datasets.labels import read_labels
from fastbody.datasets.stores import PathLike
from fastbody.errors import FastbodyError
from fastbody.scans.files import SUFFIXES

MOST_NAMED = 20  # in one warning

_log = logging.getLogger("fastbody")


def _bare(name: str) -> str:
    path = PurePosixPath(name)
    return name.removesuffix(path.suffix) if path.suffix.lower() in SUFFIXES else name


def _number(name: str) -> str:
    """A spreadsheet turns 007 into 7."""
    return re.sub(r"(?<![^/])0+(?=\d+$)", "", _bare(name).casefold())


# From the strictest spelling to the loosest. A row takes the first that finds any scan.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda name: name,
    str.casefold,
    lambda name: name.removeprefix("'").casefold(),  # as `write_csv` guards `=1.obj`
    lambda name: _bare(name).casefold(),
)


def join_labels(path: PathLike, scans: Sequence[str]) -> pd.DataFrame:
    """Return a row of labels for each of `scans`, blank where the table has none.

    A row may leave out a scan's suffix or folders, add folders, or differ in letter case, as long
    as it names just one scan. Rows and scans without a partner are logged.
    """
    table, finders = read_labels(path), _finders(scans)
    labels = table.drop(columns="scan")
    rows: dict[int, list[int]] = defaultdict(list)
    unmatched = []
    for row, name in table["scan"].fillna("").items():
        found = next(filter(None, (find(_tidy(name)) for find in finders)), [])
        if len(found) > 1:
            choices = _some([scans[number] for number in found])
            raise FastbodyError(f"{path}, row {row}: {name!r} could be {choices}; write which")
        if found:
            rows[found[0]].append(row)
        else:
            unmatched.append(f"row {row} ({name or 'no name'})")
    if not rows:
        raise FastbodyError(
            f"{path}: no row names a scan. It has {_some(unmatched[:3]) or 'no rows'}, and the "
            f"scans are called {_some(scans[:3])}."
        )
    for number, twins in rows.items():
        if len(twins) > 1:
            places = f"{path}, rows {_some(list(map(str, twins)))}"
            differing = labels.columns[labels.loc[twins].nunique(dropna=False) > 1]
            if len(differing):
                raise FastbodyError(
                    f"{places}: duplicate rows for {scans[number]} conflict in {_some(differing)}"
                )
            _log.warning("%s: duplicate rows for %s, which agree.", places, scans[number])
    if unmatched:
        _log.warning("%s: no scan for %s.", path, _some(unmatched))
    if unlabelled := [name for number, name in enumerate(scans) if number not in rows]:
        _log.warning("%s: no row for %s.", path, _some(unlabelled))
    chosen = [rows[number][0] if number in rows else -1 for number in range(len(scans))]
    return labels.reindex(chosen).reset_index(drop=True)


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").strip()


def _tails(name: str) -> list[str]:
    """The name, then with one leading folder fewer each time."""
    steps = name.split("/")
    return ["/".join(steps[first:]) for first in range(len(steps))]


def _finders(scans: Sequence[str]) -> list[Callable[[str], list[int]]]:
    def finder(
        spell: Callable[[str], str], of_scan: slice, of_row: slice
    ) -> Callable[..., list[int]]:
        index = defaultdict(list)
        for number, name in enumerate(scans):
            for tail in _tails(spell(_tidy(name)))[of_scan]:
                index[tail].append(number)
        return lambda name: next((index[t] for t in _tails(spell(name))[of_row] if t in index), [])

    whole, any_tail = slice(1), slice(None)
    return [
        *(finder(spell, whole, whole) for spell in _SPELLINGS),
        finder(_SPELLINGS[-1], any_tail, whole),
        finder(_SPELLINGS[-1], whole, any_tail),
        finder(_number, whole, whole),
        finder(_number, any_tail, whole),
    ]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)
    return ", ".join(names[:MOST_NAMED]) + more
