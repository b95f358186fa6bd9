"""The parts of a body, and the columns that describe them."""

from enum import IntEnum

from fastbody.measure.names import DIMENSIONS


class Region(IntEnum):
    """In this order a point is offered to each. Those that a tape may span are adjacent."""

    LEFT_ARM = 0
    RIGHT_ARM = 1
    LEFT_LEG = 2
    RIGHT_LEG = 3
    TRUNK = 4
    HEAD = 5


OK = "ok"  # the status of a scan that has numbers
FINDINGS = ("units", "up", "facing", "notes")

PARTS = ("trunk", "left_arm", "right_arm", "left_leg", "right_leg")
LEVELS = 16
PROFILES = (
    "circumference_{}_m",
    "curvature_mean_{}",
    "curvature_variance_{}",
    "section_area_{}_m2",
)
FEATURES = (
    "height_m",
    *(
        f"{part}_{name}"
        for part in PARTS
        for name in (
            *(profile.format(f"{level:02}") for profile in PROFILES for level in range(LEVELS)),
            "area_m2",
            "volume_m3",
        )
    ),
    "head_area_m2",
    "head_volume_m3",
)

LIMB_SITES = ("upper_arm", "forearm", "wrist", "thigh", "calf")
TAPES = (
    *("neck", "chest", "waist", "hip"),
    *(f"{side}_{site}" for site in LIMB_SITES for side in ("left", "right")),
)
MEASURES = (
    *(f"{name}_m" for name in DIMENSIONS),
    *(f"{site}_tape_m" for site in TAPES),
    "volume_m3",
    "area_m2",
)
