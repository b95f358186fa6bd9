"""`synth --from`, and what a dataset holds once a subject."""

import numpy as np
import pandas as pd
import pytest
import xarray

import fastbody
from fastbody.datasets import recipe
from fastbody.datasets.people import read_people
from fastbody.datasets.writer import Writer
from fastbody.scans.names import FEATURES
from fastbody.scans.synthetic import describe_bodies
from helpers import files, run
from standins import stand_in

TABLE = """subject,sex,height_cm,weight_kg,waist_cm,age_y,fat_total_kg,Note / 1
007,female,165.1,60.5,76.2,30,20.5,Zoë
008,male,177.8,,101.6,55,31,
009,male,,,,41,,tall
"""


def made_from(folder, text, name="people.csv", **options):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    fastbody.synthesize(folder / "out", table=folder / name, device="cpu", **options)
    return fastbody.open_dataset(folder / "out")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return made_from(tmp_path_factory.mktemp("plain"), TABLE, meshes=True)


def test_each_row_becomes_a_subject_with_its_labels_and_misfits(plain):
    people = plain.subjects()
    assert people.select_dtypes("string").to_dict("list") == {
        "sex": ["female", "male", "male"],
        "label_subject": ["007", "008", "009"],
        "note_1": ["Zoë", None, "tall"],
    }
    assert people.row.tolist() == [2, 3, 4] and people.matched.all()
    assert people.fat_total_kg[:2].tolist() == [20.5, 31]
    assert people.attrs["composition"] == "from the table"
    heights = 100 * np.ptp(plain["vertices"][::2, :, 1], axis=1)
    assert heights == pytest.approx([165.1, 177.8, 174], abs=0.3)
    assert people.misfit_height_cm[:2].tolist() == pytest.approx(
        heights[:2] - [165.1, 177.8], abs=1e-4
    )
    assert people.misfit_weight_kg.isna().tolist() == [False, True, True]
    assert xarray.open_zarr(plain.path).note_1.values.tolist() == ["Zoë", "", "tall"]


def test_notation_units_labels_and_the_seed_change_no_vertex(plain, tmp_path):
    text = (
        "Our study;;;\n\nAge;Gender;Waist (in);Fat total [g];Weight kg;Stature_m\n"
        "70;Woman;30;9000;60,5;1,651\n;;;;;\n18;M;40;;n/a;1,778\n18;MAN\n"
    )
    other = made_from(tmp_path, text, meshes=True, seed=9)
    assert np.array_equal(other["vertices"][:], plain["vertices"][:])


def test_a_workbook_gives_the_same_bytes(plain, tmp_path):
    table = pd.read_csv(plain.path.parent / "people.csv", dtype={"subject": str})
    table.to_excel(tmp_path / "people.xlsx", index=False)
    fastbody.synthesize(tmp_path / "out", table=tmp_path / "people.xlsx", meshes=True, device="cpu")
    assert files(tmp_path / "out") == files(plain.path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sex,height_m\nF,1.7\nM,17", "row 3, column 'height_m': 17 m is outside"),
        ("sex,height_cm,waist_cubits\nF,170,2", "row 1, column 'waist_cubits': 'cubits' is not"),
        ("sex,height_cm\nF,170\n,180", "row 3, column 'sex': a body needs a sex"),
        ("sex,size_cm,chest_pain\nF,170,1", "no column holds a measurement"),
        ("Gender,stature,weightkg\nFemale,1700,65.7", "row 2, column 'weightkg': 65.7 tenths"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_written(tmp_path, text, message):
    with pytest.raises(fastbody.FastbodyError, match=message):
        made_from(tmp_path, text)
    assert not (tmp_path / "out").exists()


def test_options_that_contradict_a_table_are_refused(tmp_path):
    women = fastbody.BodyModel.from_arrays("w", stand_in("smpl", "female"), None, "cpu")
    for options, message in (
        ({"n": 4}, "not both"),
        ({"population": "uniform"}, "nhanes or ansur2"),
        ({"body_model": women}, "row 3: this body model is female only"),
    ):
        with pytest.raises(fastbody.FastbodyError, match=message):
            made_from(tmp_path, TABLE, **options)


def test_a_row_that_no_body_matches_is_reported_and_the_rest_are_made(tmp_path):
    (tmp_path / "t.csv").write_text("sex,weight_lb,waist_in,wasit_cm\nF,130,29,1\nF,100,80,2\n")
    result = run("synth", "--from", "t.csv", cwd=tmp_path)
    assert result.returncode == 1 and "Wrote 4 meshes" in result.stdout
    assert "t.csv, row 3: no body matches it; 'waist_in' is 203.2 cm" in result.stderr
    assert "Keeping as labels: wasit_cm." in result.stderr
    assert fastbody.open_dataset(tmp_path / "bodies.zarr").summary()["unmatched_rows"] == [3]


def test_the_surveys_own_files_are_read_unchanged(outside_data):
    women = read_people(outside_data / "surveys" / "ansur2_female.csv")
    assert (len(women), women.survey, women.sex.any()) == (1986, "ansur2", False)
    first = {name: women.measures[name][0] for name in ("height", "weight", "waist_navel")}
    assert first == {"height": 156, "weight": 65.7, "waist_navel": 85}
    assert "waist" not in women.measures and women.labels["age_y"][0] == 26
    adults = read_people(outside_data / "surveys" / "nhanes_dxa.csv")
    assert (len(adults), adults.survey, len(adults.measures)) == (11003, "nhanes", 7)
    assert adults.measures["waist"][0] == 81 and "height_flagged" in adults.labels


def test_drawn_subjects_have_their_survey_columns_marked(dataset, tmp_path):
    data = xarray.open_zarr(dataset)
    assert data.sizes["person"] == 66 and data.attrs["composition"] == "simulated"
    assert "simulated" in data.bmc_left_leg_kg.attrs["description"]
    heights = 100 * data.dimensions.sel(dimension="height").values
    assert data.height_cm.values[data.subject] == pytest.approx(heights, abs=0.1)
    regions = [name for name in data if name.startswith("fat_") and name != "fat_total_kg"]
    assert sum(data[name].values for name in regions) == pytest.approx(data.fat_total_kg.values)
    fastbody.synthesize(tmp_path / "army", 2, population="ansur2")
    columns = sorted(fastbody.open_dataset(tmp_path / "army").columns)
    assert columns == ["age_y", "ethnicity", "height_cm", "weight_kg"]


def test_features_survive_an_interruption_and_span_several_files(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "SHARD_MESHES", 4)
    monkeypatch.setattr(recipe, "SHARD_PEOPLE", 2)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "publish", interrupt)
        fastbody.synthesize(tmp_path, 5, features=True, device="cpu")
    assert fastbody.synthesize(tmp_path, 5, features=True, device="cpu").resumed_images == 30
    dataset, bodies = fastbody.open_dataset(tmp_path), fastbody.sample_bodies(3, device="cpu")
    people = dataset.subjects()
    assert np.array_equal(people[list(FEATURES)], describe_bodies(bodies))
    assert people.ethnicity.notna().all()
    assert {entry.name for entry in tmp_path.iterdir()} == {*dataset, "zarr.json"}
