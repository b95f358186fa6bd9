import numpy as np
import pytest
import torch
import trimesh
from hypothesis import assume, given, settings, strategies
from trimesh.ray.ray_triangle import RayMeshIntersector

import fastbody
from fastbody.render.look import BACKGROUND
from fastbody_kernels.lanes import LANES
from fastbody_kernels.projection import NEAR
from fastbody_kernels.raster import nearest_faces
from helpers import SEEDS, blob, picture, screen_of

FLAT = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]  # x and y are pixels


def rectangle(left, top, right, bottom):
    corners = [[left, top, 0], [left, bottom, 0], [right, bottom, 0], [right, top, 0]]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], process=False)


def cast(mesh, size, focal, orthographic=False):
    """Each sample's front face and weights, for a camera at (0, 0, 1) that looks along -z."""
    x, y = np.meshgrid(*[((np.arange(2 * size) + 0.5) / 2 - size / 2) / focal] * 2)
    spread = np.stack([x, -y, 0 * x], axis=2).reshape(-1, 3)
    rays = spread * (not orthographic) + [0, 0, -1]
    starts = spread * orthographic + [0, 0, 1] + NEAR * rays
    points, hit, faces = RayMeshIntersector(mesh).intersects_location(starts, rays)
    order = np.argsort(points[:, 2])  # the nearest is written last
    order = order[(mesh.face_normals[faces] * rays[hit]).sum(1)[order] < 0]
    wanted, weights = np.full(len(rays), -1), np.zeros((len(rays), 3))
    wanted[hit[order]] = faces[order]
    weights[hit[order]] = trimesh.triangles.points_to_barycentric(
        mesh.triangles[faces[order]], points[order]
    )
    return wanted, weights


def check_against_rays(mesh, size, focal, seed, device, orthographic=False):
    half = size / 2
    rows = ([0, half], [0, half]) if orthographic else ([-half, half], [-half, half])
    camera = [[focal, 0, *rows[0]], [0, -focal, *rows[1]], [0, 0, -1, 1]]
    wanted, weights = cast(mesh, size, focal, orthographic)
    screen = screen_of(mesh, camera, size, device, orthographic=orthographic)
    found = nearest_faces(screen).cpu().numpy().ravel()
    assert (wanted >= 0).mean() > 0.2
    assert (np.where(found < 0, -1, found % len(mesh.faces)) != wanted).sum() <= 1

    greys = np.random.default_rng(seed).uniform(60, 160, len(mesh.vertices))
    levels = np.where(wanted < 0, 200, (weights * greys[mesh.faces[wanted]]).sum(1))
    exact = levels.reshape(size, 2, size, 2).mean((1, 3))
    for lanes in {1, LANES[device]}:  # one is what CUDA runs
        screen = screen_of(mesh, camera, size, device, greys, lanes, orthographic=orthographic)
        assert (np.abs(picture(screen) - exact) > 1).sum() <= 1
    return found


@settings(max_examples=6)
@given(SEEDS, strategies.booleans())
def test_faces_and_shades_agree_with_ray_casting(device, seed, orthographic):
    """Two shapes pierce each other, close to the camera and partly outside the image."""
    mesh = blob(seed, 1) + blob(seed + 1, 1).apply_translation([0.2, 0.1, 0.1])
    check_against_rays(mesh, 15, 20, seed, device, orthographic)


@settings(max_examples=6)
@given(SEEDS, strategies.booleans())
def test_faces_that_cross_the_near_plane_are_cut_there(device, seed, orthographic):
    """The camera is inside a room, or in the orthographic case inside a slanted wall of it."""
    room = blob(seed, 1).apply_transform(np.diag([0.1, 0.1, 6, 1]))
    room.apply_translation([0.003, 0.001, 1]).invert()
    focal = 500 if orthographic else 2
    found = check_against_rays(room, 17, focal, seed, device, orthographic)
    assume((found >= len(room.faces)).any())


def test_an_edge_through_a_pixel_gives_its_share_of_grey(device):
    screen = screen_of(rectangle(1.5, 1, 4, 2.5), FLAT, 5, device, [100] * 4)
    image = picture(screen)
    assert image[:4].tolist() == [
        [200] * 5,
        [200, 150, 100, 100, 200],
        [200, 175, 150, 150, 200],
        [200] * 5,
    ]


@given(SEEDS)
def test_a_mesh_has_no_cracks_even_with_its_vertices_on_samples(device, seed):
    sheet = rectangle(-3.75, -3.75, 28.25, 28.25).subdivide().subdivide().subdivide()
    sheet.vertices += np.random.default_rng(seed).choice([-0.5, 0, 0.3, 0.5], sheet.vertices.shape)
    assert (nearest_faces(screen_of(sheet, FLAT, 24, device)) >= 0).all()


@settings(max_examples=8)
@given(SEEDS)
def test_large_and_cut_faces_leave_no_cracks(device, seed):
    room = blob(seed, 2).apply_scale(10)
    room.apply_translation([0, 0, 0] - room.vertices[seed % 100] * 0.8).invert()
    camera = [[100, 0, -256, 0], [0, -100, -256, 0], [0, 0, -1, 0]]
    screen = screen_of(room, camera, 512, device, lanes=LANES[device])
    assert not picture(screen).any()


def test_back_faces_and_faces_behind_the_camera_are_not_drawn(device):
    turned = rectangle(0, 0, 4, 4)
    turned.invert()
    for mesh, camera in ((turned, FLAT), (rectangle(0, 0, 4, 4), -np.array(FLAT))):
        screen = screen_of(mesh, camera, 4, device)
        assert (nearest_faces(screen) == -1).all()


def test_bodies_agree_with_llvmpipe(device):
    pytest.importorskip("moderngl")
    from bench.peers.llvmpipe import LlvmpipeRenderer

    bodies, distances = fastbody.sample_bodies(4, device=device), np.array([4, 5.5, 7.2])
    render = LlvmpipeRenderer(bodies.faces.cpu().numpy())
    for posed in (bodies, bodies.in_pose(1)):
        ours = fastbody.render_bodies(posed, distances).cpu().numpy().astype(int)
        theirs = np.stack(
            [render(vertices, distances) for vertices in posed.vertices.cpu().numpy()]
        )
        either = (ours != BACKGROUND) | (theirs != BACKGROUND)
        assert ((ours != BACKGROUND) & (theirs != BACKGROUND)).sum() >= 0.995 * either.sum()
        assert (np.abs(ours - theirs)[either] <= 1).mean() >= 0.99


def test_the_camera_is_the_papers():
    matrix = fastbody.Camera().matrices(torch.tensor(5.0))
    on_axis, beside = [0, -5 * np.tan(np.radians(5)), 0, 1], [1, 0, 0, 1]
    seen = torch.tensor([on_axis, beside], dtype=torch.float32) @ matrix.T
    wanted = [
        [100, 100],
        [100 + 375 / 5 / np.cos(np.radians(5)), 100 - 375 * np.tan(np.radians(5))],
    ]
    assert (seen[:, :2] / seen[:, 2:]).numpy() == pytest.approx(np.array(wanted), abs=1e-3)


def test_images_have_the_papers_look(device):
    images = fastbody.render_bodies(fastbody.sample_bodies(32, device=device)).cpu()
    assert images.shape == (32, 3, 200, 200) and images.dtype == torch.uint8
    assert (images[..., [0, -1], :] == 207).all() and (images[..., [0, -1]] == 207).all()
    body = images[images != 207].float()
    assert abs(body.median() - 128) <= 3 and ((body >= 110) & (body <= 165)).float().mean() > 0.8


def test_an_image_does_not_depend_on_its_batch(device):
    bodies = fastbody.sample_bodies(40, pose=1, device=device)
    distances = torch.linspace(2, 8, 40 * 15).view(40, 15)
    together = fastbody.render_bodies(bodies, distances)
    assert torch.equal(
        together[37, 14], fastbody.render_bodies(bodies[37], distances[37, 14])[0, 0]
    )


def test_another_rasterizer_plugs_in(device):
    def number(screen, images, view):
        images[:, view, 0] = screen.meshes + view

    bodies = fastbody.sample_bodies(2, device=device)
    images = fastbody.render_bodies(bodies, rasterizer=lambda: number)
    assert (images[:, :, 1:] == BACKGROUND).all() and images[1, :, 0, 0].tolist() == [2, 3, 4]


@pytest.mark.parametrize("distances", [[], [0.02], [np.nan], [np.inf], [[4], [5], [6]]])
def test_bad_distances_are_refused(distances):
    with pytest.raises(fastbody.UsageError, match="distances must be"):
        fastbody.render_bodies(fastbody.sample_bodies(2), distances)
