import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fastbody
from fastbody.datasets import sheet
from fastbody.datasets.labels import read_labels

ROWS = [
    [
        "Scan",
        "subject",
        "Gender",
        "Height (m)",
        "weight_lb",
        "lean_total_g",
        "fat_total_kg",
        "note",
    ],
    ["001", "007", "F", 1.625, 140.5, 41234, 20.125, "Müller; A, B"],
    ["Zoë.ply", "NA", "Man", 1.801, "", 61234, "n/a", ""],
]


def as_text(rows, separator=",", point="."):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [str(c).replace(".", point) if isinstance(c, float) else c for c in row] for row in rows
    )
    return text.getvalue()


@pytest.mark.parametrize("titles", [[], [["Scan", "of 2024"], []]])
@pytest.mark.parametrize(
    "form", [",|.|utf-8", ";|,|cp1252", "\t|,|utf-16", ",|,|utf-8-sig", ";|.|latin-1", "xlsx"]
)
def test_every_way_of_saving_gives_the_same_labels(tmp_path, titles, form):
    rows = [*titles, *ROWS[:2], [], ROWS[2], [""] * 8]
    path = tmp_path / ("labels.XLSX" if form == "xlsx" else "labels.csv")
    if form == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Read me first"])
        data = book.create_sheet()
        for row in rows:
            data.append(row)
        book.save(path)
    else:
        separator, point, encoding = form.split("|")
        path.write_bytes(as_text(rows, separator, point).encode(encoding))
    table = read_labels(path)
    assert table.index.tolist() == [len(titles) + 2, len(titles) + 4]
    assert table.select_dtypes("string").to_dict("list") == {
        "scan": ["001", "Zoë.ply"],
        "subject": ["007", "NA"],
        "sex": ["female", "male"],
        "note": ["Müller; A, B", None],
    }
    numbers = table[["height_cm", "weight_kg", "lean_total_kg", "fat_total_kg"]].to_numpy()
    wanted = [[162.5, 63.72973, 41.234, 20.125], [180.1, np.nan, 61.234, np.nan]]
    assert numbers == pytest.approx(np.array(wanted), nan_ok=True)


def test_thousands_marks_follow_the_rest_of_the_file(tmp_path):
    (tmp_path / "t.csv").write_text("scan;bmc_total_g;height_cm;site\na;2.101;162,5 cm;01\n")
    table = read_labels(tmp_path / "t.csv")
    assert table.loc[2].to_dict() == {
        "scan": "a",
        "height_cm": 162.5,
        "bmc_total_kg": 2.101,
        "site": "01",
    }


def test_columns_in_two_units_fill_each_others_blanks(tmp_path):
    (tmp_path / "t.csv").write_text("scan,height_cm,height_in,height_by\na,170,67,1\nb,,70,2\nc\n")
    heights = read_labels(tmp_path / "t.csv").height_cm
    assert heights[:2].tolist() == [170, 177.8] and pd.isna(heights[4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scan,lean_total_kg\na,50\nb,51234", "row 3, column 'lean_total_kg': 51234 kg is outside"),
        ("title\nscan,weight_cm\na,70", "row 2, column 'weight_cm': 'cm' is not a known unit"),
        ("scan,Height\na,170", "row 1, column 'Height': it has no unit"),
        ("scan,height_cm\n\na,tall", "row 3, column 'height_cm': 'tall' is not a number"),
        ("scan,height_cm,height_m\na,170,1.9", "row 2, column 'height_m': it disagrees"),
        ("scan,sex\na,1", "row 2, column 'sex': '1' is not female"),
        ("scan,sex,SEX\na,f,m", "column 'SEX': it repeats"),
        ("scan,height_m\na,1,7", "row 2: it has 3 cells"),
        ('scan,note\na,"open\nb,shut\n', "row 2: a quotation mark is never closed"),
        ("name,sex\na,f", "no column named 'scan'"),
        ("", "no column named 'scan'"),
        ("scan,sex\n", "no rows"),
        ("scan\n" + "a\n" * 600, "over the limit"),
    ],
)
def test_errors_name_the_file_the_row_and_the_column(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(sheet, "MOST_BYTES", 1000)
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(fastbody.FastbodyError, match=rf"t\.csv.*{message}"):
        read_labels(tmp_path / "t.csv")


def test_a_broken_or_missing_file_is_explained(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04 cut off")
    for name, message in (("t.xlsx", "not a readable workbook"), ("none.csv", "No such file")):
        with pytest.raises(fastbody.FastbodyError, match=message):
            read_labels(tmp_path / name)
