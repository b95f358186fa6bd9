"""What both networks share: folds, metrics, intervals, the loop and the run folder."""

import numpy as np
import pytest
import torch
from sklearn import metrics

import fastbody
from fastbody.learn import intervals, loop
from fastbody.learn.folds import set_aside, subject_folds
from fastbody.learn.metrics import score
from fastbody.learn.muon import Muon, orthogonal
from fastbody.learn.report import Report
from fastbody.learn.runs import writing_run
from fastbody.learn.tensors import load_tensors, save_tensors


def test_folds_keep_subjects_whole_and_ignore_the_order_of_rows():
    subjects = np.random.default_rng(0).integers(0, 53, 400)
    folds = subject_folds(subjects, 5, 1)
    assert len(set(zip(subjects, folds, strict=True))) == 53
    assert np.ptp([len(set(subjects[folds == fold])) for fold in range(5)]) == 1
    assert np.array_equal(subject_folds(subjects[::-1], 5, 1), folds[::-1])
    assert len(set(subjects[set_aside(subjects, 0.2, 1)])) == 11


def test_scores_agree_with_scikit_learn():
    true, predicted = np.random.default_rng(0).uniform(1, 2, (2, 50, 1))
    own = score(np.r_[true, [[np.nan]]], np.r_[predicted, [[1]]], ["a"])["a"]
    assert [own[name] for name in ("n", "mae", "rmse", "rpe", "r2")] == pytest.approx(
        [
            50,
            metrics.mean_absolute_error(true, predicted),
            metrics.root_mean_squared_error(true, predicted),
            100 * metrics.mean_absolute_percentage_error(true, predicted),
            metrics.r2_score(true, predicted),
        ]
    )


def test_intervals_cover_nine_in_ten_even_from_few_subjects():
    errors = np.random.default_rng(0).standard_t(3, (20, 4000))
    widths = intervals.calibrate(errors[:19], np.arange(19))
    assert (np.abs(errors[19]) <= widths).mean() == pytest.approx(0.9, abs=0.015)
    repeated = intervals.calibrate(errors[:19, :5].repeat(3, 0), np.arange(19).repeat(3))
    assert np.array_equal(repeated, widths[:5])
    assert np.isnan(intervals.calibrate(errors[:8, :1], np.arange(8)))


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_a_step_of_muon_keeps_the_directions_and_evens_the_sizes(shape):
    matrix = torch.randn(shape, generator=torch.manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonal(matrix) @ right.T
    assert (core - core.diag().diag()).abs().max() < 1e-3
    assert 0.6 < core.diag().min() < core.diag().max() < 1.25


def test_an_interrupted_training_ends_with_the_same_weights(tmp_path, device, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def train(checkpoint, progress=None):
        with loop.seeded(0, torch.device(device)):
            model = torch.nn.Linear(4, 4).to(device)
            options = {"rates": (0.1, 0.1), "decay": 0.1, "dtype": torch.float32}
            history = loop.fit(
                model,
                Muon([model.weight], [model.bias], **options),
                lambda epoch: range(epoch, epoch + 3),
                lambda batch: (model(torch.randn(5, 4, device=device)) - batch).square().mean(),
                epochs=3,
                steps=3,
                schedule=loop.warm_up_and_decay,
                checkpoint=checkpoint,
                progress=progress,
            )
        return [*model.weight.flatten().tolist(), *model.bias.tolist(), *history.losses]

    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "state", interrupt)
    steps = []
    assert train(tmp_path / "state", lambda done, _: steps.append(done)) == train(None)
    assert steps[0] == 5


@pytest.mark.parametrize("spoil", [lambda b: b[:-9], lambda b: b[:-1] + b"\x01", lambda b: b""])
def test_damaged_tensors_are_named(tmp_path, spoil):
    save_tensors(tmp_path / "a", {"x": torch.zeros(10)})
    (tmp_path / "a").write_bytes(spoil((tmp_path / "a").read_bytes()))
    with pytest.raises(fastbody.FastbodyError, match="a is truncated or damaged"):
        load_tensors(tmp_path / "a")


def test_a_run_is_replaced_only_on_request_and_only_by_a_finished_one(tmp_path):
    def write(out, number, overwrite=False, finish=True):
        with writing_run(out, "task", {"n": number}, overwrite=overwrite) as writer:
            if finish:
                writer.finish(metrics={}, report="")

    write(tmp_path / "run", 1, finish=False)
    with pytest.raises(fastbody.FastbodyError, match="unfinished"):
        fastbody.open_run(tmp_path / "run")
    write(tmp_path / "run", 1)
    with pytest.raises(fastbody.UsageError, match="n 1, not 2"):
        write(tmp_path / "run", 2)
    write(tmp_path / "run", 2, overwrite=True, finish=False)
    assert fastbody.open_run(tmp_path / "run").settings == {"n": 1}
    with pytest.raises(fastbody.UsageError, match="left alone"):
        write(tmp_path, 1, overwrite=True)


def test_text_in_a_report_stays_text():
    page, text = Report("<b>"), "<script>x</script>"
    page.text(text), page.heading(text), page.facts({text: text}), page.table([text], [[text]])
    assert "<script>" not in page.html() and "<b>" not in page.html()
