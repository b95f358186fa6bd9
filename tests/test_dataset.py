import json
import shutil
import warnings

import numpy as np
import pytest
import torch
import xarray
import zarr

import fastbody
from helpers import files


def test_xarray_reads_the_documented_arrays_without_a_warning(dataset):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = xarray.open_zarr(dataset).load()
    arrays = data.drop_dims("person")
    assert {name: (array.dims, str(array.dtype)) for name, array in arrays.items()} == {
        "image": (("mesh", "view", "y", "x"), "uint8"),
        "distance": (("mesh", "view"), "float32"),
        "dimensions": (("mesh", "dimension"), "float32"),
        "subject": (("mesh",), "int64"),
        "pose": (("mesh",), "uint8"),
        "sex": (("mesh",), "uint8"),
        "betas": (("mesh", "beta"), "float32"),
        "vertices": (("mesh", "vertex", "xyz"), "float32"),
        "faces": (("face", "corner"), "int32"),
    }
    assert data.image.shape == (131, 6, 200, 200)
    assert data.dimensions.sel(dimension="height").values == pytest.approx(
        np.ptp(data.vertices.values[::2, :, 1], axis=1).repeat(2)[:131]
    )
    assert (data.attrs["format_version"], data.attrs["complete"], data.attrs["seed"]) == (
        1,
        True,
        3,
    )
    assert data.attrs["body_model_hash"] == fastbody.load_body_model().hash


def test_the_dataset_holds_what_the_api_gives(dataset):
    stored = {name: array[:] for name, array in fastbody.open_dataset(dataset).items()}
    assert stored["subject"].tolist() == [mesh // 2 for mesh in range(131)]
    assert stored["pose"].tolist() == [mesh % 2 for mesh in range(131)]
    assert (stored["distance"][:, :3] == [4, 5, 6]).all()
    drawn = stored["distance"][:, 3:]
    assert (
        4.2 <= drawn.min() < 4.3
        and 7.1 < drawn.max() <= 7.2
        and len(np.unique(drawn)) == drawn.size
    )
    for pose, count in enumerate((66, 65)):
        bodies = fastbody.sample_bodies(count, seed=3, pose=pose, device="cpu")
        images = fastbody.render_bodies(bodies, stored["distance"][pose::2])
        made = {"image": images, "dimensions": fastbody.measure_bodies(bodies)}
        made |= {name: getattr(bodies, name) for name in ("sex", "betas", "vertices")}
        for name, values in made.items():
            assert np.array_equal(stored[name][pose::2], values), name
    assert np.array_equal(stored["faces"], bodies.faces)


def test_the_thread_count_changes_no_byte(tmp_path, device):
    threads_before = torch.get_num_threads()
    for threads in (1, 5):
        fastbody.synthesize(tmp_path / str(threads), 520, threads=threads, device=device)
    assert files(tmp_path / "1") == files(tmp_path / "5")
    assert torch.get_num_threads() == threads_before


def test_one_mesh_is_the_start_of_a_larger_dataset(tmp_path, dataset):
    fastbody.synthesize(tmp_path / "one", 1, seed=3, device="cpu")
    one, many = fastbody.open_dataset(tmp_path / "one"), fastbody.open_dataset(dataset)
    assert one["image"].shape[0] == 1 and "vertices" not in one
    assert np.array_equal(one["image"][0], many["image"][0])
    assert fastbody.preview_dataset(tmp_path / "one").width > 1000


def test_an_existing_dataset_is_replaced_only_on_request_and_other_files_stay(tmp_path, dataset):
    path = shutil.copytree(dataset, tmp_path / "copy")
    (path / "notes.txt").write_text("mine")
    before = files(path)
    for n, overwrite, message in ((2, False, "--overwrite replaces"), (0, True, "n must be")):
        with pytest.raises(fastbody.UsageError, match=message):
            fastbody.synthesize(path, n, overwrite=overwrite)
        assert files(path) == before
    fastbody.synthesize(path, 2, overwrite=True)
    fastbody.synthesize(tmp_path / "fresh", 2)
    assert files(path) == files(tmp_path / "fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("kind", ["photos", "zarr", "file"])
def test_overwrite_leaves_anything_else_alone(tmp_path, kind):
    path = tmp_path / "mine"
    if kind == "zarr":
        zarr.create_group(path).create_array("image", data=np.arange(5))
    elif kind == "photos":
        (path / "image").mkdir(parents=True)
        (path / "image" / "cat.jpg").write_text("cat")
    else:
        path.write_text("text")
    before = files(tmp_path)
    with pytest.raises(fastbody.UsageError, match="not a fastbody dataset"):
        fastbody.synthesize(path, 2, overwrite=True)
    assert files(tmp_path) == before


def test_a_dataset_that_was_damaged_later_is_refused(tmp_path, dataset):
    path = shutil.copytree(dataset, tmp_path / "copy")
    (path / "dimensions" / "c.0.0").write_bytes((path / "dimensions" / "c.0.0").read_bytes()[:-9])
    with pytest.raises(fastbody.FastbodyError, match="dimensions is damaged"):
        fastbody.open_dataset(path).summary()
    (path / "image" / "c.1.0.0.0").unlink()
    with pytest.raises(fastbody.FastbodyError, match="image lacks 1 of its 2 files"):
        fastbody.open_dataset(path)
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["format_version"] = 99
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(fastbody.FastbodyError, match="format version 99"):
        fastbody.open_dataset(path)
