import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

from fastbody.datasets.tables import write_table
from fastbody.render.overlay import COLOURS
from helpers import run


def test_help_imports_neither_torch_nor_warp():
    command = [sys.executable, "-X", "importtime", "-m", "fastbody_cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "synth" in result.stdout and "typer" in imported
    assert not imported & {"torch", "warp", "numpy"}


def test_synth_closes_with_the_device_and_the_rate(tmp_path, device):
    result = run("synth", "--n", 3, "--device", device, cwd=tmp_path)
    pattern = (
        rf"Wrote 3 meshes and 18 images to bodies.zarr in \S+ s on {device}.*: \S+ images/s.\n"
    )
    assert re.fullmatch(pattern, result.stdout) and "3/3" in result.stderr
    assert "masses are simulated" in result.stderr


def test_info(dataset):
    text = run("info", dataset).stdout
    assert "meshes 131, images 786, women 33, men 33" in text and "SIMULATED" in text
    summary = json.loads(run("info", dataset, "--json").stdout)
    assert summary["arrays"]["image"]["shape"] == [131, 6, 200, 200]
    assert 1.65 < summary["dimensions_m"]["height"]["mean"] < 1.73


def test_info_on_a_table_of_scans(tmp_path):
    table = {"scan": ["a", "b"], "status": ["ok", "empty"], "units": ["mm", None], "age_y": [3, 4]}
    write_table(pd.DataFrame(table), tmp_path / "t.zarr")
    assert (
        "scans 2, ok 1, failed 1\nunits: mm 1\nlabels: age_y"
        in run("info", tmp_path / "t.zarr").stdout
    )


def test_preview_draws_all_eight_curves_and_keeps_an_existing_file(dataset, tmp_path):
    assert run("preview", dataset, cwd=tmp_path).returncode == 0
    views = np.asarray(Image.open(tmp_path / "sheet.png"))[440:960, :1000]  # no text lies here
    for name, colour in COLOURS.items():
        assert (views == ImageColor.getrgb(colour)).all(2).sum() > 15, name
    assert "--overwrite" in run("preview", dataset, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("synth --n 0", 2, "--n"),
        ("synth --n 1000000000000", 2, "n must be 1 to 100,000,000"),
        ("synth --device cuda", 2, "cannot use cuda"),
        ("synth --device tpu", 2, "unknown device 'tpu'"),
        ("synth --n 2 --out file/inside", 1, "file/inside: Not a directory"),
        ("info nowhere", 1, "nowhere does not exist"),
        ("preview file", 1, "file is not a fastbody dataset"),
    ],
)
def test_errors_name_their_cause_and_leave_nothing_behind(tmp_path, arguments, status, message):
    (tmp_path / "file").touch()
    result = run(*arguments.split(), cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert [entry.name for entry in tmp_path.iterdir()] == ["file"]
