"""Training, experiments and predictions from images."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image

import fastbody
from fastbody.learn import loop
from fastbody.learn.dimensions import experiment
from fastbody.learn.dimensions.fitting import TARGETS
from fastbody.learn.dimensions.networks import PaperNetwork
from fastbody.learn.dimensions.spreads import Spreads
from helpers import run

SCENE = fastbody.Scene(100, distances="5, 4.2:7.2")


@pytest.fixture(scope="module")
def bodies(tmp_path_factory):
    path = tmp_path_factory.mktemp("learning") / "bodies.zarr"
    fastbody.synthesize(path, 600, scene=SCENE, device="cpu")
    return path


@pytest.fixture(scope="module")
def trained(bodies, device):
    return fastbody.train_dimensions(bodies, bodies.parent / device, epochs=8, device=device)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("learning") / "tiny.zarr"
    fastbody.synthesize(path, 80, scene=fastbody.Scene(24), device="cpu")
    return path


def learned(run):
    return [n for name, own in run.weights().items() if "subjects." in name for n in own.tolist()]


def test_the_papers_network_has_its_size():
    assert sum(parameter.numel() for parameter in PaperNetwork(1, 200).parameters()) == 2_973_100


def test_it_learns_and_its_metrics_are_those_of_its_predictions(trained, bodies):
    rows, metrics = pd.read_csv(trained.path / "predictions.csv"), trained.metrics
    true, predicted, low, high = (
        rows[[f"{target}_{kind}" for target in TARGETS]].to_numpy()
        for kind in ("true", "predicted", "low", "high")
    )
    known, unknown, mean = metrics["mean_mae_mm"].values()
    assert true == pytest.approx(fastbody.open_dataset(bodies).read("dimensions")[rows.mesh])
    assert known == pytest.approx(1000 * np.abs(predicted - true).mean(), rel=1e-4)
    assert known < mean / 3 and known < unknown < mean
    assert 0.82 < ((low <= true) & (true <= high)).mean() < 0.98
    assert list(metrics["subjects"].values()) == [216, 24, 60] and len(rows) == 240
    assert len(learned(trained)) == 216 and not np.isin(rows.subject, learned(trained)).any()
    page = trained.report.read_text()
    assert page.count('src="data:') == page.count("src=") == 3 and "http" + "s:" not in page


def test_shuffled_labels_give_no_better_than_the_mean(bodies, tmp_path, device):
    labels = zarr.open_array(shutil.copytree(bodies, tmp_path / "copy") / "dimensions")
    labels[:] = np.random.default_rng(0).permutation(labels[::2]).repeat(2, 0)
    result = fastbody.train_dimensions(tmp_path / "copy", tmp_path / "run", epochs=4, device=device)
    known, _, mean = result.metrics["mean_mae_mm"].values()
    assert known > 0.97 * mean


def test_predictions_for_a_dataset_repeat_the_held_out_ones(trained, bodies, device):
    table = fastbody.predict(trained, bodies, device=device)
    assert (table.status == "ok").all() and table.view.tolist() == [0, 1] * 600
    rows = pd.read_csv(trained.path / "predictions.csv").merge(table, on=["mesh", "view"])
    assert rows.height_m.tolist() == pytest.approx(rows.height_m_predicted.tolist(), abs=1e-3)
    assert rows.inseam_m_low_x.tolist() == pytest.approx(rows.inseam_m_low_y.tolist(), abs=1e-3)


def test_files_give_the_same_numbers_however_they_are_saved(trained, bodies, tmp_path, device):
    pixels = fastbody.open_dataset(bodies).read("image", (0, 0))
    image = Image.fromarray(pixels)
    image.save(tmp_path / "a.png")
    image.convert("RGB").save(tmp_path / "b.BMP")
    image.resize((300, 300), Image.Resampling.NEAREST).save(tmp_path / "c.png")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "d.tif")
    cut_out = np.dstack([pixels, np.full_like(pixels, 255)]) * (pixels != 207)[..., None]
    Image.fromarray(cut_out).save(tmp_path / "e.png")
    known, unknown = (
        fastbody.predict(trained, tmp_path, distance=d, device=device) for d in (5, None)
    )
    wanted = fastbody.predict(trained, bodies, device=device).height_m[0]
    assert known.height_m.tolist() == pytest.approx([wanted] * 5, abs=1e-3)
    assert (
        unknown.height_m_high - unknown.height_m > 2 * (known.height_m_high - known.height_m)
    ).all()


def test_images_unlike_the_training_data_are_refused(trained, tmp_path):
    body = fastbody.render_bodies(fastbody.sample_bodies(1, seed=9), 5, camera=SCENE.camera(0))
    body = body[0, 0].cpu().numpy()
    random, rows = np.random.default_rng(0), np.arange(100)[:, None]
    images = {
        "a-body": body,
        "blank": np.full_like(body, 207),
        "box": np.where((abs(rows - 53) < 30) & (abs(rows.T - 50) < 28), 128, 207),
        "legless": np.where(rows > 64, 207, body),
        "headless": np.where(rows < 32, 207, body),
        "photograph": np.where(body == 207, random.integers(0, 256, body.shape), body),
        "upside-down": body[::-1],
        "zoomed": body[25:75, 25:75].repeat(2, 0).repeat(2, 1),
        "oblong": body[:90],
    }
    for name, pixels in images.items():
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{name}.png")
    (tmp_path / "text.png").write_text("no image")
    (tmp_path / "torn.png").write_bytes((tmp_path / "a-body.png").read_bytes()[:200])
    result = run("predict", trained.path, tmp_path, "--distance", 5)
    table = pd.read_csv(io.StringIO(result.stdout))
    assert result.returncode == 1 and "Traceback" not in result.stderr and len(table) == 11
    assert table.input[table.status == "ok"].tolist() == ["a-body.png"]
    assert table.height_m.notna().sum() == 1 and "blank.png: refused: it is blank" in result.stderr


def test_a_distance_that_makes_a_giant_is_refused(trained, bodies, tmp_path):
    Image.fromarray(fastbody.open_dataset(bodies).read("image", (2, 0))).save(tmp_path / "a.png")
    assert "its size does not suit" in fastbody.predict(trained, tmp_path, distance=7).status[0]


def test_one_persons_rows_of_a_table_stay_in_one_fold(tmp_path):
    rows = [f"P{n % 21},{'FM'[n % 21 % 2]},{160 + n % 21},{60 + n}" for n in range(42)]
    (tmp_path / "t.csv").write_text("\n".join(["subject,sex,height_cm,weight_kg", *rows]))
    fastbody.synthesize(tmp_path / "data", table=tmp_path / "t.csv", scene=fastbody.Scene(16))
    result = fastbody.train_dimensions(tmp_path / "data", tmp_path / "run", epochs=1, distance=5)
    table = pd.read_csv(result.path / "predictions.csv")
    assert (table.subject == table.mesh // 2 % 21).all() and set(table.subject.value_counts()) == {
        4
    }


def test_a_distance_beyond_the_training_is_refused(trained, tmp_path):
    with pytest.raises(fastbody.UsageError, match="not at 500 m"):
        fastbody.predict(trained, tmp_path, distance=500)


def test_damaged_runs_and_unfinished_datasets_are_named(trained, tiny, tmp_path):
    weights = shutil.copytree(trained.path, tmp_path / "run") / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(fastbody.FastbodyError, match=r"weights\.safetensors is truncated"):
        fastbody.predict(tmp_path / "run", tiny)
    with pytest.raises(ZeroDivisionError):
        fastbody.synthesize(tmp_path / "half", 2, progress=lambda _: 1 / 0)
    with pytest.raises(fastbody.FastbodyError, match="half is unfinished"):
        fastbody.train_dimensions(tmp_path / "half", tmp_path / "new")


@pytest.mark.parametrize("arch", ["default", "paper"])
def test_an_interrupted_run_resumes_to_the_same_result(tiny, tmp_path, monkeypatch, arch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    options = {"arch": arch, "epochs": 2, "distance": "sparse", "device": "cpu"}
    with pytest.raises(ZeroDivisionError):
        fastbody.train_dimensions(
            tiny, tmp_path / "a", progress=lambda n, _: 1 / (n < 70), **options
        )
    resumed, whole = (fastbody.train_dimensions(tiny, tmp_path / n, **options) for n in "ab")
    assert resumed.metrics["scores"] == whole.metrics["scores"]


def test_folds_test_everyone_once_and_a_second_run_only_new_subjects(tiny, tmp_path, device):
    options = {"epochs": 1, "distance": 5, "device": device}
    first = fastbody.train_dimensions(tiny, tmp_path / "a", folds=2, **options)
    rows = pd.read_csv(first.path / "predictions.csv")
    assert (
        rows.mesh.tolist() == list(range(80)) and rows.groupby("subject").fold.nunique().max() == 1
    )
    fastbody.synthesize(tmp_path / "other", 40, seed=1, scene=fastbody.Scene(24), device=device)
    between = fastbody.train_dimensions(tmp_path / "other", tmp_path / "c", init=first, **options)
    second = fastbody.train_dimensions(tiny, tmp_path / "b", init=between, seed=1, **options)
    tested = pd.read_csv(second.path / "predictions.csv").subject
    assert not np.isin(tested, learned(first)).any()


def test_it_learns_from_a_stream_of_two_angles_at_once(tmp_path, device):
    scene = fastbody.Scene(32, distances=5, azimuths="front, side")
    fastbody.synthesize(tmp_path / "data", 40, scene=scene, device=device)
    options = {"epochs": 1, "stream": True, "together": True, "device": device}
    result = fastbody.train_dimensions(tmp_path / "data", tmp_path / "run", **options)
    assert len(fastbody.predict(result, tmp_path / "data", device=device)) == 40
    assert not learned(result)
    pixels = fastbody.open_dataset(tmp_path / "data").read("image", slice(0, 3))
    for view, folder in enumerate(folders := [tmp_path / "front", tmp_path / "side"]):
        folder.mkdir()
        for mesh in range(3):
            Image.fromarray(pixels[mesh, view]).save(folder / f"{mesh}.png")
    files, stored = (
        fastbody.predict(result, own, device=device) for own in (folders, tmp_path / "data")
    )
    assert files.height_m.tolist() == pytest.approx(stored.height_m[:3].tolist(), abs=1e-3)


def test_an_experiment_runs_each_condition_once(tiny, tmp_path, monkeypatch, device):
    options, fits, real = (
        {"arch": "paper", "epochs": 1, "device": device},
        [],
        experiment.fit_network,
    )
    monkeypatch.setattr(experiment, "fit_network", lambda *a, **k: fits.append(1) or real(*a, **k))
    first = fastbody.experiment_dimensions(
        tiny, tmp_path / "a", only=["5m", "men"], **options
    ).metrics
    result = fastbody.experiment_dimensions(tiny, tmp_path / "a", **options)
    conditions = result.metrics["conditions"]
    assert len(fits) == 10 and conditions["men"] == first["conditions"]["men"]
    assert [own["images"] for own in conditions.values()] == [80] * 3 + [240] * 2 + [40] * 5
    assert not any(own["leaked_share"] for own in conditions.values())
    assert "Leaky" not in result.report.read_text()

    leaky = fastbody.experiment_dimensions(
        tiny, tmp_path / "b", split="image", only="dense", **options
    )
    assert leaky.metrics["conditions"]["dense"]["leaked_share"] > 0.9
    assert "Leaky" in leaky.report.read_text() and "Leaky" in leaky.metrics["summary"]


def test_too_few_subjects_are_refused_before_anything_is_written(tmp_path):
    fastbody.synthesize(tmp_path / "data", 12, scene=fastbody.Scene(16))
    with pytest.raises(fastbody.UsageError, match=r"has 6 subjects .* at least 20"):
        fastbody.train_dimensions(tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_intervals_widen_where_errors_grow_with_the_build():
    random = np.random.default_rng(0)
    predicted = np.ones((8000, 8))
    predicted[:, 7] = build = random.uniform(0.4, 0.9, 8000)
    true = predicted * (
        1 + random.normal(size=(8000, 8)) * (0.01 + (build[:, None] - 0.65).clip(0) / 5)
    )
    ends = Spreads.calibrated(true[::2], predicted[::2], np.arange(4000)).bounds(predicted)
    inside = (ends["low"] <= true) & (true <= ends["high"])
    for group in (build < 0.5, build > 0.8):
        assert inside[1::2][group[1::2]].mean() == pytest.approx(0.9, abs=0.02)
