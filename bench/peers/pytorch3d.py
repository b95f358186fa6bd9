"""Rendering with pytorch3d's public classes alone, as its tutorials do."""

from typing import Any

import torch
import torch.nn.functional as F

from fastbody.render.look import BACKGROUND
from fastbody_kernels.projection import SAMPLES


@torch.inference_mode()
def render_whole_images(meshes: Any, cameras: Any, size: int, **bins: int) -> torch.Tensor:
    """Return uint8 [N, size, size] of the vertex colours; `bins` go to `RasterizationSettings`."""
    from pytorch3d.renderer import MeshRasterizer, RasterizationSettings

    settings = RasterizationSettings(image_size=size * SAMPLES, cull_backfaces=True, **bins)
    fragments = MeshRasterizer(cameras, settings)(meshes)
    greys = 255 * meshes.sample_textures(fragments)[..., 0, 0]
    samples = torch.where(fragments.pix_to_face[..., 0] < 0, BACKGROUND, greys)
    return F.avg_pool2d(samples, SAMPLES).round().byte()


def agreement(first: torch.Tensor, second: torch.Tensor) -> float:
    """Of the pixels that either set of images covers, the share that is within one grey level."""
    first, second = first.cpu().int(), second.cpu().int()
    covered = (first != BACKGROUND) | (second != BACKGROUND)
    return ((first - second)[covered].abs() <= 1).double().mean().item()
