"""Scene settings, the extra outputs, and the stream."""

import itertools
import pickle

import numpy as np
import pytest
import torch
import trimesh
import xarray

import fastbody
from fastbody import Scene
from fastbody.datasets.studio import PARTS
from fastbody.render.look import BACKGROUND
from fastbody_kernels.lanes import LANES
from helpers import run

VARIED = Scene(
    size=64,
    distances="3:6",
    views=4,
    azimuths="-30:30, side",
    elevations="-10:20",
    lighting="random",
    background="random",
    pose_jitter=10,
    outputs="all",
)
SCENES = {
    "paper": Scene(distances="4, 7.2", outputs="all"),
    "varied": VARIED,
    "orthographic": Scene(65, projection="orthographic", azimuths="0, 200", outputs="all"),
    "close": Scene(64, distances="0.16, 0.3", azimuths="20, 95", lens_mm=8, outputs="all"),
    "large": Scene(1024, distances=1.5, outputs="all"),
}


def shot(scene, device, subjects=range(1)):
    made = fastbody.BodyStream(scene=scene, seed=5, device=device).make(subjects)
    assert {values.device.type for values in made.values()} == {device}
    return {name: values.cpu().numpy() for name, values in made.items()}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_depth_projected_back_lands_on_the_mesh_with_its_normals(scene, device):
    made, faces = shot(scene, device), fastbody.load_body_model("cpu").skin.faces
    for mesh, view in itertools.product(range(2), range(scene.view_count)):
        depth, frame = made["depth"][mesh, view], made["extrinsics"][mesh, view]
        assert np.array_equal(depth > 0, made["silhouette"][mesh, view] == 1)
        seen = np.argwhere(depth > 0)
        assert len(seen) > 50
        rows, columns = seen[:: -(-len(seen) // 100)].T
        pixels = np.c_[columns + 0.5, rows + 0.5, np.ones(len(rows))]
        rays = pixels @ np.linalg.inv(made["intrinsics"][mesh, view]).T
        flat = scene.projection == "orthographic"
        local = rays * np.where([flat, flat, False], 1, depth[rows, columns, None])
        skin = trimesh.Trimesh(made["vertices"][mesh], faces, process=False)
        _, gaps, nearest = skin.nearest.on_surface((local - frame[:, 3]) @ frame[:, :3])
        assert gaps.max() < 1e-4
        normals = made["normals"][mesh, view, rows, columns] @ frame[:, :3]
        assert np.median((normals * skin.face_normals[nearest]).sum(1)) > 0.97


@pytest.mark.parametrize("name", ["paper", "varied", "orthographic"])
def test_joints_land_on_the_body_through_the_stored_cameras(name, device):
    made = shot(Scene(**SCENES[name].settings() | {"size": 400}), device)
    whole = np.concatenate([made["joints_3d"], np.ones((2, 24, 1))], 2)
    local = np.einsum("mvab,mjb->mvja", made["extrinsics"], whole)
    local = local / local[..., 2:] if name != "orthographic" else local * [1, 1, 0] + [0, 0, 1]
    pixels = np.einsum("mvab,mvjb->mvja", made["intrinsics"], local)[..., :2]
    assert made["joints_2d"] == pytest.approx(pixels, abs=0.01)
    inside = ((pixels > 0) & (pixels < 400)).all(3)[..., :22]
    meshes, views, joints = np.nonzero(inside)
    columns, rows = pixels[meshes, views, joints].astype(int).T
    assert inside.mean() > 0.9 and made["silhouette"][meshes, views, rows, columns].all()
    if name == "paper":
        wrist = made["parts"][0, 0, *pixels[0, 0, 22, ::-1].astype(int)]
        assert PARTS[wrist] == "left_wrist" and pixels[0, 0, 22, 0] > 200


def test_the_silhouette_agrees_with_the_image(device):
    made = shot(SCENES["paper"], device)
    image, inside = made["image"].astype(int), made["silhouette"] == 1
    assert (image[inside] != BACKGROUND).mean() > 0.995
    assert (image[~inside] > 150).mean() > 0.9999


def test_an_orthographic_view_has_its_width_at_any_distance(device):
    scene = Scene(500, distances="3, 30", projection="orthographic", outputs="silhouette")
    made = shot(scene, device)
    rows = made["silhouette"][0].any(2).sum(1)
    assert rows * 2.5 / 500 == pytest.approx([made["dimensions"][0, 1]] * 2, abs=0.006)


def test_a_camera_that_circles_sees_what_a_body_that_turns_shows(device):
    bodies = fastbody.sample_bodies(1, pose=1, device=device)
    cos, sin = np.cos(np.radians(70)), np.sin(np.radians(70))
    turn = torch.tensor([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]], device=device).float()
    turned = bodies[:]
    vars(turned)["_posed"] = bodies.vertices @ turn.T, None
    circled, wanted = (
        fastbody.render_bodies(bodies, 4, azimuths=70),
        fastbody.render_bodies(turned, 4),
    )
    assert ((circled.int() - wanted).abs() > 1).sum() < 5
    assert not torch.equal(circled, fastbody.render_bodies(bodies, 4, azimuths=-70))


def test_the_layout_of_cuda_gives_the_same_results_on_a_cpu(monkeypatch):
    wide = shot(VARIED, "cpu", range(2))
    monkeypatch.setitem(LANES, "cpu", LANES["cuda"])
    narrow = shot(VARIED, "cpu", range(2))
    for name, tolerance in (("image", 1), ("depth", 1e-4), ("normals", 0.01), ("parts", 0)):
        assert (np.abs(wide[name].astype(float) - narrow[name]) > tolerance).mean() < 1e-4


def test_chance_varies_the_scene_but_not_the_labels(device):
    made, plain = shot(VARIED, device, range(8)), shot(Scene(8), device, range(8))
    assert np.array_equal(made["dimensions"], plain["dimensions"])
    assert (made["distance"][:, 0] == made["distance"][:, 1]).all()
    assert (made["azimuth"][:, 1::2] == 90).all() and np.ptp(made["azimuth"][:, ::2]) > 40
    assert np.ptp(made["image"][..., 0, 0]) > 150
    assert 6 < np.degrees(made["rotations"][::2, 16, 2]).std() < 16
    assert np.abs(made["vertices"] - plain["vertices"]).max() > 0.1


def test_a_dataset_records_its_scene_and_holds_what_the_stream_yields(tmp_path, device):
    fastbody.synthesize(tmp_path / "out", 5, seed=5, scene=VARIED, device=device)
    stored, made = xarray.open_zarr(tmp_path / "out"), shot(VARIED, device, range(3))
    assert Scene.from_settings(stored.attrs["scene"]) == VARIED
    for name in made.keys() - {"vertices"}:
        assert np.array_equal(stored[name], made[name][:5], equal_nan=True), name
    fastbody.export_dataset(tmp_path / "out", tmp_path / "files", device=device)
    exported = trimesh.load(next(tmp_path.glob("files/h*/pose1/male/*")), process=False)
    assert exported.vertices == pytest.approx(made["vertices"][3], abs=1e-5)


def test_large_images_make_small_shards(tmp_path):
    fastbody.synthesize(tmp_path / "out", 2, scene=Scene(1024), device="cpu")
    assert fastbody.open_dataset(tmp_path / "out")["image"].shards == (16, 6, 1024, 1024)


def test_a_stream_repeats_and_its_ranks_share_out_the_subjects(device):
    def subjects(count, **options):
        stream = fastbody.BodyStream(4, scene=Scene(16), device=device, **options)
        batches = list(itertools.islice(stream, count))
        return torch.cat([b["subject"][::2] for b in batches]).tolist(), batches[-1]["image"]

    (everyone, last), (odd, same) = subjects(4), subjects(2, rank=1, world_size=2)
    assert everyone == list(range(8)) and odd == [2, 3, 6, 7] and torch.equal(last, same)
    assert torch.equal(subjects(1, start=3)[1], last)
    assert not torch.equal(subjects(1, start=3, seed=1)[1], last)


def test_a_stream_that_is_sent_to_a_worker_keeps_its_rank(monkeypatch):
    with monkeypatch.context() as patch:
        for name, value in (("is_initialized", True), ("get_rank", 1), ("get_world_size", 2)):
            patch.setattr(torch.distributed, name, lambda value=value: value)
        sent = pickle.dumps(fastbody.BodyStream(2, scene=Scene(16), device="cpu"))
    assert [int(b["subject"][0]) for b in itertools.islice(pickle.loads(sent), 2)] == [1, 3]


def test_a_stream_works_in_a_loaders_workers():
    stream = pickle.loads(pickle.dumps(fastbody.BodyStream(2, scene=Scene(16), device="cpu")))
    wanted = list(itertools.islice(stream, 4))
    loader = torch.utils.data.DataLoader(stream, batch_size=None, num_workers=2, timeout=100)
    for batch, own in zip(loader, wanted, strict=False):
        assert torch.equal(batch["image"], own["image"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_back_however_it_is_saved(tmp_path, encoding):
    (tmp_path / "a.toml").write_text(VARIED.toml(), encoding, newline="\r\n")
    assert Scene.read(tmp_path / "a.toml") == VARIED
    assert Scene.read(tmp_path / "a.toml", size=32).size == 32


def test_spellings_of_one_scene_are_equal():
    assert Scene(distances=[4, "5", 6.0, (4.2, 7.2), "4.2:7.2", [4.2, 7.2]]) == Scene()
    assert Scene(azimuths="Front; SIDE", views=4) == Scene(azimuths=[0, 90], distances="4,5")
    assert Scene.from_settings({"Pose-Jitter": 3}) == Scene(pose_jitter=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size = 100000", "size must be from 8 to 4096"),
        ("size = 20.5", "whole number"),
        ("size = 4096\nviews = 100", "pixels at most"),
        ("distances = '7:4'", "rising ranges"),
        ("distances = []", "at least one"),
        ("distances = [nan]", "distances must be from"),
        ("azimuths = 'front, side'\nviews = 3", "multiple of the 2 angles"),
        ("outputs = ['colour']", "outputs must be silhouette or"),
        ("lighting = true", "fixed or random"),
        ("zoom = 2", "unknown setting 'zoom'"),
        ("size: 3", "line 1"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(fastbody.UsageError, match=rf"bad\.toml: .*{message}"):
        Scene.read(tmp_path / "bad.toml")


def test_flags_change_a_file_and_info_prints_the_result(tmp_path):
    (tmp_path / "a.toml").write_text("size = 32\nlighting = 'random'")
    flags = "--size", 16, "--azimuths", "front,side", "--views", 2, "--outputs", "depth"
    result = run("synth", "--n", 2, "--scene", "a.toml", *flags, cwd=tmp_path)
    assert result.returncode == 0 and "4 images" in result.stdout
    (tmp_path / "b.toml").write_text(run("info", "bodies.zarr", "--scene", cwd=tmp_path).stdout)
    wanted = Scene(16, distances=4, azimuths="0, 90", lighting="random", outputs="depth")
    assert Scene.read(tmp_path / "b.toml") == wanted
