"""The host's share of the work on a scan: clean it, find its unit, and stand it roughly upright."""

from dataclasses import dataclass

import numpy as np

from fastbody.scans.clutter import drop_floor, drop_strays
from fastbody.scans.holes import patch_holes
from fastbody.scans.soup import ScanError, Soup, principal_axes
from fastbody.scans.units import ADULT, METRES, guess_unit

ROOM = 2.7, 2.7, 1.3  # metres across, up and deep, for the largest adult in a T-pose
USUAL_HEIGHT = 1.7
MOST_CROWN = np.radians(82)  # a head that ends more steeply was cut below the forehead
NOT_A_BODY = "not a whole standing person"


@dataclass(frozen=True)
class Prepared:
    """A soup in metres, near y = 0, with its shoulders along x. It faces +z or -z."""

    soup: Soup
    axes: np.ndarray  # its x, y and z, as rows, in the file's coordinates
    metres: float  # in one of the file's units
    unit: str | None  # None if the scale is only a guess
    known_height: float | None  # if that, and no unit, sets the scale
    objection: str | None  # what rules it out, should it turn out to be a person
    loose: bool  # whether some of its pieces may not belong to the body
    holes: np.ndarray  # [holes, 4]: the centre and the area of each patch
    notes: tuple[str, ...]


def prepare(
    vertices: np.ndarray,
    faces: np.ndarray,
    unit: str | None = None,
    height: float | None = None,
    spare_height: float | None = None,
) -> Prepared:
    """`unit` or a `height` in metres sets the scale. `spare_height` does if no unit fits."""
    read = _require_area(Soup.welded(vertices, faces))
    floorless = _require_area(drop_floor(read))
    if floorless is not read:  # that may have been a wall
        floorless = _require_area(drop_floor(floorless))
    body = drop_strays(floorless)
    notes = ["floor removed"] * (floorless is not read)
    notes += ["stray pieces removed"] * (body is not floorless)

    origin, axes, size = _rough_frame(body)
    if height is None:
        unit = unit or guess_unit(size)
        height = None if unit else spare_height
    metres, objection = (height or USUAL_HEIGHT) / size, None
    if unit and ADULT[0] <= size * METRES[unit] <= ADULT[1]:
        metres = METRES[unit]
    elif unit:
        objection = f"{size * METRES[unit]:.3g} m tall with --units {unit}, which no adult is"
    elif height is None:
        objection = (
            f"no unit makes an adult {size:.4g} tall: give --units, or a known height with "
            "--height or in --labels"
        )
    upright = Soup(((body.vertices - origin) @ (axes.T * metres)).astype(np.float32), body.faces)
    patched, centres, areas, crown = patch_holes(_compact(upright, body.areas.sum() * metres**2))
    if len(areas):
        notes.append(f"{len(areas)} hole{'s' * (len(areas) > 1)} patched")
    if crown > MOST_CROWN:
        objection = "too much of the head is cut off"
    elif crown:
        notes.append("the top of the head is missing, so the height is an estimate")
    loose, holes = bool(body.pieces.any()), np.column_stack([centres, areas])
    return Prepared(patched, axes, metres, unit, height, objection, loose, holes, tuple(notes))


def _require_area(soup: Soup) -> Soup:
    if len(soup.faces) < 100 or not 0 < soup.areas.sum() < np.inf:
        raise ScanError(f"{NOT_A_BODY}: too few faces with any area")
    return soup


def _rough_frame(soup: Soup) -> tuple[np.ndarray, np.ndarray, float]:
    """A point under the feet, the axes as rows, and the height, all from the shape alone."""
    centre, spreads, (forward, _, up) = principal_axes(soup.centres, soup.areas)
    if not 0.03 * spreads[2] < spreads[0] < 0.6 * spreads[2]:
        raise ScanError(f"{NOT_A_BODY}: it has the wrong proportions")
    offsets = soup.centres - centre
    levels = offsets @ up
    counts, edges = np.histogram(levels, 1000, weights=soup.areas)
    shares = np.r_[0, np.cumsum(counts)] / counts.sum()
    low, high = np.interp([0.003, 0.997], shares, edges)
    # A chest and two arms have twice the skin of two knees, as far from the other end.
    marks = np.interp(low + (high - low) * np.array([0.15, 0.35, 0.65, 0.85]), edges, shares)
    if marks[1] - marks[0] > marks[3] - marks[2]:
        up, low, high = -up, -high, -low
    # Any rule that follows the shape will do here: it makes the rest independent of the frame.
    depths = offsets @ forward
    forward = forward * np.copysign(1, soup.areas @ (depths * depths * depths))
    return centre + low * up, np.stack([np.cross(up, forward), up, forward]), 1.008 * (high - low)


def _compact(soup: Soup, area: float) -> Soup:
    """Drop unused vertices, and refuse what would be slow or too large to put on a grid."""
    used = np.zeros(len(soup.vertices), bool)
    used[soup.faces] = True
    vertices, faces = (
        soup.vertices.compress(used, axis=0),
        (np.cumsum(used, dtype=np.int32) - 1).take(soup.faces),
    )
    if (np.ptp(np.ascontiguousarray(vertices.T), axis=1) > ROOM).any():
        raise ScanError(f"{NOT_A_BODY}: it is too wide or too deep")
    some = vertices[faces[:: (step := -(-len(faces) // 2000))].T]
    if area > 30 or step * np.square(np.ptp(some, axis=0)).sum() > 5000:
        raise ScanError(f"{NOT_A_BODY}: its faces are a tangle")
    return Soup(vertices, faces)
