"""Takes away what is not the person: a floor or turntable, and pieces that lie apart.

The unit is still unknown, so lengths are shares of the body's height or of the root of an area.
"""

import numpy as np

from fastbody.scans.soup import ScanError, Soup, connect, principal_axes

SMALLEST_FLOOR = 0.025  # of the squared height; two soles have half of that
LEAST_SHARE = 0.035  # of all the area
THICKEST_FLOOR = 0.18  # of the height
NARROWEST_FLOOR = 0.035  # of the height: its standard deviation across
_LAYER = 0.003  # of the height: about 5 mm


def drop_floor(soup: Soup) -> Soup:
    """Return the soup without what it stands on, or the same object if there is no floor."""
    if (plane := _standing_plane(soup)) is None:
        return soup
    origin, up, height = plane
    levels = (soup.vertices - origin) @ up / height
    corners = levels.take(soup.faces.T)
    low, middle, high = corners.min(0), corners.mean(0), corners.max(0)

    # A turntable has several flat layers. The person stands on the highest.
    shadows = np.abs(soup.normals @ up)
    flat = (high - low < 3 * _LAYER) & (np.abs(middle) < THICKEST_FLOOR)
    flat &= shadows > 0.5 * soup.areas
    edges = np.arange(-THICKEST_FLOOR, THICKEST_FLOOR, _LAYER)
    layers = np.convolve(np.histogram(middle[flat], edges, weights=soup.areas[flat])[0], [1, 1])
    # Seen from a plane that grazes the back or the head, a body is low, and its curves are flat.
    least = max(SMALLEST_FLOOR * height**2, LEAST_SHARE * soup.areas.sum())
    if not (large := layers > least).any():
        return soup
    top = flat & (np.abs(middle - edges[large][-1]) < 2 * _LAYER)
    spreads = principal_axes(soup.vertices[soup.faces[top].ravel()], soup.areas[top].repeat(3))[1]
    if spreads[1] < NARROWEST_FLOOR * height:
        return soup  # a strip, such as the top of two outstretched arms
    level = np.average(middle[top], weights=soup.areas[top])
    if soup.areas @ (middle < level - THICKEST_FLOOR) > SMALLEST_FLOOR * height**2:
        return soup  # a flat surface inside the body
    roughness = np.average(np.abs(middle[top] - level), weights=soup.areas[top])
    surface = level + max(_LAYER / 2, 4 * roughness)

    # Feet that are merely next to the floor keep their soles; feet that are fused to it are cut.
    pieces = soup.pieces
    floors = np.bincount(pieces, soup.areas * top) > SMALLEST_FLOOR * height**2
    sunken = np.bincount(pieces, high > surface + 2 * _LAYER) == 0
    fringe = (low < surface) & (shadows > 0.9 * soup.areas)
    gone = sunken[pieces] | floors[pieces] & ((middle < surface) | fringe)
    rim = np.unique(soup.faces[gone & ~sunken[pieces]])
    vertices = soup.vertices.copy()
    vertices[rim] -= (levels[rim, None] - level) * height * up
    return Soup(vertices, soup.faces.compress(~gone, axis=0))


def _standing_plane(soup: Soup) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The fullest plane with something tall on one side only: a point, its normal, that height."""
    area = soup.areas.sum()
    points, faces = soup.sample(2048)
    points = (points / np.sqrt(area)).astype(np.float32)
    seeds = points[::16]
    gaps = np.square(points).sum(1) - 2 * seeds @ points.T + np.square(seeds).sum(1)[:, None]
    near = (gaps < 0.06**2).astype(float)
    near /= near.sum(1, keepdims=True).clip(min=1)
    means = near @ points
    products = near @ (points[:, :, None] * points[:, None].astype(float)).reshape(-1, 9)
    normals = np.linalg.eigh(products.reshape(-1, 3, 3) - means[:, :, None] * means[:, None])[1]
    # A neighbourhood evens out a rough floor, but mixes a turntable's two sides. A face does not.
    own = soup.normals[faces[::16]] / soup.areas[faces[::16], None].clip(min=1e-30)
    normals, seeds = np.r_[normals[..., 0], own].astype(np.float32), np.r_[seeds, seeds]

    heights = normals @ points.T - (normals * seeds).sum(1)[:, None]
    heights *= np.sign(heights.sum(1, keepdims=True))
    above = heights > 0.01
    squares = np.square(heights)
    moment = (squares * above).sum(1)
    tall = moment * len(points) > (0.3 * above.sum(1)) ** 2
    beneath = (heights < -THICKEST_FLOOR * heights.max(1, keepdims=True)).mean(1)
    one_sided = (moment > 0.9 * squares.sum(1)) & (beneath < 0.01)
    counts = (squares < 0.004**2).sum(1) * (tall & one_sided)
    if counts.max() < 16:
        return None
    levels = heights[counts.argmax()]
    for tolerance in (0.008, 0.004, 0.003):
        origin, _, (up, *_) = principal_axes(points, (np.abs(levels) < tolerance) + 1e-12)
        levels = (points - origin) @ up
    if levels.sum() < 0:
        up, levels = -up, -levels
    height = np.quantile(levels[levels > 0.01], 0.97)
    return origin * np.sqrt(area), up, float(height * np.sqrt(area))


def drop_strays(soup: Soup) -> Soup:
    """Keep the largest group of pieces that come within about 5 cm of each other."""
    pieces = soup.pieces
    if not (count := pieces.max()):
        return soup
    from scipy.spatial import KDTree  # slow to import, and most scans are in one piece

    points, faces = soup.sample(10_000)
    one_each = np.zeros(count + 1, int)
    one_each[pieces] = np.arange(len(pieces))
    points, faces = np.r_[points, soup.centres[one_each]], np.r_[faces, one_each]
    grid = np.rint(points / (0.02 * np.sqrt(soup.areas.sum())))
    _, firsts, cells = np.unique(grid @ [1, 2.0**16, 2.0**32], True, True)
    near = KDTree(grid[firsts]).query_pairs(2.3, output_type="ndarray") + count + 1
    links = np.r_[np.c_[pieces[faces], cells + count + 1], near]
    groups = connect(count + 1 + len(firsts), links)[pieces]

    areas = np.bincount(groups, soup.areas)
    bulky = []
    for group in np.argsort(-areas)[:8]:
        if areas[group] > 0:
            spreads = principal_axes(points, groups[faces] == group)[1]
            bulky += [group] * bool(spreads[0] > 0.04 * spreads[2])  # not a wall or a pole
    if len(bulky) > 1 and areas[bulky[1]] > 0.4 * areas[bulky[0]]:
        raise ScanError("two people, or a second object as large as a person")
    return soup.only(groups == (bulky[0] if bulky else areas.argmax()))
