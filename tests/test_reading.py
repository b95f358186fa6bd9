"""`Dataset.read` gives what zarr-python gives, in any process."""

import multiprocessing
import pickle
import shutil

import numpy as np
import pytest
import torch

import fastbody

INDICES = [
    slice(None),
    slice(120, 400, 3),
    slice(5, 5),
    -1,
    (np.int64(128), 2),
    (slice(126, 130), 1),
    (3, slice(1, 3)),
    [130, 0, 127, 0],
    (slice(0, 2), ..., 2),
    (1, 2, slice(0, 2)),
]


@pytest.mark.parametrize("name", ["image", "vertices"])
def test_it_agrees_with_zarr(dataset, name):
    data = pickle.loads(pickle.dumps(fastbody.open_dataset(dataset)))
    whole = data[name][:]
    for index in INDICES:
        found = data.read(name, index)
        assert found.dtype == whole.dtype and np.array_equal(found, whole[index]), index
    with pytest.raises(IndexError):
        data.read(name, 131)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_read_after_their_parent(dataset):
    data = fastbody.open_dataset(dataset)
    wanted = [(data.read("image", row), data.read("dimensions", row)) for row in (0, 130)]
    loader = torch.utils.data.DataLoader(
        [0, 130],
        collate_fn=lambda rows: (data.read("image", rows[0]), data.read("dimensions", rows[0])),
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    np.testing.assert_equal(list(loader), wanted)


@pytest.mark.parametrize("place", [100, -100])
def test_a_changed_byte_in_an_image_or_in_the_index_is_found(tmp_path, dataset, place):
    file = shutil.copytree(dataset, tmp_path / "copy") / "image" / "c.1.0.0.0"
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)
    with pytest.raises(fastbody.FastbodyError, match="image is damaged"):
        fastbody.open_dataset(tmp_path / "copy").read("image", slice(128, None))
