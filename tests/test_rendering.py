import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings

import fastbody
from fastbody.render.look import BACKGROUND
from fastbody_kernels.projection import project
from fastbody_kernels.raster import Fragments, Rasterizer
from fastbody_kernels.shading import shade
from helpers import SEEDS, blob, faces_of, tensor

FLAT = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]  # x and y are pixels


def screen_of(mesh, camera, size, device):
    return project(
        tensor([mesh.vertices], device), faces_of(mesh, device), tensor([[camera]], device), size
    )


def picture(screen, fragments, greys):
    out = torch.empty((1, 1, screen.size, screen.size), dtype=torch.uint8, device=greys.device)
    shade(screen, fragments, greys, 200, out)
    return out[0, 0].cpu().numpy().astype(int)


def rectangle(left, top, right, bottom):
    corners = [[left, top, 0], [left, bottom, 0], [right, bottom, 0], [right, top, 0]]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], process=False)


@settings(max_examples=6)
@given(SEEDS)
def test_faces_and_shades_agree_with_ray_casting(device, seed):
    """Two shapes pierce each other, close to the camera and partly outside the image."""
    mesh = blob(seed, 1) + blob(seed + 1, 1).apply_translation([0.2, 0.1, 0.1])
    size, camera = 15, [[20, 0, -7.5, 7.5], [0, -20, -7.5, 7.5], [0, 0, -1, 1]]
    x, y = np.meshgrid(*[((np.arange(2 * size) + 0.5) / 2 - 7.5) / 20] * 2)
    rays = np.stack([x, -y, -np.ones_like(x)], axis=2).reshape(-1, 3)
    points, hit, faces = mesh.ray.intersects_location(
        [[0, 0, 1]] * len(rays), rays, multiple_hits=False
    )
    wanted, weights = np.full(len(rays), -1), np.zeros((len(rays), 3))
    wanted[hit] = faces
    weights[hit] = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)

    screen = screen_of(mesh, camera, size, device)
    ours = Rasterizer()(screen)
    assert (ours.faces(screen).cpu().numpy().ravel() != wanted).sum() <= 1
    greys = np.random.default_rng(seed).uniform(60, 160, len(mesh.vertices))
    levels = np.where(wanted < 0, 200, (weights * greys[mesh.faces[wanted]]).sum(1))
    exact = levels.reshape(size, 2, size, 2).mean((1, 3))
    adopted = Fragments.adopt(
        torch.tensor(wanted, device=device).view(1, 30, 30),
        tensor(weights, device).view(1, 30, 30, 3),
    )
    for fragments in (ours, adopted):
        assert (np.abs(picture(screen, fragments, tensor([greys], device)) - exact) > 1).sum() <= 1


def test_an_edge_through_a_pixel_gives_its_share_of_grey(device):
    screen = screen_of(rectangle(1.5, 1, 4, 2.5), FLAT, 5, device)
    image = picture(screen, Rasterizer()(screen), tensor([[100] * 4], device))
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
    screen = screen_of(sheet, FLAT, 24, device)
    assert (Rasterizer()(screen).faces(screen) >= 0).all()


def test_back_faces_and_faces_behind_the_camera_are_not_drawn(device):
    turned = rectangle(0, 0, 4, 4)
    turned.invert()
    for mesh, camera in ((turned, FLAT), (rectangle(0, 0, 4, 4), -np.array(FLAT))):
        screen = screen_of(mesh, camera, 4, device)
        assert (Rasterizer()(screen).faces(screen) == -1).all()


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
    def blind(screen):
        faces = torch.full((screen.points[..., 0, 0].numel(), 400, 400), -1, device=device)
        return Fragments.adopt(faces, torch.zeros((*faces.shape, 3), device=device))

    bodies = fastbody.sample_bodies(2, device=device)
    assert (fastbody.render_bodies(bodies, rasterizer=lambda: blind) == BACKGROUND).all()


@pytest.mark.parametrize("distances", [[], [0.2], [np.nan], [np.inf], [[4], [5], [6]]])
def test_bad_distances_are_refused(distances):
    with pytest.raises(fastbody.UsageError, match="distances must be"):
        fastbody.render_bodies(fastbody.sample_bodies(2), distances)
