"""Made-up feature tables whose masses follow a known law, and how such tables are read."""

import numpy as np
import pandas as pd
import pytest

import fastbody
from fastbody.learn.composition import names, reading
from fastbody.learn.composition.cohort import load_cohort


def people(count, seed=0, noise=1.0):
    """Fat's share of the weight follows the sex, the age and the trunk's girth."""
    rng = np.random.default_rng(seed)
    male, age = rng.integers(2, size=count), rng.uniform(20, 60, count).round()
    tall, wide, belly = rng.normal(size=(3, count, 1))
    trunk, volumes = names.scanned("circumference", parts=("trunk",)), names.scanned("volume")
    logs = 0.04 * tall + 0.08 * wide + 0.06 * belly * trunk
    logs = logs + rng.normal(0, 0.01, logs.shape) + 0.1 * wide * volumes
    values = np.exp(logs) * np.where(volumes, 0.0125, 0.5)
    values[:, 0] = 1.7 * np.exp(0.04 * tall[:, 0])
    weight = 1000 * values[:, volumes].sum(1)
    errors = noise * rng.normal(size=(2, count))
    fat = 0.35 - 0.08 * male + 0.003 * (age - 40) + 0.03 * belly[:, 0] + 0.015 * errors[0]
    totals = {"lean": 0.97 - fat, "fat": fat, "bmc": 0.03 + 0.002 * errors[1]}
    shares = dict(zip(names.REGIONS, (1, 0.45, 0.06, 0.06, 0.17, 0.17), strict=True))
    labels = {
        "scan": [f"{seed}-{row}.obj" for row in range(count)],
        "status": "ok",
        "subject": [f"P{row:03}" for row in range(count)],
        "sex": np.where(male, "male", "female"),
        "age_y": age,
        "ethnicity": rng.choice(["a", "b"], count),
        "height_cm": (100 * values[:, 0]).round(1),
        "weight_kg": weight.round(2),
    }
    for tissue, total in totals.items():
        labels |= {f"{tissue}_{k}_kg": (v * total * weight).round(4) for k, v in shares.items()}
    features = pd.DataFrame(values.astype(np.float32), columns=fastbody.FEATURES)
    return pd.concat([pd.DataFrame(labels), features], axis=1)


def saved(table, path):
    fastbody.write_table(table, path)
    return path


def test_every_format_and_spelling_gives_the_same_cohort(tmp_path):
    table = people(20)
    paths = [saved(table, tmp_path / f"t{suffix}") for suffix in (".zarr", ".parquet", ".csv")]
    typed = table.assign(bmc_total_kg=1000 * table.bmc_total_kg, sex=table.sex.str[0])
    typed = typed.rename(columns={"bmc_total_kg": "bmc total (g)"}).rename(columns=str.upper)
    paths.append(tmp_path / "typed.csv")
    text = pd.concat([typed, typed[:1]]).to_csv(index=False, sep=";", decimal=",")
    paths[-1].write_text(f"Our clinic\n\n{text}\n;;\n", encoding="utf-16")
    cohorts = list(map(load_cohort, paths))
    assert len({cohort.digest() for cohort in cohorts}) == 1
    np.testing.assert_array_equal(cohorts[-1].masses, table[list(names.TARGETS)])
    np.testing.assert_array_equal(cohorts[-1].descriptors, table[list(fastbody.FEATURES)])


def test_unusable_rows_are_skipped_and_named_and_rare_masses_are_left_out(tmp_path, caplog):
    table = people(23)
    table.loc[0, "status"] = "it has no head"
    table.loc[1, "trunk_area_m2"] = np.inf
    table.loc[2, list(names.TARGETS)] = np.nan
    table.loc[3, "fat_trunk_kg"] = np.nan
    cohort = load_cohort(saved(table, tmp_path / "t.parquet"))
    assert list(cohort.scans) == list(table.scan[3:])
    assert list(cohort.skipped) == list(table.scan[:3])
    assert np.array(names.TARGETS)[~cohort.labelled] == ["fat_trunk_kg"]
    for words in ("0-0.obj: it has no head", "trunk_area_m2", "no DXA masses", "fat_trunk_kg"):
        assert words in caplog.text


def test_a_copied_scan_and_another_persons_weight_are_pointed_out(tmp_path, caplog):
    table = people(22)
    table.loc[1, list(fastbody.FEATURES)] = table.loc[0, list(fastbody.FEATURES)].astype("f4")
    table.loc[5, "weight_kg"] *= 1.6
    assert len(load_cohort(saved(table, tmp_path / "t.parquet"))) == 22
    assert "several subjects, among '0-0.obj', '0-1.obj'." in caplog.text
    assert "weight_kg does not suit the volume of '0-5.obj'." in caplog.text


def test_labels_can_be_joined_later(tmp_path):
    table = people(24)
    features = saved(table[["scan", "status", *fastbody.FEATURES]], tmp_path / "t.parquet")
    table.drop(columns=list(fastbody.FEATURES))[::-1].to_csv(tmp_path / "dxa.csv", index=False)
    expected = load_cohort(saved(table, tmp_path / "whole.parquet"))
    assert load_cohort(features, tmp_path / "dxa.csv").digest() == expected.digest()
    assert load_cohort(features, tmp_path / "dxa.csv", subjects=21).subject_count == 21


FAULTS = {
    "too few rows: 19 subjects": lambda t: t[:19],
    "too few rows: 2 subjects": lambda t: t.assign(subject=t.sex),
    "too few rows: 0 subjects": lambda t: t.assign(status="it sits"),
    "no `subject` column": lambda t: t.drop(columns="subject"),
    "`subject` is blank for '0-4.obj'": lambda t: t.assign(subject=t.subject.mask(t.index == 4)),
    "'0-0.obj' conflict in age_y": lambda t: pd.concat([t, t[:1].assign(age_y=77.0)]),
    "'bmc_total_kg'.*Is the unit right": lambda t: t.assign(bmc_total_kg=1000 * t.bmc_total_kg),
    "weight_kg is typically 1.50": lambda t: t.assign(weight_kg=1.5 * t.weight_kg),
    "lean_total_kg is typically 1.": lambda t: t.assign(lean_total_kg=2.2 * t.lean_total_kg),
    "add up to more than its fat_total_kg": lambda t: t.assign(fat_trunk_kg=2.2 * t.fat_trunk_kg),
    "no DXA masses": lambda t: t.drop(columns=list(names.TARGETS)),
    "lacks the column head_area_m2": lambda t: t.drop(columns="head_area_m2"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_table_is_refused_by_name_before_anything_is_written(cause, tmp_path):
    path = saved(FAULTS[cause](people(24)), tmp_path / "faulty.parquet")
    with pytest.raises(fastbody.FastbodyError, match=f"faulty.parquet.*{cause}"):
        fastbody.train_composition(path, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_other_files_are_refused(dataset, tmp_path, monkeypatch):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    monkeypatch.setattr(reading, "MOST_ROWS", 20)
    for path, cause in (
        (dataset, "synth --features"),
        (tmp_path, "`fastbody features` makes one"),
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path / "cut.parquet", "not a readable Parquet file"),
        (saved(people(21), tmp_path / "long.parquet"), "over the limit of 20 rows"),
    ):
        with pytest.raises(fastbody.FastbodyError, match=cause):
            load_cohort(path)


@pytest.mark.parametrize("tissues", [["bmc"], ["fat"], ["lean", "fat"]])
def test_pounds_are_noticed_in_a_table_of_totals(tissues, tmp_path):
    table = people(20)
    kept = [f"{tissue}_total_kg" for tissue in tissues]
    table = table.drop(columns=list(set(names.TARGETS) - set(kept)))
    load_cohort(saved(table, tmp_path / "kg.parquet"))
    table[kept[-1]] *= 2.2046 if len(kept) == 1 else 1.7  # as if the people were lean
    with pytest.raises(fastbody.FastbodyError, match="Is the unit right"):
        load_cohort(saved(table, tmp_path / "lb.parquet"))
