import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from scipy.spatial.distance import cdist
from trimesh.curvature import discrete_gaussian_curvature_measure
from trimesh.intersections import mesh_plane

from fastbody_kernels.areas import areas_and_volumes, vertex_normals
from fastbody_kernels.curvature import Balls, angle_defects
from fastbody_kernels.extents import reach, widths
from fastbody_kernels.nearest import MOST_TARGETS, nearest
from fastbody_kernels.sections import Planes, trace_sections
from fastbody_kernels.sums import add_up
from helpers import SEEDS, blob, direction, surfaces_of, tensor


def blobs(seed):
    return [blob(seed + number, size) for number, size in enumerate((1, 2, 0))]


def numbered(sizes, device):
    return torch.tensor(np.repeat(range(len(sizes)), sizes), dtype=torch.int32, device=device)


@given(SEEDS)
def test_areas_volumes_and_angle_defects_agree_with_trimesh(device, seed):
    meshes = blobs(seed)
    surfaces = surfaces_of(meshes, device)
    areas, volumes = areas_and_volumes(surfaces)
    assert areas.tolist() == pytest.approx([mesh.area for mesh in meshes], rel=1e-6)
    assert volumes.tolist() == pytest.approx([mesh.volume for mesh in meshes], rel=1e-6)
    wanted = np.concatenate([mesh.vertex_defects for mesh in meshes])
    np.testing.assert_allclose(angle_defects(surfaces).cpu(), wanted, atol=3e-6)


def test_defects_add_up_as_gauss_and_bonnet_say_even_with_collapsed_faces(device):
    collapsed = blob(1)
    collapsed.vertices[collapsed.faces[0]] = collapsed.vertices[collapsed.faces[0, 0]]
    meshes = [blob(0, 4), trimesh.creation.torus(0.3, 0.1), trimesh.creation.box(), collapsed]
    defects = angle_defects(surfaces_of(meshes, device)).split([len(m.vertices) for m in meshes])
    turns = [part.sum().item() / (2 * np.pi) for part in defects]
    assert turns == pytest.approx([2, 0, 2, 2], abs=3e-4)
    assert defects[2].tolist() == pytest.approx([np.pi / 2] * 8, abs=1e-6)


@pytest.mark.parametrize("by_columns", [False, True])
def test_vertex_normals_are_a_third_of_their_faces(device, by_columns):
    meshes = blobs(5)
    surfaces = surfaces_of(meshes, device)
    if by_columns:
        surfaces = surfaces.at(surfaces.vertices.T.contiguous().T)
    wanted = np.concatenate([mesh.faces_sparse @ mesh.triangles_cross / 6 for mesh in meshes])
    np.testing.assert_allclose(vertex_normals(surfaces).cpu(), wanted, atol=1e-7)


@given(SEEDS)
def test_ball_curvature_agrees_with_trimesh_within_each_group(device, seed):
    meshes, rng = blobs(seed), np.random.default_rng(seed)
    surfaces, radius = surfaces_of(meshes, device), rng.uniform(0.05, 0.3)
    groups = numbered([len(mesh.vertices) for mesh in meshes], device)
    balls = Balls(surfaces.vertices, angle_defects(surfaces), groups, 3, radius)
    centres = np.array([rng.choice(m.vertices, 20) + rng.normal(0, 0.03, (20, 3)) for m in meshes])
    found = balls.sums(tensor(centres.reshape(-1, 3), device), numbered([20] * 3, device))
    wanted = [
        discrete_gaussian_curvature_measure(*pair, radius)
        for pair in zip(meshes, centres, strict=True)
    ]
    np.testing.assert_allclose(found.cpu(), np.ravel(wanted), atol=1e-4)


def test_a_ball_on_a_sphere_holds_the_area_of_its_cap(device):
    sphere = trimesh.creation.icosphere(5)
    surfaces, groups = surfaces_of([sphere], device), numbered([len(sphere.vertices)], device)
    balls = Balls(surfaces.vertices, angle_defects(surfaces), groups, 1, 0.5)
    found = balls.sums(surfaces.vertices[::50], groups[::50])
    assert found.tolist() == pytest.approx([np.pi * 0.5**2] * len(found), rel=0.03)


def test_balls_do_not_see_points_that_wrap_around_onto_their_columns(device):
    points = tensor([[x, y, 0] for x in range(-70, 70) for y in (-32, 0, 32)], device)
    groups = numbered([len(points)], device)
    balls = Balls(points, torch.ones_like(points[:, 0]), groups, 1, 1.0)
    centres = tensor([[0, 0, 0], [-32.5, 32, 0], [0, 0, 2], [np.nan] * 3], device)
    assert balls.sums(centres, groups[:4]).tolist() == [3, 2, 0, 0]


@pytest.mark.parametrize("count", [1, 37, MOST_TARGETS])
def test_the_nearest_target_is_found_to_three_digits(device, count):
    rng = np.random.default_rng(count)
    queries, targets = rng.normal(size=(2, 50, 6)), rng.normal(size=(2, count, 6))
    queries[:, 0] = targets[:, -1]
    found = nearest(tensor(queries, device), tensor(targets, device)).cpu().numpy()
    for chosen, gaps in zip(found, map(cdist, queries, targets), strict=True):
        np.testing.assert_allclose(gaps[range(50), chosen], gaps.min(1), rtol=5e-4)


def test_nearest_stays_in_range_for_nan_and_refuses_too_many_targets(device):
    queries = tensor([[[np.nan] * 6, [-np.nan] * 6]], device)
    assert set(nearest(queries, queries.new_ones((1, 3, 6))).flatten().tolist()) <= {0, 1, 2}
    with pytest.raises(ValueError, match="targets"):
        nearest(queries, queries.new_ones((1, MOST_TARGETS + 1, 6)))


@given(SEEDS)
def test_sums_by_group_do_not_depend_on_order(device, seed):
    rng = np.random.default_rng(seed)
    values = tensor(rng.normal(size=(500, 2)) * 10 ** rng.uniform(-4, 4, (500, 1)), device)
    groups, order = torch.tensor(rng.integers(0, 4, 500), device=device), rng.permutation(500)
    found = add_up(values, groups, 5)
    wanted = torch.stack([values[groups == group].double().sum(0) for group in range(5)])
    np.testing.assert_allclose(found.cpu(), wanted.cpu(), rtol=2e-7, atol=1e-6)
    assert torch.equal(found, add_up(values[order], groups[order], 5))


@given(SEEDS)
def test_reach_and_widths_are_the_ends_of_a_projection(device, seed):
    meshes, ways = blobs(seed), np.array([direction(seed + number) for number in range(3)])
    found = torch.stack(reach(surfaces_of(meshes, device), tensor(ways, device)), 1)
    along = [mesh.vertices @ way for mesh, way in zip(meshes, ways, strict=True)]
    np.testing.assert_allclose(found.cpu(), [[a.min(), a.max()] for a in along], atol=1e-6)
    for size, tolerance in ((1, 3e-6), (570, 3e-4)):
        points = np.random.default_rng(seed).uniform(-size, size, (2, 41, 3))
        found = widths(tensor(points, device), tensor([ways, -ways[::-1]], device))
        wanted = np.ptp(points @ np.array([ways, ways[::-1]]).mT, axis=1)
        np.testing.assert_allclose(found.cpu(), wanted, atol=tolerance)


@given(SEEDS)
def test_traced_segments_are_trimeshs_and_run_counter_clockwise(device, seed):
    meshes, normal = [blob(seed, 0), blob(seed + 1, 2)], direction(seed)
    offsets = [[-0.05, 0.1, np.inf], [-0.1, 0.01, 0.12]]
    planes = Planes(*(tensor(x, device) for x in ([[0, 0, 0]] * 2, [normal] * 2, offsets)))
    found = trace_sections(surfaces_of(meshes, device), planes)
    segments, sources = (values.cpu().numpy() for values in found)
    assert not (sources[:, :2] == [0, 2]).all(1).any()
    for surface, plane in np.argwhere(np.isfinite(offsets)):
        origin = normal * offsets[surface][plane]
        lines, faces = mesh_plane(meshes[surface], normal, origin, return_faces=True)
        own = np.flatnonzero((sources[:, :2] == [surface, plane]).all(1))
        own = own[sources[own, 2].argsort()]
        assert sources[own, 2].tolist() == sorted(faces)
        np.testing.assert_allclose(segments[own].mean(1), lines[faces.argsort()].mean(1), atol=2e-5)
        assert np.cross(segments[own, 0], segments[own, 1]).sum(0) @ normal > 0


def test_tracing_outgrows_its_first_room(device):
    tube = trimesh.creation.cylinder(0.5, 1, sections=400)
    planes = Planes(*(tensor([x], device) for x in ([0, 0, 0], [0, 0, 1], [0.1])))
    segments, _ = trace_sections(surfaces_of([tube], device), planes)
    assert len(segments) == 800
    assert segments.diff(dim=1).norm(dim=2).sum().item() == pytest.approx(np.pi, rel=2e-5)
