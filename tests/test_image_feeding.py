"""The torch dataset, the batches, and the kernels that frame a body."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

import fastbody
from fastbody.learn.dimensions.feeding import endless_batches
from fastbody_kernels.windows import find_boxes, resample
from helpers import SEEDS


@given(SEEDS)
def test_windows_agree_with_grid_sample(device, seed):
    random = torch.Generator().manual_seed(seed)
    images = torch.randint(256, (3, 13, 13), generator=random, dtype=torch.uint8)
    windows = torch.rand((3, 4), generator=random) * 20 - 3
    turns = torch.zeros(3, 2, 3)
    turns[:, [0, 1], [0, 1]] = (windows[:, 2:] - windows[:, :2]) / 13
    turns[..., 2] = (windows[:, 2:] + windows[:, :2]) / 13 - 1
    grid = F.affine_grid(turns, [3, 1, 7, 9], align_corners=False)
    wanted = F.grid_sample(images[:, None].float(), grid, "bilinear", "border", False)[:, 0]
    assert torch.allclose(
        resample(images.to(device), windows.to(device), 7, 9).cpu(), wanted, atol=0.01
    )


def test_a_box_holds_the_edges_and_ignores_a_gradient(device):
    images = (torch.arange(20, device=device) * 5).byte().expand(2, 20, 20).clone()
    images[0, 3:11, 5:8] = 200
    assert find_boxes(images, 16).tolist() == [[5, 3, 8, 11], [0, 0, 20, 20]]


@pytest.mark.parametrize(
    ("options", "meshes", "views"),
    [
        ({"sex": "Male", "pose": 1, "distance": 5}, slice(3, None, 4), [1]),
        ({"pose": 0, "distance": "sparse"}, slice(0, None, 2), [0, 1, 2]),
        ({"distance": "dense"}, slice(None), [3, 4, 5]),
    ],
)
def test_a_loaders_workers_give_the_selected_images(dataset, options, meshes, views):
    images, stored = fastbody.ImageDataset(dataset, **options), fastbody.open_dataset(dataset)
    loader = torch.utils.data.DataLoader(images, batch_size=50, num_workers=1, timeout=100)
    image, distance, dimensions = (torch.cat(part).numpy() for part in zip(*loader, strict=True))
    assert np.array_equal(image[:, 0], stored["image"][meshes][:, views].reshape(-1, 200, 200))
    assert np.array_equal(distance, stored["distance"][meshes][:, views].ravel())
    assert np.array_equal(dimensions, stored["dimensions"][meshes].repeat(len(views), 0))
    assert np.array_equal(images[-1].image, image[-1])


@pytest.mark.parametrize("memory", [None, 0.005])
def test_each_epoch_has_every_image_once_in_a_new_order(dataset, device, memory):
    images = fastbody.ImageDataset(dataset, distance="dense")
    batches, orders = images.batches(50, device=device, memory=memory), []
    for _ in range(2):
        epoch = list(batches)
        assert [len(batch.image) for batch in epoch] == [50] * 7 + [43] and len(batches) == 8
        image, distance, dimensions = (torch.cat(p).cpu().numpy() for p in zip(*epoch, strict=True))
        assert epoch[0].image.device.type == device
        rows = np.argsort(images.distance)[np.argsort(np.argsort(distance))]
        assert np.array_equal(distance, images.distance[rows])
        assert np.array_equal(image, images.read(rows).image)
        assert np.array_equal(dimensions, images.dimensions[rows])
        orders.append(rows)
    assert (orders[0] == orders[1]).mean() < 0.1


def test_a_stream_gives_new_subjects_of_the_selected_kind(dataset, device):
    images = fastbody.ImageDataset(dataset, sex="female", pose=1, distance=6)
    batches = endless_batches(images, fastbody.load_body_model(device), 16, 0)
    image, distance, dimensions = map(torch.cat, zip(*batches, *batches, strict=True))
    heights = dimensions[:, 1].cpu().numpy()
    assert len(set(heights) - set(images.dimensions[:, 1])) == 2 * len(images)
    assert (distance == 6).all() and heights.mean() < 1.66
    spans = (image[:, 0] != 207).any(2).sum(1).cpu().numpy()
    assert np.corrcoef(spans, heights)[0, 1] > 0.98 and (image[..., :65] == 207).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"distance": 3}, "Its distances are 4.0"), ({"sex": "x"}, "sex must"), ({"pose": 2}, "pose")],
)
def test_a_selection_without_images_is_refused(dataset, options, message):
    with pytest.raises(fastbody.UsageError, match=message):
        fastbody.ImageDataset(dataset, **options)
