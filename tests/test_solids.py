import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fastbody_kernels.areas import areas_and_volumes
from fastbody_kernels.components import components
from fastbody_kernels.crossings import find_crossings, thicknesses
from fastbody_kernels.partition import partition
from fastbody_kernels.remesh import remesh
from fastbody_kernels.smoothing import smooth
from fastbody_kernels.solids import fill_solids
from fastbody_kernels.voxels import count_voxels
from fastbody_kernels.walls import Walls, locate
from helpers import SEEDS, blob, surfaces_of, tensor

PITCH = 0.02


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def ball(radius=0.3):
    return trimesh.creation.icosphere(3, radius)


def blobs(seed):
    return [blob(seed + number, size) for number, size in enumerate((1, 2, 0))]


def meshes_of(surfaces):
    vertices, faces = surfaces.vertices.cpu().numpy(), surfaces.faces.cpu().numpy()
    return [
        trimesh.Trimesh(vertices, faces[start : start + size] + first, process=False)
        for first, start, size in surfaces.ranges.tolist()
    ]


def inside(mesh, points):
    """By winding number, which unlike a ray has no unlucky directions."""
    rays = (mesh.triangles - points[:, None, None]).reshape(-1, 3, 3).swapaxes(0, 1)
    a, b, c = rays / np.linalg.norm(rays, axis=2, keepdims=True)
    cosines = 1 + (a * b + b * c + c * a).sum(1)
    angles = np.arctan2((a * np.cross(b, c)).sum(1), cosines)
    return angles.reshape(len(points), -1).sum(1) > np.pi


def random_walls(seed, scenes, device):
    lines = np.random.default_rng([seed, 2]).normal(size=(scenes, 2, 4, 3)) * [1, 1, 0.1]
    return lines, Walls(tensor(lines, device), 0.07)


def wall_values(lines, points):
    levels = np.arange(lines.shape[1]) * 0.07
    a, b, c = ([np.interp(points[:, 1], levels, wall[:, i]) for wall in lines] for i in range(3))
    return (np.array(a) * points[:, 0] + np.array(b) * points[:, 2] + c).T


def regions_of(values):
    return np.c_[values > 0, np.ones(len(values))].argmax(1)


@pytest.mark.parametrize("axis", range(3))
def test_lines_through_edges_and_vertices_cross_once(device, axis):
    cube = box([1, 1, 1], [5, 5, 5]).subdivide().subdivide()
    surfaces = surfaces_of([cube, box([2, 2, 2], [4, 4, 4])], device)
    found = find_crossings(surfaces, axis, (7, 7))
    assert found.lines[:, 0].bincount().tolist() == [32, 8]
    assert set(found.depths[found.lines[:, 3] == 1].tolist()) == {5, 4}
    assert thicknesses(surfaces, axis, (7, 7)).sum((1, 2)).tolist() == [64, 8]


def test_crossings_outgrow_their_first_room_and_keep_to_the_grid(device):
    slabs = trimesh.util.concatenate([box([-9, -9, z], [9, 9, z + 0.5]) for z in range(5)])
    assert thicknesses(surfaces_of([slabs], device), 2, (2, 3)).tolist() == [[[2.5] * 3] * 2]


@given(SEEDS)
def test_a_closed_surface_is_left_as_often_as_entered(device, seed):
    meshes = blobs(seed)
    for mesh in meshes:  # on whole coordinates, so that most lines meet a tie
        mesh.vertices = np.rint(mesh.vertices * 15 + 8)
    for axis in range(3):
        found = find_crossings(surfaces_of(meshes, device), axis, (17, 17))
        signs = found.lines[:, 3].cpu().numpy()
        assert len(signs) > 100
        assert not np.bincount(found.numbers((17, 17)).cpu(), signs).any()


def test_solids_hold_the_points_that_trimesh_contains(device):
    meshes = [ball(4.3).apply_translation([5.1, 6.2, 7.3]), box([0.5, 1.5, 2.5], [3.5, 9.5, 4.5])]
    surfaces, shapes = surfaces_of(meshes, device), [(12, 13), (11, 13), (11, 12)]
    solids = fill_solids([find_crossings(surfaces, *s) for s in enumerate(shapes)], (2, 11, 12, 13))
    for mesh, solid in zip(meshes, solids.cpu().numpy(), strict=True):
        assert (solid.ravel() == mesh.contains(np.indices(solid.shape).reshape(3, -1).T)).all()


@settings(max_examples=4)
@given(SEEDS)
def test_remeshing_is_closed_and_stays_near_each_surface_of_a_batch(device, seed):
    soups = blobs(seed)
    nets = remesh(surfaces_of(soups, device), PITCH)
    owners = nets.owners.cpu().numpy()
    for number, (soup, net) in enumerate(zip(soups, meshes_of(nets.surfaces), strict=True)):
        assert sorted(map(tuple, net.edges.tolist())) == sorted(
            zip(*net.edges.T[::-1], strict=True)
        )
        assert np.array_equal(np.unique(net.faces), np.flatnonzero(owners == number))
        assert net.volume == pytest.approx(soup.volume, rel=0.015)
        _, gaps, _ = soup.nearest.on_surface(net.vertices[owners == number][::40])
        assert gaps.max() < PITCH / 2
    assert nets.guessed.max() < 0.001
    assert (nets.owners[nets.neighbours] == nets.owners[:, None]).all()


def test_remeshing_ignores_inner_surfaces_and_flipped_faces_and_counts_overlaps_once(device):
    plain, flipped = ball(), ball()
    flipped.faces[::3] = flipped.faces[::3, ::-1]
    left, right = box([-0.31] * 3, [0.11, 0.31, 0.31]), box([-0.11, -0.31, -0.31], [0.31] * 3)
    soups = [plain, flipped, plain + ball(0.2), left + right, box([-0.31] * 3, [0.31] * 3)]
    _, volumes = areas_and_volumes(remesh(surfaces_of(soups, device), PITCH).surfaces)
    assert volumes.tolist() == pytest.approx([plain.volume] * 3 + [0.62**3] * 2, rel=0.005)
    assert volumes.tolist() == pytest.approx(volumes[[0, 0, 0, 4, 4]].tolist(), rel=1e-5)


def test_remeshing_closes_a_hole_and_tells_how_much_it_guessed(device):
    holed = ball()
    holed.update_faces(holed.triangles_center @ trimesh.unitize([1, 2, 3]) < 0.29)
    nets = remesh(surfaces_of([holed, ball()], device), PITCH)
    assert meshes_of(nets.surfaces)[0].volume == pytest.approx(ball().volume, rel=0.01)
    lost = 1 - holed.area / ball().area
    assert nets.guessed[1] < 0.001 < lost < nets.guessed[0] < 2 * lost


def test_a_soup_too_small_for_the_grid_gives_no_faces_and_is_all_guessed(device):
    speck = box([0.001] * 3, [0.002] * 3)
    for soups in ([speck], [speck, ball()]):
        nets = remesh(surfaces_of(soups, device), PITCH)
        assert (nets.surfaces.ranges[0, 2], nets.guessed[0]) == (0, 1)


def test_smoothing_follows_its_formula_and_leaves_its_input_alone(device):
    nets = remesh(surfaces_of(blobs(1), device), 0.05)
    vertices, rings = nets.surfaces.vertices, nets.neighbours.cpu().numpy()
    before = wanted = vertices.cpu().numpy().copy()
    for pull in (0.5, -0.53, 0.3):
        wanted = wanted + pull / 4 * (wanted[rings] - wanted[:, None]).sum(1)
    found = smooth(vertices, nets.neighbours, (0.5, -0.53, 0.3))
    np.testing.assert_allclose(found.cpu(), wanted, atol=1e-6)
    assert np.array_equal(vertices.cpu(), before)
    links = {(one, other) for one, ring in enumerate(rings.tolist()) for other in ring}
    edges = set(map(tuple, nets.surfaces.faces[:, [0, 1, 1, 2, 2, 0]].view(-1, 2).tolist()))
    assert {(one, other) for one, other in links if one != other} <= edges
    assert (rings != np.arange(len(rings))[:, None]).sum(1).mean() == pytest.approx(4, abs=0.05)


@given(SEEDS)
def test_walls_are_linear_between_their_heights_and_hold_beyond(device, seed):
    lines, walls = random_walls(seed, 3, device)
    points = np.random.default_rng(seed).uniform(-0.4, 0.4, (60, 3))
    scenes = torch.arange(3, dtype=torch.int32, device=device).repeat_interleave(20)
    values, regions = locate(tensor(points, device), scenes, walls)
    wanted = np.concatenate(list(map(wall_values, lines, np.split(points, 3))))
    np.testing.assert_allclose(values.cpu(), wanted, atol=2e-6)
    assert np.array_equal(regions.cpu(), regions_of(values.cpu().numpy()))


def test_walls_are_never_read_past_their_ends(device):
    points = tensor([[1, y, 0] for y in (np.nan, np.inf, -np.inf, 0)], device)
    scenes = torch.zeros(4, dtype=torch.int32, device=device)
    for heights in (1, 2):
        lines = tensor([[[[2, 0, 1]] * heights], [[[np.nan] * 3] * heights]], device)
        assert locate(points, scenes, Walls(lines, 0.1))[0].flatten().tolist() == [3] * 4


@settings(max_examples=6)
@given(SEEDS)
def test_voxels_are_those_whose_centres_are_inside(device, seed):
    meshes, pitch = [blob(seed, 1), blob(seed + 1, 0)], 0.07
    lines, walls = random_walls(seed, 2, device)
    centres = (np.indices((14, 14, 14)).reshape(3, -1).T - 6.5) * pitch
    counts = count_voxels(surfaces_of(meshes, device), walls, pitch).tolist()
    for mesh, own, found in zip(meshes, lines, counts, strict=True):
        regions = regions_of(wall_values(own, centres[inside(mesh, centres)]))
        assert found == np.bincount(regions, minlength=3).tolist()


def test_voxels_of_a_box_between_walls_that_run_along_the_rows(device):
    lines = tensor([[[[0, 1, -0.1]] * 2, [[0, -1, -0.2]] * 2, [[-1, 0, 0]] * 2]], device)
    surfaces = surfaces_of([box([-0.1, 0, -0.4], [0.3, 0.5, 0.4])], device)
    counts = count_voxels(surfaces, Walls(lines, 1.0), 0.005)
    assert counts.tolist() == [[80 * 100 * 60, 80 * 100 * 40, 20 * 100 * 60, 60 * 100 * 60]]


def split(meshes, walls, device):
    owners = np.repeat(range(len(meshes)), [len(mesh.vertices) for mesh in meshes])
    owners = torch.tensor(owners, dtype=torch.int32, device=device)
    return partition(surfaces_of(meshes, device), owners, walls)


@given(SEEDS)
def test_pieces_add_up_to_the_whole(device, seed):
    meshes = blobs(seed)
    found = split(meshes, random_walls(seed, 3, device)[1], device)
    areas, volumes = (sums.view(3, 3).sum(1).tolist() for sums in areas_and_volumes(found.pieces))
    assert areas == pytest.approx([mesh.area for mesh in meshes], rel=1e-5)
    assert volumes == pytest.approx([mesh.volume for mesh in meshes], rel=1e-5)


@given(SEEDS)
def test_one_wall_cuts_as_trimesh_does(device, seed):
    meshes, turn = blobs(seed), seed % 360
    normal = np.array([np.cos(turn), 0, np.sin(turn)])
    lines = tensor([[[[normal[0], normal[2], -0.05]] * 2]] * 3, device)
    found = split(meshes, Walls(lines, 1.0), device)
    areas, lengths = areas_and_volumes(found.pieces)[0], found.rims.diff(dim=1).norm(dim=2)
    for number, mesh in enumerate(meshes):
        front = trimesh.intersections.slice_faces_plane(
            mesh.vertices, mesh.faces, normal, normal * 0.05
        )
        assert areas[2 * number].item() == pytest.approx(trimesh.Trimesh(*front[:2]).area, rel=1e-5)
        own = found.sides[:, 1] // 2 == number
        rim = mesh.section(normal, normal * 0.05).length
        assert lengths[own].sum().item() == pytest.approx(rim, rel=1e-5)
    assert (found.sides[:, 1] == found.sides[:, 2] ^ 1).all()
    behind = np.concatenate([2 * n + (m.vertices @ normal <= 0.05) for n, m in enumerate(meshes)])
    assert np.array_equal(found.groups.cpu(), behind)


@given(SEEDS)
def test_components_are_scipys_and_are_named_by_their_lowest_node(device, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 3000, (rng.integers(0, 2000), rng.integers(2, 5)), dtype=np.int32)
    links = rows[:, :-1].ravel(), rows[:, 1:].ravel()
    _, labels = connected_components(coo_array((np.ones(links[0].size), links), (3000, 3000)))
    found = components(3000, torch.tensor(rows, device=device))
    assert np.array_equal(found.cpu(), np.unique(labels, return_index=True)[1][labels])


def test_a_batch_whose_grids_would_overflow_an_index_is_refused(device):
    with pytest.raises(ValueError, match="too many for one batch"):
        remesh(surfaces_of([trimesh.creation.box([1, 1, 1])] * 3, device), 0.001)
