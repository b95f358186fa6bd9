"""pytorch3d and kaolin. Each test that needs one runs wherever it is installed."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh

import fastbody
from bench.peers.pytorch3d import agreement, render_whole_images
from fastbody.render.look import BACKGROUND
from fastbody.render.pytorch3d import Pytorch3dRasterizer
from fastbody.scans import kaolin
from fastbody_kernels.raster import Rasterizer
from fastbody_kernels.voxels import count_voxels
from fastbody_kernels.walls import Walls
from helpers import blob, body_mesh, picture, screen_of, surfaces_of, tensor

needs_pytorch3d, needs_kaolin = (
    pytest.mark.skipif(not find_spec(name), reason=f"{name} is not installed")
    for name in ("pytorch3d", "kaolin")
)
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")  # within kaolin
AGREEMENT = 0.995


def test_our_rasterizer_matches_images_that_pytorch3d_made(device):
    """`python -m tools.pytorch3d_reference` makes the file."""
    stored = np.load(Path(__file__).parent / "data/pytorch3d.npz")
    mesh = trimesh.Trimesh(stored["vertices"], stored["faces"], process=False)
    images = [
        picture(screen_of(mesh, camera, 200, device, stored["greys"]), wall=BACKGROUND)
        for camera in fastbody.Camera().matrices(tensor(stored["distances"], "cpu")).numpy()
    ]
    assert (
        agreement(torch.tensor(np.array(images)), torch.from_numpy(stored["images"])) >= AGREEMENT
    )


@pytest.mark.parametrize(
    ("library", "arguments"),
    [("pytorch3d", "synth --renderer pytorch3d"), ("kaolin", "features a.obj --voxelizer kaolin")],
)
def test_a_missing_library_points_to_the_guide(tmp_path, library, arguments):
    (tmp_path / "a.obj").touch()
    hidden = f"import sys; sys.modules[{library!r}] = None; import fastbody_cli.__main__"
    command = [sys.executable, "-c", hidden, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert f"{library} is not installed; docs/backends.md" in result.stderr
    assert [entry.name for entry in tmp_path.iterdir()] == ["a.obj"]


def test_an_unknown_renderer_is_refused(tmp_path):
    with pytest.raises(fastbody.UsageError, match="choose warp or pytorch3d"):
        fastbody.synthesize(tmp_path / "out", 2, renderer="blender")
    assert not (tmp_path / "out").exists()


@needs_pytorch3d
@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_pytorch3d_makes_the_same_dataset(tmp_path, device, monkeypatch, projection):
    scene = fastbody.Scene(distances="0.3, 4:7", projection=projection, background="random")
    for renderer in ("warp", "pytorch3d"):
        fastbody.synthesize(tmp_path / renderer, 4, scene=scene, renderer=renderer, device=device)
        monkeypatch.setattr(Rasterizer, "__call__", None)  # so that only pytorch3d can draw
    ours, theirs = (fastbody.open_dataset(tmp_path / name) for name in ("warp", "pytorch3d"))
    assert theirs.attributes["renderer"] == "pytorch3d"
    assert np.array_equal(ours.read("dimensions"), theirs.read("dimensions"))
    images = [torch.from_numpy(data.read("image")) for data in (ours, theirs)]
    assert agreement(*images) >= AGREEMENT


@needs_pytorch3d
@pytest.mark.parametrize(
    ("shape", "distance", "size"),
    [
        (trimesh.creation.icosphere(5, 0.3), 4, 7),  # thousands of faces in a bin
        (trimesh.creation.box((0.9, 0.7, 1)), 2.5, 33),  # hundreds of bins to a face
        (blob(1, 3), 0.7, 40),  # past the image's edges
        (blob(2, 3).apply_translation([0.25, 0, 0]), 0.25, 40),  # partly behind the camera
    ],
)
def test_pytorch3d_drops_no_face(device, shape, distance, size):
    camera = fastbody.Camera(size, y=0.013).matrices(torch.tensor(float(distance))).numpy()
    moved = shape.copy().apply_translation([0.007, 0, 0])
    screen = screen_of(moved, camera, size, device, 80 + 60 * moved.vertices[:, 1])
    ours, theirs = (picture(screen, kind) for kind in (Rasterizer, Pytorch3dRasterizer))
    assert (ours != 200).sum() > 3 and (abs(ours - theirs) > 1).sum() <= 0.002 * (ours != 200).sum()


@needs_pytorch3d
def test_pytorch3d_draws_an_empty_view(device):
    bodies, away = fastbody.sample_bodies(1, device=device), fastbody.Camera(y=50)
    assert (fastbody.render_bodies(bodies, camera=away, renderer="pytorch3d") == BACKGROUND).all()


@needs_pytorch3d
def test_converted_bodies_and_cameras_give_our_images_in_pytorch3d(device):
    bodies, distances = fastbody.sample_bodies(2, pose=1, device=device), [[2, 3], [4, 2.5]]
    camera = fastbody.Camera(24, lens_mm=50, pitch_degrees=12, y=0.3)
    meshes, cameras = fastbody.to_pytorch3d(bodies, distances, camera=camera)
    assert len(meshes) == len(cameras) == 4
    theirs = render_whole_images(meshes, cameras, camera.size, bin_size=0)
    ours = fastbody.render_bodies(bodies, distances, camera=camera)
    assert agreement(ours.flatten(0, 1), theirs) >= AGREEMENT


def slanted_walls(scenes, device):
    """They pass through no voxel's centre, which rounding could give to either side."""
    lines = tensor(
        [[[1, 0.3, -0.05], [1, -0.2, -0.0413]], [[-1, 0.1, -0.03], [-1, 0, -0.06]]], device
    )
    return Walls(lines.repeat(scenes, 1, 1, 1), 0.5)


@needs_kaolin
def test_kaolin_counts_each_surface_of_a_batch_as_warp_does(device):
    shapes = [blob(3), blob(4, 3).apply_translation([0, 1, 0]), blob(5)]
    arguments = surfaces_of(shapes, device), slanted_walls(3, device), 0.02
    ours, theirs = count_voxels(*arguments), kaolin.count_voxels(*arguments)
    assert ours.min() > 500 and ((ours - theirs).abs() <= 0.001 * ours).all()


@needs_kaolin
def test_kaolin_finds_a_scans_part_volumes(tmp_path, device):
    body_mesh(fastbody.sample_bodies(1, device="cpu")).export(tmp_path / "body.ply")
    ours, theirs = (
        fastbody.describe_scans([tmp_path], voxelizer=name, device=device).filter(like="volume")
        for name in ("warp", "kaolin")
    )
    assert ours.shape == (1, 6) and np.allclose(ours, theirs, rtol=0.001, atol=0)


@needs_kaolin
def test_kaolin_loses_no_row_that_runs_through_an_edge(device):
    cube = surfaces_of([trimesh.creation.box((1, 1, 1))], device)  # its diagonals meet centres
    assert kaolin.count_voxels(cube, slanted_walls(1, device), 0.125).sum() == 8**3
