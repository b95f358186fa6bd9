"""Reads users' image files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fastbody.datasets.folder import UNFINISHED
from fastbody.datasets.schema import METADATA
from fastbody.datasets.stores import is_url
from fastbody.errors import FastbodyError
from fastbody.render.look import BACKGROUND

SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"
FORMATS = "PNG", "JPEG", "BMP", "TIFF", "WEBP"  # Pillow hands some others to outside programs
MOST_PIXELS = 8192**2


def is_dataset(path: Path) -> bool:
    marked = any((path / name).exists() for name in (METADATA, UNFINISHED))
    return marked or is_url(path) or path.suffix.lower() == ".zarr"


def read_picture(file: Path, size: int) -> np.ndarray:
    """Return uint8 [size, size]. A larger image is shrunk, and transparency shows the wall."""
    try:
        with Image.open(file, formats=FORMATS) as opened:
            width, height = opened.size
            if width != height or not size**2 <= width * height <= MOST_PIXELS:
                raise FastbodyError(
                    f"refused: it is {width} x {height} pixels, not a square of {size} to 8192"
                )
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            wall = Image.new("RGBA", image.size, (BACKGROUND,) * 3)
            if image.has_transparency_data:
                image = Image.alpha_composite(wall, image.convert("RGBA"))
            return np.asarray(image.convert("L").resize((size, size), Image.Resampling.BOX))
    except Image.UnidentifiedImageError:
        raise FastbodyError(f"it is no {', '.join(FORMATS)} image") from None
    except (Image.DecompressionBombError, OSError, SyntaxError, ValueError) as error:
        raise FastbodyError(f"it cannot be read: {error}") from None
