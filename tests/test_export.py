import json

import numpy as np
import pytest
import trimesh
from filelock import FileLock
from PIL import Image

import fastbody
from fastbody.bodies.skeleton import SEXES
from helpers import files, run


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The start of `dataset`, without its meshes."""
    path = tmp_path_factory.mktemp("export") / "small.zarr"
    fastbody.synthesize(path, 5, seed=3, device="cpu")
    return path


def test_files_sorted_by_name_are_the_datasets_rows(dataset, tmp_path):
    assert fastbody.export_dataset(dataset, tmp_path, view=4) == 131
    data = fastbody.open_dataset(dataset)
    for sex, name in enumerate(SEXES):
        for pose in (0, 1):
            rows = np.flatnonzero((data.read("sex") == sex) & (data.read("pose") == pose))
            images = sorted((tmp_path / f"synthetic_images/200x200/pose{pose}/{name}").iterdir())
            meshes = sorted((tmp_path / f"human_body_meshes/pose{pose}/{name}").iterdir())
            stems = [f"subject_mesh_{number + 1:04}" for number in range(len(rows))]
            assert [file.name for file in images] == [f"{stem}.png" for stem in stems]
            assert [file.name for file in meshes] == [f"{stem}.obj" for stem in stems]
            assert np.array_equal([Image.open(file) for file in images], data["image"][rows, 4])
            mesh = trimesh.load(meshes[-1], process=False)
            assert np.abs(mesh.vertices - data["vertices"][rows[-1]]).max() < 1e-6
            assert np.array_equal(mesh.faces, data["faces"])
            for stem, row in zip(stems, rows, strict=True):
                note = json.loads((tmp_path / f"annotations/{name}/{stem}_anno.json").read_text())
                assert np.array_equal(note["betas"], data["betas"][row : row + 1, :10])
                assert np.array_equal(note["all_betas"], data["betas"][row : row + 1])
                labels = zip(fastbody.DIMENSIONS, data["dimensions"][row], strict=True)
                assert note["human_dimensions"] == dict(labels)
    assert len(files(tmp_path)) == 2 * 131 + 66


def test_meshes_that_are_not_stored_are_made_again(small, tmp_path):
    fastbody.synthesize(tmp_path / "with.zarr", 5, seed=3, meshes=True, device="cpu")
    fastbody.export_dataset(tmp_path / "with.zarr", tmp_path / "stored")
    result = run("export", small, "--out", "made", "--device", "cpu", cwd=tmp_path)
    assert result.stdout == "Wrote 5 meshes to made.\n"
    assert files(tmp_path / "made") == files(tmp_path / "stored")


def test_only_an_earlier_export_is_replaced_and_only_when_asked(small, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    fastbody.export_dataset(small, tmp_path)
    before = files(tmp_path)
    with pytest.raises(fastbody.UsageError, match="--overwrite"):
        fastbody.export_dataset(small, tmp_path, view=0)
    (stranger := tmp_path / "annotations/male/split.csv").touch()
    with pytest.raises(fastbody.UsageError, match=r"split\.csv is no part of an export"):
        fastbody.export_dataset(small, tmp_path, view=0, overwrite=True)
    stranger.unlink()
    assert files(tmp_path) == before

    fastbody.export_dataset(small, tmp_path, meshes=False, overwrite=True)
    assert files(tmp_path) == {name: data for name, data in before.items() if ".obj" not in name}
    assert len(list(tmp_path.glob("human_body_meshes/pose[01]/*male"))) == 4


def test_an_interrupted_export_leaves_the_old_one(small, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    fastbody.export_dataset(small, tmp_path, meshes=False)
    before = files(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fastbody.export_dataset(small, tmp_path, view=0, overwrite=True, progress=interrupt)
    assert files(tmp_path) == before


def test_refusals(small, tmp_path):
    for view in (-1, 6):
        with pytest.raises(fastbody.UsageError, match="view must be 0 to 5"):
            fastbody.export_dataset(small, tmp_path / "out", view=view)
    assert not (tmp_path / "out").exists()
    with pytest.raises(fastbody.UsageError, match="not a folder"):
        fastbody.export_dataset(small, small / "zarr.json")
    with (
        FileLock(tmp_path / ".fastbody-export.lock"),
        pytest.raises(fastbody.FastbodyError, match="another run"),
    ):
        fastbody.export_dataset(small, tmp_path)
