"""Lays pictures out on a sheet."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from fastbody.render.look import BACKGROUND

PAPER = (BACKGROUND,) * 3


def caption(picture: Image.Image, text: str, size: int) -> Image.Image:
    """Return the picture with `text` in its top left corner."""
    picture = picture.convert("RGB")
    ink = "black" if picture.convert("L").getpixel((0, 0)) > 110 else "white"  # type: ignore[operator]
    ImageDraw.Draw(picture).text((6, 3), text, fill=ink, font_size=size)
    return picture


def grid(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Lay pictures out left to right, `columns` in a row."""
    rows = [pictures[first : first + columns] for first in range(0, len(pictures), columns)]
    heights = [max(picture.height for picture in row) for row in rows]
    width = max(sum(picture.width for picture in row) for row in rows)
    sheet = Image.new("RGB", (width, sum(heights)), PAPER)
    for number, row in enumerate(rows):
        left = 0
        for picture in row:
            sheet.paste(picture, (left, sum(heights[:number])))
            left += picture.width
    return sheet
