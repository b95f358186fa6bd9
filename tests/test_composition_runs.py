"""Training, experiments and predictions, from files to files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from typer.testing import CliRunner

import fastbody
from bench.composition_rescans import write_rescans
from fastbody.learn import loop
from fastbody.learn.composition import experiment
from fastbody.learn.composition.names import DEMOGRAPHICS, TARGETS, TOTALS
from fastbody_cli.app import app
from test_composition_people import people, saved

MARKUP = "=<b>$x$.obj"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Forty people who were scanned twice, and a scan that failed."""
    table = people(81)
    table["subject"] = [f"{'Pp'[row % 2]}{row // 2}" for row in range(81)]
    table.loc[80, ["scan", "status"]] = MARKUP, "it has no head"
    return saved(table, tmp_path_factory.mktemp("clinic") / "features.parquet")


@pytest.fixture(scope="module")
def run(table, device, tmp_path_factory):
    return fastbody.train_composition(table, tmp_path_factory.mktemp("run"), device=device)


def test_a_run_holds_out_whole_people_and_scores_its_own_predictions(run):
    held = pd.read_csv(run.path / "predictions.csv")
    assert held.groupby("subject").fold.agg(["nunique", "size"]).eq([1, 2]).all(axis=None)
    assert held.fold.value_counts().tolist() == [16] * 5
    for name in TARGETS:
        error = root_mean_squared_error(held[f"{name}_true"], held[f"{name}_predicted"])
        assert run.metrics["targets"][name]["rmse"] == pytest.approx(error, abs=1e-5)
    scanned, plain = (run.metrics[k]["fat_total_kg"] for k in ("targets", "demographics_only"))
    assert scanned["rmse"] < 0.8 * plain["rmse"]
    assert run.metrics["skipped"] == {MARKUP: "it has no head"}
    page = run.report.read_text()
    assert "labels are measured" in page and "not a medical device" in page
    assert "=&lt;b&gt;$x$.obj" in page and "<b>" not in page


def test_predictions_validate_on_new_people_only(run, table, device, tmp_path):
    new = people(60, seed=1)
    again = pd.read_parquet(table).round(6)  # as another batch or device would describe them
    mixed = saved(pd.concat([new, again]), tmp_path / "new.parquet")
    found = fastbody.predict(run, mixed, device=device)
    assert list(found.scan[:60]) == list(new.scan)
    assert found.status.iloc[-1] == "it has no head" and found.iloc[-1, 2:].isna().all()
    assert found.notes[60:140].str.contains("trained on this scan").all()
    found, checked = found[:60], found.attrs["validation"]["lean_total_kg"]
    error = root_mean_squared_error(new.lean_total_kg, found.lean_total_kg)
    inside = new.lean_total_kg.between(found.lean_total_kg_low, found.lean_total_kg_high)
    assert (checked["n"], checked["coverage"]) == (60, inside.mean())
    assert checked["rmse"] == pytest.approx(error, abs=1e-3) and error < 2
    np.testing.assert_allclose(
        found.fat_total_kg_error, found.fat_total_kg - new.fat_total_kg, 0, 1e-3
    )


def test_scans_far_outside_the_training_data_are_flagged(run, tmp_path):
    new = people(30, seed=2).drop(columns=list(TARGETS))
    new.loc[0, "age_y"] = 95
    new.loc[1, "weight_kg"] *= 0.8
    new.loc[2, new.columns.str.startswith("left_leg_circumference")] *= 2
    new.loc[3, "trunk_volume_m3"] *= 3
    new.loc[4, list(DEMOGRAPHICS)] = np.nan
    found = fastbody.predict(run, saved(new, tmp_path / "new.parquet"))
    assert found.flagged[:4].all() and found.flagged[4:].sum() <= 1
    causes = "age in years, 95", "does not suit", "shape is unlike", "trunk's volume", "no sex, age"
    assert all(cause in note for cause, note in zip(causes, found.notes, strict=False))


@pytest.mark.parametrize("arch", ["default", "paper"])
def test_an_interrupted_training_resumes_to_the_same_model(arch, table, tmp_path, monkeypatch):
    options = {"arch": arch, "epochs": 3, "folds": 1, "device": "cpu"}
    whole = fastbody.train_composition(table, tmp_path / "whole", **options)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def interrupt(done, total):
        if done > 55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastbody.train_composition(table, tmp_path / "cut", progress=interrupt, **options)
    assert len(list((tmp_path / "cut/checkpoints").iterdir())) == 2
    resumed = fastbody.train_composition(table, tmp_path / "cut", **options)
    for name in ("weights.safetensors", "predictions.csv"):
        assert (resumed.path / name).read_bytes() == (whole.path / name).read_bytes()


def test_the_papers_network_warns_when_it_learned_only_synthetic_bodies(table, tmp_path):
    made = people(20, seed=5)
    made.attrs["body_model"] = "anny"
    made = saved(made, tmp_path / "made.parquet")
    run = fastbody.train_composition(made, tmp_path / "run", arch="paper", epochs=1, folds=1)
    assert "has no interval" in run.report.read_text()
    notes = [" ".join(fastbody.predict(run, data).attrs["notes"]) for data in (table, made)]
    assert ["Use --arch default" in own for own in notes] == [True, False]


def test_an_unsuitable_start_is_refused(run, table, tmp_path):
    other = people(20, seed=3)
    other.attrs["curvature_radius_m"] = 0.05
    other = saved(other, tmp_path / "other.parquet")
    for data, arch, cause in (
        (table, "default", "trained on 80 of these very scans"),
        (other, "paper", "--arch default, not paper"),
        (other, "default", "curvature_radius_m of 0.03"),
        (other, "best", "choose default or paper"),
    ):
        with pytest.raises(fastbody.UsageError, match=cause):
            fastbody.train_composition(data, tmp_path / "run", arch=arch, init=run)
    with pytest.raises(fastbody.UsageError, match="curvature_radius_m"):
        fastbody.predict(run, other)


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("model", {"model_version": 2}, "model version 2"),
        ("model", {"targets": ["mood"]}, "damaged"),
        ("settings", {"arch": "paper"}, "damaged"),
    ],
)
def test_an_edited_run_is_refused(section, change, cause, run, table, tmp_path):
    file = shutil.copytree(run.path, tmp_path / "run") / "settings.json"
    content = json.loads(file.read_text())
    content[section] |= change
    file.write_text(json.dumps(content))
    with pytest.raises(fastbody.FastbodyError, match=cause):
        fastbody.predict(file.parent, table)


def test_an_experiment_fills_every_table_and_resumes(run, device, tmp_path, monkeypatch):
    few = people(25, seed=4).drop(columns=list(TARGETS[1:]))
    data, out = saved(few, tmp_path / "few.parquet"), tmp_path / "out"
    options = {"epochs": 1, "folds": 1, "init": run, "device": device}

    def interrupt(done, total):
        if done > 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastbody.experiment_composition(data, out, progress=interrupt, **options)
    monkeypatch.delattr(experiment, "cross_validate_baseline")  # these are done
    metrics = fastbody.experiment_composition(data, out, **options).metrics
    rows = {name: metrics[name] for name in ("models", "inputs", "descriptors")}
    assert [len(own) for own in rows.values()] == [1 + 6 + 3, 6, 5 + 10 + 3]
    errors = {k: v["lean_total_kg"]["rmse"] for own in rows.values() for k, v in own.items()}
    assert errors["Everything"] == errors["fastbody's network"] != errors["Trunk"]
    assert errors["fastbody's network, fine-tuned"] < errors["Demographics only"]
    page = (out / "report.html").read_text()
    assert page.count("<img") == 4 and "labels are measured" in page


def test_from_synthetic_bodies_to_the_masses_of_scans(device, tmp_path):
    def command(*words):
        return CliRunner().invoke(
            app, [*map(str, words), "--device", device], catch_exceptions=False
        )

    bodies, run, scans, labels = (tmp_path / name for name in ("b.zarr", "run", "scans", "l.csv"))
    fastbody.synthesize(bodies, 48, features=True, seed=5, device=device)
    assert "simulated" in command("train", "composition", bodies, "--out", run).stdout
    assert "labels are simulated" in (run / "report.html").read_text()

    write_rescans(fastbody.sample_bodies(2, seed=5, device="cpu"), scans, 0, any_stance=False)
    (scans / "torn.obj").write_text("v 0 0 0")
    known = fastbody.open_dataset(bodies).subjects()[:2][[*DEMOGRAPHICS, *TOTALS]]
    known.assign(scan=["00000", "00001"]).to_csv(labels, index=False)
    result = command("predict", run, scans, "--labels", labels, "--out", tmp_path / "out.csv")
    assert result.exit_code == 1 and "Fat, total: RMSE" in result.output
    found = pd.read_csv(tmp_path / "out.csv")
    assert (found.status == "ok").tolist() == [True, True, False] and not found.flagged[:2].any()
    exact = fastbody.predict(run, bodies, device=device)
    assert np.abs(found[list(TOTALS)][:2] - exact[list(TOTALS)][:2]).max(axis=None) < 0.5


def test_swapped_sexes_are_refused_and_a_wrong_height_is_flagged(tmp_path):
    table = people(60)
    table["left_arm_area_m2"] *= np.where(table.sex == "male", 1.5, 1).astype(np.float32)
    trained = fastbody.train_composition(
        saved(table, tmp_path / "t.zarr"), tmp_path / "run", epochs=1
    )
    table.loc[0, "height_cm"] += 20
    notes = fastbody.predict(trained, saved(table, tmp_path / "tall.zarr")).notes
    assert notes.str.contains("cm does not suit").tolist() == [True] + [False] * 59
    table["sex"] = np.where(table.sex == "male", "female", "male")
    with pytest.raises(fastbody.FastbodyError, match="codes swapped"):
        fastbody.predict(trained, saved(table, tmp_path / "swapped.zarr"))
