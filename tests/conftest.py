import os
from pathlib import Path

import hypothesis
import pytest
import torch

import fastbody

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", params=["cpu"] + ["cuda"] * torch.cuda.is_available())
def device(request):
    """Every device that is present."""
    return request.param


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A finished dataset of two shards and an odd size, which tests must not change."""
    path = tmp_path_factory.mktemp("shared") / "bodies.zarr"
    fastbody.synthesize(path, 131, seed=3, meshes=True, device="cpu")
    return path


@pytest.fixture(scope="session")
def outside_data():
    """A folder of public data that is no part of the project, with meshes/ and surveys/ in it."""
    if "FASTBODY_TEST_DATA" not in os.environ:
        pytest.skip("FASTBODY_TEST_DATA is not set")
    return Path(os.environ["FASTBODY_TEST_DATA"])
