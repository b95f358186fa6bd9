"""Finds the body in an image, and cuts it out at one size."""

import torch

from fastbody_kernels.windows import find_boxes, resample

CONTRAST = 16  # grey levels between neighbours that no wall has
REACH = 0.54  # of a window from its centre, as a share of the body's height


def locate(images: torch.Tensor) -> torch.Tensor:
    """The middle column, middle row and height [N, 3] of the body in `images` [N, size, size]."""
    left, top, right, bottom = find_boxes(images, CONTRAST).float().unbind(1)
    return torch.stack([(left + right) / 2, (top + bottom) / 2, (bottom - top).clamp(min=1)], 1)


def cut_out(images: torch.Tensor, places: torch.Tensor, side: int) -> torch.Tensor:
    """Return float32 [N, side, side]: the square around each of the `places` that `locate` gave."""
    centres, reach = places[:, :2], REACH * places[:, 2:]
    return resample(images, torch.cat([centres - reach, centres + reach], 1), side, side)
