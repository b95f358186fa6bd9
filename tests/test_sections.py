import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from scipy.spatial import ConvexHull
from trimesh.intersections import mesh_plane

import fastbody
from fastbody_kernels.arcs import face_neighbours, measure_arcs
from fastbody_kernels.sections import Planes, measure_sections, section_segments
from helpers import SEEDS, blob, body_mesh, direction, surfaces_of, tensor

UP = [0.0, 1.0, 0.0]


def sections(mesh, normal, offsets, device):
    planes = Planes(*(tensor([x], device) for x in ([0, 0, 0], normal, offsets)))
    found = measure_sections(surfaces_of([mesh], device), planes, tapes=True)
    return [values[0].cpu().numpy() for values in found]


def trimesh_length(mesh, normal, offset):
    lines = mesh_plane(mesh, normal, np.multiply(normal, offset))
    return np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1).sum()


@given(SEEDS)
def test_length_area_and_tape_agree_with_trimesh_and_qhull(device, seed):
    mesh, normal = blob(seed), direction(seed)
    offsets = np.sort(np.random.default_rng(seed).uniform(-0.14, 0.14, 5))
    for offset, length, area, tape in zip(
        offsets, *sections(mesh, normal, offsets, device), strict=True
    ):
        flat, _ = mesh.section(normal, normal * offset).to_2D()
        assert length == pytest.approx(flat.length, abs=1e-5)
        assert area == pytest.approx(flat.area, abs=1e-6)
        assert tape == pytest.approx(ConvexHull(flat.vertices).area, rel=6e-5)


def test_planes_through_a_bodys_own_vertices_agree_with_trimesh(device):
    mesh = body_mesh(fastbody.sample_bodies(1, seed=4, device="cpu"))
    levels = np.sort(mesh.vertices[::50, 1])
    lengths, *_ = sections(mesh, UP, levels, device)
    assert lengths == pytest.approx([trimesh_length(mesh, UP, y) for y in levels], abs=1e-4)


def test_a_ring_of_edges_in_the_plane_counts_once(device):
    box = trimesh.creation.box([0.5, 1, 0.25]).subdivide().subdivide()
    lengths, areas, tapes = sections(box, UP, [-0.6, -0.5, -0.25, 0, 0.1, 0.5], device)
    assert lengths == pytest.approx([0, 1.5, 1.5, 1.5, 1.5, 0], abs=1e-6)
    assert areas == pytest.approx([0, 0.125, 0.125, 0.125, 0.125, 0], abs=1e-6)
    assert tapes == pytest.approx(lengths, rel=6e-5)
    assert lengths[3] == pytest.approx(trimesh_length(box, UP, 0))


def test_a_hole_subtracts_area_and_a_tape_spans_separate_loops(device):
    frame = trimesh.creation.annulus(0.1, 0.2, 1, sections=4)
    (length,), (area,), (tape,) = sections(frame, [0, 0, 1], [0.1], device)
    assert (length, area, tape) == pytest.approx((1.2 * 2**0.5, 0.06, 0.8 * 2**0.5), rel=6e-5)
    legs = [trimesh.creation.box([0.1, 1, 0.1]).apply_translation([x, 0, 0]) for x in (-0.2, 0.2)]
    (length,), _, (tape,) = sections(legs[0] + legs[1], UP, [0], device)
    assert (length, tape) == pytest.approx((0.8, 1.2), rel=6e-5)


def test_packed_surfaces_of_different_sizes_and_padded_stacks(device):
    meshes = [blob(1, 1), blob(2, 3), blob(3, 2)]
    offsets = [[-0.1, 0, 0.1], [0.05, np.inf, np.inf], [-0.1, -0.099, 0.12]]
    planes = Planes(*(tensor(x, device) for x in ([[0, 0, 0]] * 3, [UP] * 3, offsets)))
    lengths = measure_sections(surfaces_of(meshes, device), planes).lengths.cpu()
    for mesh, levels, found in zip(meshes, offsets, lengths.tolist(), strict=True):
        wanted = [trimesh_length(mesh, UP, y) if y < np.inf else 0 for y in levels]
        assert found == pytest.approx(wanted, abs=1e-5)


def arc(mesh, start, end, normal, device):
    neighbours = torch.tensor(face_neighbours(mesh.faces), device=device)
    ends = (tensor([x], device) for x in (start, end, normal))
    found = measure_arcs(surfaces_of([mesh], device), neighbours, *ends, segments=True)
    drawn = (found.segments[0, :, 0] - found.segments[0, :, 1]).norm(dim=1).nansum()
    return found.lengths.item(), drawn.item()


@pytest.mark.parametrize(
    ("end", "length"),
    [
        ([0.5, 0.15, 0.1], 0.05),
        ([0.5, 0.05, 0.1], 3.95),
        ([0.2, 0.5, 0.1], 0.7),
        ([-0.5, -0.5, 0.1], 2.4),
    ],
)
def test_arcs_run_counter_clockwise_between_points_inside_faces(device, end, length):
    found = arc(trimesh.creation.box(), [0.5, 0.1, 0.1], end, [0, 0, 1], device)
    assert found == pytest.approx((length, length), abs=1e-6)


@given(SEEDS)
def test_the_two_arcs_between_two_points_make_up_their_loop(device, seed):
    mesh, normal = blob(seed), direction(seed)
    loop = max(mesh.section(normal, [0, 0, 0]).discrete, key=len)
    start, end = 0.3 * loop[0] + 0.7 * loop[1], loop[len(loop) // 3]
    total = sum(arc(mesh, start, end, sign * normal, device)[0] for sign in (1, -1))
    assert total == pytest.approx(np.linalg.norm(np.diff(loop, axis=0), axis=1).sum(), abs=1e-5)


def test_there_is_no_arc_between_separate_loops_or_without_a_section(device):
    pair = trimesh.creation.box() + trimesh.creation.box().apply_translation([2, 0, 0])
    assert np.isnan(arc(pair, [0.5, 0, 0], [1.5, 0, 0], [0, 0, 1], device)[0])
    assert np.isnan(arc(pair, [0.5, 0, 3], [1.5, 0, 3], [0, 0, 1], device)[0])


def test_segments_are_trimeshs(device):
    mesh, normal = blob(5), direction(5)
    plane = tensor([[0, 0, 0]], device), tensor([normal], device)
    segments = section_segments(surfaces_of([mesh], device), *plane)[0].cpu().numpy()
    lines, faces = mesh_plane(mesh, normal, [0, 0, 0], return_faces=True)
    assert np.flatnonzero(np.isfinite(segments[:, 0, 0])).tolist() == sorted(faces)
    assert segments[faces].mean(1) == pytest.approx(lines.mean(1), abs=1e-6)


def test_wrong_tensors_are_refused_before_any_launch(device):
    planes = Planes(*(tensor(x, device) for x in ([[0, 0, 0]] * 2, [UP], [[0.0]])))
    with pytest.raises(ValueError, match=r"origins must be torch.float32 \[1, 3\]"):
        measure_sections(surfaces_of([blob(0)], device), planes)
