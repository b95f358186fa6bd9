import numpy as np
import pytest
import trimesh
from hypothesis import given

from fastbody_kernels.extents import bounds, lowest_in_ball
from fastbody_kernels.rays import first_hits
from helpers import SEEDS, blob, direction, surfaces_of, tensor


def cast(mesh, origins, directions, device, **options):
    surfaces = surfaces_of([mesh], device).repeat(len(origins))
    found = first_hits(surfaces, tensor(origins, device), tensor(directions, device), **options)
    return [values.cpu().numpy() for values in found]


@given(SEEDS)
def test_first_hits_agree_with_trimesh(device, seed):
    mesh, heading = blob(seed), direction(seed)
    origins = np.random.default_rng(seed).uniform(-0.05, 0.05, (8, 3)) - heading
    points, faces = cast(mesh, origins, [heading * 3] * 8, device)
    wanted, rays, hit = mesh.ray.intersects_location(origins, [heading] * 8, multiple_hits=False)
    assert points[rays] == pytest.approx(wanted, abs=1e-5)
    assert faces[rays].tolist() == hit.tolist()
    assert len(rays) == 8


@given(SEEDS)
def test_no_ray_slips_through_a_vertex_or_an_edge(device, seed):
    mesh = blob(seed)
    targets = np.r_[mesh.vertices, mesh.vertices[mesh.edges_unique].mean(1)]
    points, _ = cast(mesh, 0 * targets, targets, device, leaving=True)
    assert points == pytest.approx(targets, abs=1e-5)


def test_leaving_passes_through_entries_and_a_miss_is_nan(device):
    box, origins, along = trimesh.creation.box(), [[-2, 0.1, 0], [2, 0, 0]], [[1, 0, 0]] * 2
    assert cast(box, origins, along, device)[0][0] == pytest.approx([-0.5, 0.1, 0])
    points, faces = cast(box, origins, along, device, leaving=True)
    assert points[0] == pytest.approx([0.5, 0.1, 0])
    assert np.isnan(points[1]).all() and faces[1] == -1


def test_lowest_point_in_a_ball_has_its_closed_form(device):
    centres = [[0.5, 0.2, 0.1], [0.6, 0.2, 0.1], [0.5, -0.45, 0.1], [0.6, 0, 0.6], [2, 0, 0]]
    box = surfaces_of([trimesh.creation.box()], device).repeat(5)
    lowest = lowest_in_ball(box, tensor(centres, device), tensor([0.2] * 5, device))
    assert lowest.tolist() == pytest.approx(
        [0, 0.2 - 0.03**0.5, -0.5, -(0.02**0.5), np.inf], abs=1e-6
    )


def test_bounds(device):
    points = np.random.default_rng(0).normal(size=(3, 1001, 3)).astype(np.float32)
    low, high = bounds(tensor(points, device))
    assert np.array_equal(low.cpu(), points.min(1)) and np.array_equal(high.cpu(), points.max(1))
