"""Stores pytorch3d's images of one body, for tests that run without pytorch3d."""

from pathlib import Path

import numpy as np
import torch

import fastbody
from bench.peers.pytorch3d import render_whole_images

FILE = Path(__file__).parents[1] / "tests/data/pytorch3d.npz"
DISTANCES = 4.0, 7.2


def main() -> None:
    body = fastbody.sample_bodies(1, pose=1, device="cpu")
    meshes, cameras = fastbody.to_pytorch3d(body, DISTANCES)
    # The mesh is stored too, so that the file outlives this body model. Rounding keeps it small.
    vertices, colours = meshes.verts_padded().half(), meshes.textures.verts_features_padded()
    greys = (255 * colours).round()
    meshes = meshes.update_padded(vertices.float())
    meshes.textures = type(meshes.textures)(greys / 255)
    np.savez_compressed(
        FILE,
        vertices=vertices[0],
        faces=body.faces.to(torch.int16),
        greys=greys[0, :, 0].byte(),
        distances=DISTANCES,
        images=render_whole_images(meshes, cameras, fastbody.Camera().size),
    )


if __name__ == "__main__":
    main()
