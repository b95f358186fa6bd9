import csv
import json
import shutil
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray

from fastbody.datasets.tables import open_table, write_table
from fastbody.errors import FastbodyError, UsageError
from fastbody.scans.joining import join_labels

SCANS = ["007.ply", "first/Ann.OBJ", "first/bo.obj", "second/bo.obj", "Zoë.v2.glb"]
READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".zarr": open_table}


@pytest.fixture
def join(tmp_path):
    def join(*rows, scans=SCANS):
        path = tmp_path / "labels.csv"
        path.write_text("\n".join(["scan,age_y", *rows]), encoding="utf-8")
        return join_labels(path, scans)["age_y"].fillna(0).tolist()

    return join


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("007.ply", 0),
        ("007", 0),
        ("7", 0),
        ("FIRST/ann.obj", 1),
        ("Ann", 1),
        ("Ann.stl", 1),
        ("./first/bo.obj", 2),
        (" second\\bo ", 3),
        ("C:\\study\\second\\bo.obj", 3),
        ("zoë.v2", 4),
        (unicodedata.normalize("NFD", "Zoë.v2.glb"), 4),
    ],
)
def test_a_loose_spelling_finds_its_one_scan(join, name, number):
    assert join(f"{name},30") == [30 * (place == number) for place in range(len(SCANS))]


def test_the_strictest_spelling_wins(join):
    scans = ["a.obj", "A.obj", "a.ply", "old/a.obj", "1.obj", "01.obj"]
    rows = "01,26", "1,25", "old/a,24", "A.PLY,23", "A.obj,22", "a.obj,21"
    assert join(*rows, scans=scans) == [21, 22, 23, 24, 25, 26]


def test_a_number_that_lost_its_zeros_finds_its_scan_in_a_folder(join):
    assert join("7,30", "0,40", scans=["site/007.obj", "site/000.obj"]) == [30, 40]


def test_unmatched_rows_and_scans_are_named(join, caplog):
    assert join("Ann,30", "third/bo.obj,40", ",50") == [0, 30, 0, 0, 0]
    assert "no scan for row 3 (third/bo.obj), row 4 (no name)." in caplog.text
    assert "no row for 007.ply, first/bo.obj, second/bo.obj, Zoë.v2.glb." in caplog.text


def test_a_full_match_is_silent_and_a_long_list_is_cut_short(join, caplog):
    join(*(f"{name},30" for name in SCANS))
    assert not caplog.text
    join("0,30", scans=[f"{number}.obj" for number in range(26)])
    assert "20.obj and 5 more" in caplog.text


def test_duplicates_that_agree_are_named_and_used(join, caplog):
    assert join("Ann,30", "7,", "first/ann.obj,30.0", "007,") == [0, 30, 0, 0, 0]
    assert "rows 2, 4: duplicate rows for first/Ann.OBJ, which agree" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["Ann,30", "7,40", "ann.obj,31"], "rows 2, 4: .* first/Ann.OBJ conflict in age_y"),
        (["first/Ann.OBJ,30", "first/Ann.OBJ,"], "rows 2, 3: .* conflict in age_y"),
        (["old/007.ply,30", "new/007.ply,31"], "rows 2, 3: .* 007.ply conflict in age_y"),
        (["Ann,30", "bo,30"], "row 3: 'bo' could be first/bo.obj, second/bo.obj"),
        (["Cy,30"], r"no row names a scan. It has row 2 \(Cy\), and the scans are called 007.ply"),
    ],
)
def test_what_cannot_be_settled_is_an_error(join, rows, message):
    with pytest.raises(FastbodyError, match=message):
        join(*rows)


def test_a_workbook_with_a_title_numbers_for_names_and_other_units(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["DXA export"],
        [],
        ["Scan", "Subject ID", "Gender", "Height (in)", "Fat total (g)", "Site"],
        ["Ann", 12, "F", 65, 20500, "north"],
        [7, 13, "Male", None, 18000, None],
    ):
        book.active.append(row)
    book.save(tmp_path / "labels.XLSX")
    joined = join_labels(tmp_path / "labels.XLSX", SCANS[:3])
    assert joined.astype(object).where(joined.notna(), None).to_dict("list") == {
        "subject": ["13", "12", None],
        "sex": ["male", "female", None],
        "height_cm": [None, 165.1, None],
        "fat_total_kg": [18, 20.5, None],
        "Site": [None, "north", None],
    }


@pytest.fixture
def table():
    table = pd.DataFrame(
        {
            "scan": pd.array(["a.obj", 'Zoë/"b",\n1.ply', "c.stl"], "string"),
            "status": pd.array(["ok", "the file is empty", "ok"], "string"),
            "height_m": np.array([1.7123456, np.nan, -1e-9], np.float32),
            "sex": pd.array(["female", None, "male"], "string"),
            "../Fat %": [20.1, 1 / 3, np.nan],
            "fat": [1, 2, 3],
            "zarr.json": [True, False, True],
        }
    )
    table.attrs["device"] = "cpu"
    return table


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(None, None, -1)])
def test_tables_come_back_as_they_were(tmp_path, table, suffix, rows):
    table, path = table[rows], tmp_path / "new" / f"table{suffix.upper()}"
    write_table(table, path)
    found = READERS[suffix](path)
    assert (table.attrs, list(path.parent.iterdir())) == ({"device": "cpu"}, [path])
    if suffix == ".csv":
        found = found.astype(table.dtypes)
    else:
        assert found.attrs.items() >= {("device", "cpu"), ("format", "fastbody-table")}
    pd.testing.assert_frame_equal(found, table.reset_index(drop=True), check_exact=True)


def test_zarr_takes_the_columns_that_people_add(tmp_path, table):
    table["visit"] = pd.array([1, None, 2], "Int64")
    table["smoker"] = pd.array([True, None, False], "boolean")
    table["site"] = pd.Categorical(["north", None, "south"])
    table["day"] = pd.to_datetime(["2020-01-02", None, "2021-03-04"])
    write_table(table, tmp_path / "table.zarr")
    found = open_table(tmp_path / "table.zarr").iloc[:, -4:]
    assert found.iloc[0].tolist() == [1, 1, "north", "2020-01-02"]
    assert found.iloc[1].isna().all()


@pytest.mark.filterwarnings("error")
def test_xarray_opens_a_table_without_options_or_warnings(tmp_path, table):
    write_table(table, tmp_path / "table.zarr")
    found = xarray.open_zarr(tmp_path / "table.zarr")
    assert (dict(found.sizes), len(found.data_vars)) == ({"scan": 3}, len(table.columns) - 1)
    assert found.sel(scan="c.stl")["sex"].item() == "male"
    np.testing.assert_array_equal(found["height_m"], table["height_m"])


def test_names_that_look_like_formulas_stay_text_in_csv_and_unchanged_elsewhere(tmp_path):
    names = ["=1+1.obj", "+1.obj", "-1.obj", "@a.obj", " =1.obj", "a;=1.obj", "a-1.obj"]
    table = pd.DataFrame({"scan": names, "=x": -1.5})
    for suffix in READERS:
        write_table(table, tmp_path / f"table{suffix}")
    text = (tmp_path / "table.csv").read_text()
    header, *rows = csv.reader(text.splitlines())
    assert header == ["scan", "'=x"]
    assert rows == [["'" * (n < 5) + name, "-1.5"] for n, name in enumerate(names)]
    assert '"a;=1.obj"' in text
    for suffix in (".parquet", ".zarr"):
        assert READERS[suffix](tmp_path / f"table{suffix}")["scan"].tolist() == names


def test_a_written_csv_joins_back_onto_its_scans(tmp_path):
    scans = ["=1+1.obj", "-a.obj", "'-b.obj", "-b.ply"]
    write_table(pd.DataFrame({"scan": scans[:3], "age_y": [21, 22, 23]}), tmp_path / "table.csv")
    assert join_labels(tmp_path / "table.csv", scans)["age_y"].fillna(0).tolist() == [21, 22, 23, 0]


@pytest.mark.parametrize("suffix", READERS)
def test_a_table_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path, table, suffix):
    path = tmp_path / f"table{suffix}"
    write_table(table, path)
    with pytest.raises(UsageError, match="--overwrite"):
        write_table(table[:1], path)
    with pytest.raises(ValueError):
        write_table(pd.DataFrame({"scan": ["\udc80"]}, dtype=object), path, overwrite=True)
    assert READERS[suffix](path).shape == table.shape
    write_table(table.iloc[:1, :2], path, overwrite=True)
    assert READERS[suffix](path).shape == (1, 2)
    assert list(tmp_path.iterdir()) == [path]
    assert not (path / "height_m").exists()


def test_other_peoples_folders_are_never_replaced(tmp_path, table):
    for name in ("mine.zarr", "mine.csv", "table.zarr"):
        (tmp_path / name).mkdir()
    write_table(table, tmp_path / "table.zarr")  # an empty folder will do
    for folder in list(tmp_path.iterdir()):
        (folder / "notes.txt").write_text("keep")
        with pytest.raises(UsageError, match="left alone"):
            write_table(table, folder, overwrite=True)
        assert (folder / "notes.txt").read_text() == "keep"
    with pytest.raises(UsageError, match=r"must end in \.csv"):
        write_table(table, tmp_path / "table.xlsx")


def restamp(folder, **changes):
    root = json.loads((folder / "zarr.json").read_text())
    root["attributes"] |= changes
    (folder / "zarr.json").write_text(json.dumps(root))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda path: (path / "zarr.json").write_text("{"), "not a fastbody table"),
        (lambda path: (path / "height_m/c.0").unlink(), "lost its data"),
        (lambda path: shutil.rmtree(path / "sex"), "lost its data"),
        (lambda path: (path / "height_m/c.0").write_bytes(b""), "damaged"),
        (lambda path: (path / "height_m/c.0").write_bytes(bytes(8)), "damaged"),
        (lambda path: (path / "scan/c.0").write_bytes(b"\3\0\0\0\5\0\0\0a."), "damaged"),
        (lambda path: restamp(path, columns=None), "damaged"),
        (lambda path: restamp(path, format_version=2), "upgrade fastbody"),
    ],
)
def test_a_damaged_table_is_explained(tmp_path, table, damage, message):
    write_table(table, tmp_path / "table.zarr")
    damage(tmp_path / "table.zarr")
    with pytest.raises(FastbodyError, match=message):
        open_table(tmp_path / "table.zarr")
