"""Shapes and conversions that several tests use."""

import subprocess
import sys

import numpy as np
import torch
import trimesh
from hypothesis import strategies

from fastbody_kernels.lanes import interleave
from fastbody_kernels.projection import project
from fastbody_kernels.raster import Rasterizer
from fastbody_kernels.surfaces import Surfaces

SEEDS = strategies.integers(0, 2**32 - 1)
COMMAND = [sys.executable, "-m", "fastbody_cli"]


def tensor(values, device):
    return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)


def faces_of(mesh, device):
    return torch.tensor(mesh.faces, dtype=torch.int32, device=device)


def surfaces_of(meshes, device):
    return Surfaces.packed([(tensor(m.vertices, device), faces_of(m, device)) for m in meshes])


def blob(seed, subdivisions=2):
    """A closed, lumpy, non-convex shape around the origin, exact in float32."""
    rng = np.random.default_rng(seed)
    mesh = trimesh.creation.icosphere(subdivisions, radius=0.3)
    lumps = np.sin(mesh.vertices @ rng.normal(0, 9, (3, 4))).mean(1)
    mesh.vertices = (mesh.vertices * (1 + 0.5 * lumps[:, None])).astype(np.float32)
    return mesh


def direction(seed):
    return trimesh.unitize(np.random.default_rng([seed, 1]).normal(size=3))


def body_mesh(bodies, row=0):
    return trimesh.Trimesh(bodies.vertices[row].cpu(), bodies.faces.cpu(), process=False)


def files(folder):
    """Every file's bytes, by its path inside `folder`."""
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def screen_of(mesh, camera, size, device, greys=None, lanes=1, **options):
    """One mesh through one camera [3, 4]."""
    greys = np.zeros(len(mesh.vertices)) if greys is None else greys
    arrays = (interleave(tensor([values], device), lanes) for values in (mesh.vertices, greys))
    return project(*arrays, faces_of(mesh, device), tensor([camera], device), size, **options)


def picture(screen, rasterizer=Rasterizer, wall=200):
    shape = 1, 1, screen.size, screen.size
    images = torch.full(shape, wall, dtype=torch.uint8, device=screen.points.device)
    rasterizer()(screen, images, 0)
    return images[0, 0].cpu().numpy().astype(int)
