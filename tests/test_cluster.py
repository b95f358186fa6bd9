"""A real Ray cluster of two workers, on loopback, does what one process does."""

import ipaddress
import socket
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

import fastbody
from fastbody.cluster import pool, session
from fastbody.cluster.pool import Cluster, Machine
from fastbody.datasets.stores import Folder
from fastbody.scans.jobs import _Job, _Scan
from fastbody.scans.synthetic import scanner_pose
from helpers import body_mesh, files
from servers import s3_server


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture(scope="module")
def processes(s3, tmp_path_factory):
    """Starts the cluster, from a folder with a trap in it. Yields what lists its processes."""
    pytest.importorskip("ray")
    own = pytest.importorskip("psutil").Process()
    earlier = own.children(recursive=True)
    (folder := tmp_path_factory.mktemp("data")).joinpath("torch.py").write_text("raise SystemExit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "core_count", lambda: 2)
        patch.setenv("RAY_AUTH_TOKEN", "dummy")
        patch.chdir(folder)
        with session.connected("local"):
            yield lambda: [p for p in own.children(recursive=True) if p not in earlier]


def test_two_workers_write_the_same_bytes_though_one_is_killed(processes, tmp_path):
    n, killed, addresses = 1100, [], set()

    def kill_half_way(stored):
        if stored >= 4 * 128 and not killed:
            for process in (p for p in processes() if p.status() != "zombie"):
                assert "dashboard.py" not in " ".join(process.cmdline())
                addresses.update(c.laddr.ip for c in process.net_connections())
            killed.append(next(p for p in processes() if p.name().startswith("ray::Worker")))
            killed[0].kill()

    made = fastbody.synthesize(
        tmp_path / "ray", n, ray="auto", progress=kill_half_way, device="cpu"
    )
    fastbody.synthesize(tmp_path / "alone", n, device="cpu")
    assert killed and made.device == "cpu (2 Ray workers)"
    assert files(tmp_path / "ray") == files(tmp_path / "alone")
    plain = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in addresses]
    assert plain and all(address.is_loopback for address in plain)


def test_a_table_and_a_model_reach_a_worker_that_writes_to_a_bucket(processes, s3, tmp_path):
    (tmp_path / "people.csv").write_text("sex,height_cm,note\nF,160,a\nM,190,b\n")
    model = fastbody.load_body_model("cpu")
    model = replace(model, name="custom", templates=model.templates * 1.02)
    options = {"table": tmp_path / "people.csv", "body_model": model, "meshes": True}
    fastbody.synthesize("s3://bucket/people", ray="auto", device="cpu", **options)
    fastbody.synthesize(tmp_path / "alone", **options)
    assert s3.files("people") == files(tmp_path / "alone")


def test_features_are_the_same_and_warnings_come_back(processes, tmp_path, caplog):
    bodies = fastbody.sample_bodies(1, device="cpu").in_pose(scanner_pose())
    (scans := tmp_path / "scans").mkdir()
    body_mesh(bodies).export(scans / "a.ply")
    for name in "bcd":
        (scans / f"{name}.ply").write_text("no mesh")
    (tmp_path / "labels.csv").write_text("scan,height_cm\na,200\n")
    options = {"labels": tmp_path / "labels.csv", "units": "m", "device": "cpu"}
    shared = fastbody.describe_scans(scans, ray="auto", preview=tmp_path / "pictures", **options)
    assert "its row in the labels says 200 cm" in caplog.text
    pd.testing.assert_frame_equal(
        shared, fastbody.describe_scans(scans, **options), check_exact=True
    )
    assert shared.status[0] == "ok" and len(files(tmp_path / "pictures")) == 4


def test_a_folder_that_a_worker_does_not_see(processes, tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "absolute", lambda _: Folder(tmp_path / "its own disk"))
    with pytest.raises(fastbody.FastbodyError, match=r"Ray worker on .* does not see this run's"):
        fastbody.synthesize(tmp_path / "out", 2, ray="auto", device="cpu")
    assert not (tmp_path / "its own disk").exists()


def test_the_items_of_a_worker_that_is_gone_go_to_another(processes, monkeypatch):
    """Ray's answers when a machine is lost: first that it is out of reach, then none at all."""
    import ray

    never = ray.remote(lambda: time.sleep(1000)).remote()

    def worker(fate):
        def run(_, item):
            return never if fate == "silent" else ray.put((fate, item))

        start = SimpleNamespace(remote=lambda _: ray.put(("fine", "cpu")))
        return SimpleNamespace(start=start, run=SimpleNamespace(remote=run))

    def opened(answer):
        if answer[0] == "unreachable":
            raise ray.exceptions.ActorUnavailableError("its machine is gone", None)
        return answer[1]

    cluster = Cluster([Machine(3, 0)], "cpu", None)
    monkeypatch.setattr(pool, "_opened", opened)
    monkeypatch.setattr(pool, "PATIENCE", 0.1)
    with pytest.raises(fastbody.FastbodyError, match="its machine is gone"):
        list(cluster._deal([worker("unreachable")], 1, [], ["a"]))
    monkeypatch.setattr(pool, "ROUNDS", 1000)
    workers = list(map(worker, ["unreachable", "silent", "fine"]))
    assert sorted(cluster._deal(workers, 1, [], list("abcde"))) == list("abcde")
    ray.cancel(never, force=True)


def test_scans_or_pictures_that_a_worker_does_not_see(tmp_path):
    with _Job.checked(None, (), None, None, tmp_path)._remote() as setup:
        process = setup("cpu", 1)
        with pytest.raises(fastbody.FastbodyError, match=r"does not see the same .*a\.ply"):
            process([_Scan("a.ply", tmp_path / "a.ply", None, 100)])
    with pytest.raises(fastbody.FastbodyError, match="does not see this run's"):
        process([])


@pytest.mark.parametrize(
    ("device", "threads", "most", "plan"),
    [
        ("auto", None, None, (6, 4, 4)),
        ("cuda", 16, None, (6, 4, 16)),
        ("cpu", None, None, (50, 1, 1)),
        ("cpu", 4, None, (12, 4, 4)),
        ("cpu", None, 4, (6, 8, 1)),
    ],
)
def test_one_worker_a_gpu_or_by_cores(device, threads, most, plan):
    assert (
        Cluster([Machine(2, 0), Machine(16, 4), Machine(32, 2)], device, threads).plan(most) == plan
    )


def test_a_cluster_that_lacks_what_is_asked():
    with pytest.raises(fastbody.UsageError, match="has no GPU"):
        Cluster([Machine(2, 0)], "cuda", None)
    with pytest.raises(fastbody.FastbodyError, match="has 4 core"):
        Cluster([Machine(2, 0)], "cpu", 4)


def test_wrong_addresses_and_a_missing_ray(tmp_path, monkeypatch):
    with pytest.raises(fastbody.UsageError, match="takes local, auto or"):
        fastbody.synthesize(tmp_path / "out", 2, ray="nonsense")
    with socket.socket() as closed, pytest.raises(fastbody.FastbodyError, match="no Ray cluster"):
        closed.bind(("127.0.0.1", 0))
        session._knock(*closed.getsockname())
    monkeypatch.setattr(session, "find_spec", lambda _: None)
    with pytest.raises(fastbody.UsageError, match="needs Ray"):
        fastbody.synthesize(tmp_path / "out", 2, ray="local")
    assert not (tmp_path / "out").exists()


def test_a_local_job_imports_neither_ray_nor_the_object_stores(tmp_path):
    script = "import fastbody, sys; fastbody.synthesize('out', 2); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert "fastbody.datasets.synth" in loaded
    assert not {"ray", "fastbody.cluster", "fastbody.datasets.buckets"} & set(loaded)
