"""Reads the cells of a table as people save it: CSV, TSV or a workbook, with or without titles."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import charset_normalizer
import python_calamine

from fastbody.errors import FastbodyError

MOST_BYTES = 50_000_000
TITLE_ROWS = 100  # the header is looked for among this many rows
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

Rows = Iterable[list[str]]


class Column(NamedTuple):
    name: str  # as it was typed
    cells: list[str]  # without the space around them

    @property
    def words(self) -> list[str]:
        return words(self.name)

    @property
    def key(self) -> str:
        """The same for `Height (cm)`, `HEIGHT_CM` and `heightCm`."""
        return "".join(self.words)


@dataclass(frozen=True)
class Sheet:
    """The rows under a header, without the empty ones. Rows count from 1, as in a spreadsheet."""

    path: Path
    header_row: int
    rows: list[int]
    columns: list[Column]  # those that have not been taken
    separator: str | None  # None for a workbook
    all_columns: list[Column]

    def find(self, *names: str) -> Column | None:
        """The column with the first of these names that the table has, however it is spelled."""
        for name in names:
            found = [column for column in self.columns if column.key == "".join(words(name))]
            if len(found) > 1:
                raise self.error(found[1], None, f"it repeats column {found[0].name!r}")
            if found:
                return found[0]
        return None

    def without(self, taken: Iterable[Column]) -> Self:
        names = {column.name for column in taken}
        return replace(self, columns=[c for c in self.columns if c.name not in names])

    def error(self, column: Column, index: int | None, problem: str) -> FastbodyError:
        """An error about one of a column's cells or, without an index, about its name."""
        row = self.header_row if index is None else self.rows[index]
        return FastbodyError(f"{self.path}, row {row}, column {column.name!r}: {problem}")


def words(name: str) -> list[str]:
    """A name's words, in lower case."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.replace("%", " pct").casefold())


def read_sheet(path: str | os.PathLike[str], marks: Collection[str]) -> Sheet:
    """Read the table whose header has a column named as one of `marks`, the usual name first."""
    file = Path(path)
    try:
        with file.open("rb") as stream:
            content = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise FastbodyError(f"cannot read {file}: {error.strerror}") from error
    if len(content) > MOST_BYTES:
        raise FastbodyError(f"{file} is over the limit of {MOST_BYTES // 10**6} MB for a table")

    # A workbook has several sheets and a text several readings: take the one with a header.
    read = _workbook if file.suffix.lower() in WORKBOOKS else _text
    keys = {"".join(words(mark)) for mark in marks}
    best: tuple[int, str | None, Rows] | None = None
    widest = 0
    for separator, rows in read(file, content):
        head = list(islice(rows, TITLE_ROWS))
        for number, row in enumerate(head, 1):
            width = sum(map(bool, row))
            if width > widest and any("".join(words(cell)) in keys for cell in row):
                best, widest = (number, separator, chain(head[number - 1 :], rows)), width
        if best and separator is None:
            break
    if best is None:
        raise FastbodyError(
            f"{file} has no column named {next(iter(marks))!r} in its first {TITLE_ROWS} rows"
        )
    return _under_header(file, *best)


def _workbook(file: Path, content: bytes) -> Iterator[tuple[str | None, Iterator[list[str]]]]:
    def text(cell: object) -> str:
        return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()

    try:
        book = python_calamine.load_workbook(io.BytesIO(content))
        hidden = [
            s.visible != python_calamine.SheetVisibleEnum.Visible for s in book.sheets_metadata
        ]
        for index in sorted(range(len(hidden)), key=hidden.__getitem__):
            page = book.get_sheet_by_index(index, load_merged_cells=False)
            cells = page.to_python(skip_empty_area=False)
            yield None, (list(map(text, row)) for row in cells)
    except python_calamine.CalamineError as error:
        raise FastbodyError(f"{file} is not a readable workbook: {error}") from error


def _text(file: Path, content: bytes) -> Iterator[tuple[str | None, Iterator[list[str]]]]:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None:
        raise FastbodyError(f"{file} is neither text nor a workbook; save it as CSV or .xlsx")
    text = str(match)

    def rows(separator: str) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for row in reader:
                yield [cell.strip() for cell in row]
        except csv.Error as error:
            raise FastbodyError(f"{file}, line {reader.line_num}: {error}") from error

    for separator in SEPARATORS:
        yield separator, rows(separator)


def _under_header(file: Path, header_row: int, separator: str | None, rows: Rows) -> Sheet:
    (header, *body), numbers, kept = rows, [], []
    width = len(header)
    for number, row in enumerate(body, header_row + 1):
        if not any(row) or row == header:
            continue
        if any(row[width:]):
            raise FastbodyError(
                f"{file}, row {number}: it has {len(row)} cells, but the header in row "
                f"{header_row} has {width}. Does a value hold an unquoted {separator!r}?"
            )
        if separator and any("\n" in c and c.count(separator) >= width - 1 > 0 for c in row):
            raise FastbodyError(f"{file}, row {number}: a quotation mark is never closed")
        numbers.append(number)
        kept.append(row[:width] + [""] * (width - len(row)))
    if not kept:
        raise FastbodyError(f"{file} has no rows under its header in row {header_row}")
    columns = [
        Column(name or f"column_{number}", cells)
        for number, (name, *cells) in enumerate(zip(header, *kept, strict=True), 1)
        if name or any(cells)
    ]
    sheet = Sheet(file, header_row, numbers, columns, separator, columns)
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise sheet.error(Column(name, []), None, f"{count} columns have this name")
    return sheet
