"""Datasets and tables in object stores, against servers on loopback."""

import io
import multiprocessing
import pickle
import socket
import traceback

import numpy as np
import pandas as pd
import pytest
import torch

import fastbody
from fastbody.datasets import buckets, lease
from fastbody.datasets.stores import LOCK, open_store
from fastbody.datasets.tables import check_destination
from helpers import files, run
from servers import KEY, SECRET, google_server, s3_server

N = 130
TABLE = pd.DataFrame({"scan": ["a", "b"], "height_m": [1.5, 1.75]})


@pytest.fixture(scope="module")
def server():
    with s3_server() as server:
        yield server


@pytest.fixture
def s3(server):
    yield server
    server.denied = None


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return fastbody.synthesize(tmp_path_factory.mktemp("whole"), N, population="normal").path


def synthesize(url, n=N, **options):
    return fastbody.synthesize(url, n, population="normal", **options)


def test_a_run_that_is_cut_off_stays_unfinished_and_resumes(s3, whole):
    url, s3.denied = "s3://bucket/cut", "PUT /bucket/cut/image/c.1"
    with pytest.raises(fastbody.FastbodyError, match=r"access is denied.*same command resumes"):
        synthesize(url)
    assert not any(name.endswith("zarr.json") for name in s3.files("cut"))
    with pytest.raises(fastbody.FastbodyError, match="s3://bucket/cut is unfinished"):
        fastbody.open_dataset(url)
    with pytest.raises(fastbody.UsageError, match="seed 0, not 1"):
        synthesize(url, seed=1)
    s3.denied = None
    made = synthesize(url)
    assert (made.path, made.resumed_images) == (url, 128 * 6)
    assert s3.files("cut") == files(whole)


@pytest.fixture(scope="module")
def copied(server, whole):
    for name, content in files(whole).items():
        server.put(f"copy/{name}", content)
    return "s3://bucket/copy"


def test_readers_take_a_url(copied, whole, tmp_path):
    there, here = fastbody.open_dataset(copied), fastbody.open_dataset(whole)
    there = pickle.loads(pickle.dumps(there))
    assert np.array_equal(there.read("image", [129, 3]), here["image"][[129, 3]])
    assert np.array_equal(there["image"][127:129, 2, 90], here["image"][127:129, 2, 90])
    assert there.summary() == here.summary() | {"path": copied, "bytes": None}
    assert fastbody.export_dataset(copied, tmp_path, meshes=False) == N
    assert run("info", copied).stdout.startswith(f"{copied}: complete, format 1\nmeshes 130")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_read_a_url_after_their_parent(copied):
    data = fastbody.open_dataset(copied)

    def read(rows):
        return data.read("image", rows), data.read("dimensions", rows)

    wanted = [read([0]), read([129])]
    loader = torch.utils.data.DataLoader(
        [0, 129], collate_fn=read, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    np.testing.assert_equal(list(loader), wanted)


def test_other_objects_are_left_alone(s3):
    s3.put("photos/image/c.0.0.0.0", b"cat")
    with pytest.raises(fastbody.UsageError, match="not a fastbody dataset"):
        synthesize("s3://bucket/photos", 2, overwrite=True)
    assert s3.files("photos") == {"image/c.0.0.0.0": b"cat"}

    synthesize("s3://bucket/photo", 2)
    first, others = s3.files("photo"), dict.fromkeys(["a.txt", "image/b", "faces/c.0.0"], b"mine")
    for name, content in others.items():
        s3.put(f"photo/{name}", content)
    with pytest.raises(fastbody.UsageError, match="--overwrite replaces"):
        synthesize("s3://bucket/photo", 2)
    with pytest.raises(fastbody.UsageError, match="also holds faces"):
        synthesize("s3://bucket/photo", 2, meshes=True, overwrite=True)
    synthesize("s3://bucket/photo", 2, overwrite=True)
    assert s3.files("photo") == first | others and s3.files("photos")


def test_a_live_lock_turns_a_run_away_and_a_dead_one_is_taken_over(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL", 0.1)
    url = "s3://bucket/locked"
    with open_store(url).locked(), pytest.raises(fastbody.FastbodyError, match="another run is"):
        synthesize(url, 2)
    assert not s3.files("locked")
    monkeypatch.setattr(lease, "TERM", 1.0)
    s3.put(f"locked/{LOCK}", b"of a run that was killed")
    assert synthesize(url, 2).meshes == 2


@pytest.mark.parametrize("name", [LOCK, "fastbody-unfinished.json"])
def test_a_run_that_has_lost_its_claim_does_not_finish(s3, name):
    prefix = f"lost-{name}"
    with pytest.raises(fastbody.FastbodyError, match=r"another run has taken .* over"):
        synthesize(f"s3://bucket/{prefix}", 2, progress=lambda _: s3.put(f"{prefix}/{name}", b"{}"))
    left = s3.files(prefix)
    assert left[name] == b"{}" and "image/zarr.json" not in left
    assert name == LOCK or "image/c.0.0.0.0" not in left


@pytest.mark.parametrize(("name", "read"), [("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet)])
def test_a_table_in_one_object(s3, name, read):
    url = f"s3://bucket/{name[2:]}/{name}"
    fastbody.write_table(TABLE[:1], url)
    with pytest.raises(fastbody.UsageError, match="--overwrite replaces"):
        fastbody.write_table(TABLE, url)
    fastbody.write_table(TABLE, url, overwrite=True)
    [content] = s3.files(name[2:]).values()
    assert read(io.BytesIO(content)).values.tolist() == TABLE.values.tolist()


def test_a_zarr_table_is_whole_or_refused(s3, tmp_path):
    url = "s3://bucket/table.zarr"
    fastbody.write_table(TABLE.assign(old=1), url)
    s3.denied = "PUT .*height_m/c.0"
    with pytest.raises(fastbody.FastbodyError, match="access is denied"):
        fastbody.write_table(TABLE, url, overwrite=True)
    assert not any(name.endswith("zarr.json") for name in s3.files("table.zarr"))
    with pytest.raises(fastbody.FastbodyError, match="unfinished"):
        fastbody.open_table(url)
    s3.denied = None
    for place in (url, tmp_path / "table.zarr"):
        fastbody.write_table(TABLE, place)
    assert s3.files("table.zarr") == files(tmp_path / "table.zarr")
    assert fastbody.open_table(url).values.tolist() == TABLE.values.tolist()
    s3.put("table.zarr/notes.txt", b"mine")
    with pytest.raises(fastbody.UsageError, match=r"also holds notes\.txt"):
        fastbody.write_table(TABLE, url, overwrite=True)


@pytest.mark.parametrize(
    ("url", "denied", "message"),
    [
        ("s3://absent/a.zarr", None, "has no bucket named absent"),
        ("s3://bucket/b.zarr", ".", r"access is denied \(HTTP 403, AccessDenied\)"),
        ("s3://bucket/c.zarr", "PUT", "cannot write to s3://bucket/c.zarr: access is denied"),
        (f"s3://{KEY}:{SECRET}@bucket/d.zarr", None, "no user, key"),
        (f"s3://{KEY}:a/{SECRET}@bucket/d.zarr", None, "no user, key"),
        (f"s3://bucket/e.zarr?token={SECRET}", None, "no user, key"),
        ("s3://bucket/../f.zarr", None, "does not follow"),
        ("ftp://bucket/g.zarr", None, "ftp:// is not supported"),
    ],
)
def test_errors_name_the_cause_and_no_credential(s3, url, denied, message):
    s3.denied = denied
    for attempt in (lambda: synthesize(url, 2), lambda: check_destination(url, False)):
        with pytest.raises(fastbody.FastbodyError, match=message) as caught:
            attempt()
        told = "".join(traceback.format_exception(caught.value))
        assert KEY not in told and SECRET not in told


@pytest.mark.parametrize(
    ("listens", "message"), [(False, "cannot be reached"), (True, "no answer")]
)
def test_a_server_that_does_not_answer(s3, monkeypatch, listens, message):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
            monkeypatch.setattr(buckets, "PATIENCE", 0.2)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(fastbody.FastbodyError, match=message):
            fastbody.open_dataset("s3://bucket/far")


def test_google_cloud_storage(tmp_path):
    synthesize(tmp_path, 2)
    with google_server() as objects:
        synthesize("gs://bucket/a", 2, seed=1)
        synthesize("gs://bucket/a", 2, overwrite=True)
        assert objects == {f"a/{name}": content for name, content in files(tmp_path).items()}
        images = [fastbody.open_dataset(p).read("image", 1) for p in ("gs://bucket/a", tmp_path)]
        assert np.array_equal(*images)
        with pytest.raises(fastbody.FastbodyError, match="no bucket named absent"):
            synthesize("gs://absent/a", 2)
        objects["unlisted/zarr.json"] = b"mine"
        with pytest.raises(fastbody.FastbodyError, match="cannot list"):
            synthesize("gs://bucket/unlisted", 2)
        assert [objects[name] for name in objects if name.startswith("unlisted")] == [b"mine"]
