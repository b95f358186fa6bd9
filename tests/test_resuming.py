"""However a run ends, the dataset does not open as finished, and the same command completes it."""

import itertools
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import tensorstore
import xarray
import zarr

import fastbody
from fastbody.datasets.writer import Writer
from helpers import COMMAND, files, run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")
N = 1200


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "out"
    fastbody.synthesize(path, N)
    return files(path)


@contextmanager
def started(path):
    """A run, held still once it has written a shard."""
    command = [*COMMAND, "synth", "--n", str(N), "--threads", "1", "--out", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (path / "image" / "c.1.0.0.0").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.001)
            process.send_signal(signal.SIGSTOP)
            yield process
        finally:
            process.kill()


def assert_unfinished_then_resumes(path, whole):
    with pytest.raises(fastbody.FastbodyError, match="unfinished"):
        fastbody.open_dataset(path)
    with pytest.raises(FileNotFoundError):
        xarray.open_zarr(path)
    with pytest.raises(ValueError, match="NOT_FOUND"):
        tensorstore.open({"driver": "zarr3", "kvstore": f"file://{path}/image"}).result()
    with pytest.raises(KeyError):
        zarr.open(path)["image"]  # which also leaves an empty group behind
    with pytest.raises(fastbody.UsageError, match="seed 0, not 1"):
        fastbody.synthesize(path, N, seed=1)
    made = fastbody.synthesize(path, N)
    assert files(path) == whole
    return made


@pytest.mark.parametrize(("how", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_after_a_signal(tmp_path, whole, how, status):
    with started(tmp_path / "out") as process:
        process.send_signal(getattr(signal, how))
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == status
    assert 0 < assert_unfinished_then_resumes(tmp_path / "out", whole).resumed_images < 6 * N


def test_after_the_disk_refuses_a_write(tmp_path, whole):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    result = run("synth", "--n", N, "--out", tmp_path / "out", preexec_fn=limit)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"cannot write to {tmp_path / 'out'}: File too large" in result.stderr
    assert_unfinished_then_resumes(tmp_path / "out", whole)


def test_a_second_run_is_turned_away_even_with_overwrite(tmp_path, whole):
    with started(tmp_path / "out") as process:
        for settings in ({}, {"seed": 1, "overwrite": True}):
            with pytest.raises(fastbody.FastbodyError, match="another run is writing"):
                fastbody.synthesize(tmp_path / "out", N, **settings)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert files(tmp_path / "out") == whole


@pytest.mark.parametrize("after", [False, True])
def test_an_overwrite_may_stop_at_any_metadata_write(tmp_path, monkeypatch, after):
    for seed in (0, 1):
        fastbody.synthesize(tmp_path / str(seed), 2, seed=seed)
    old, new, write_file = files(tmp_path / "0"), files(tmp_path / "1"), Writer.write_files
    for stop in range(5):
        path, calls = shutil.copytree(tmp_path / "0", tmp_path / f"stop{stop}"), itertools.count()

        def failing(*arguments, calls=calls, stop=stop):
            fails = next(calls) == stop
            if after or not fails:
                write_file(*arguments)
            if fails:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Writer, "write_files", failing)
            fastbody.synthesize(path, 2, seed=1, overwrite=True)
        left = files(path)
        assert "zarr.json" not in left or any(state.items() <= left.items() for state in (old, new))
        fastbody.synthesize(path, 2, seed=1, overwrite=True)
        assert files(path) == new
