"""The measures that a body can be fitted to. docs/populations.md defines them."""

from typing import NamedTuple

DENSITY = 1000.0  # kg a cubic metre, of a body with air in its lungs


class Site(NamedTuple):
    """Numbers are in `unit`, as tables have them. Arrays of measures are in m and kg."""

    low: float  # beyond these, a value is a slip of the unit or of the finger
    high: float
    tolerance: float  # how closely a fit follows the value
    ansur: str | None = None  # its column in ANSUR II
    others: str = ""  # further names
    unit: str = "cm"


def _girth(*names: str) -> str:
    return " ".join(f"{name}{end}" for name in names for end in ("", "_circumference", "_girth"))


# In the order in which a person's measures are judged, each beside those before it.
SITES = {
    "height": Site(100, 250, 0.05, "stature", "stature body_height standing_height"),
    "weight": Site(20, 400, 0.15, "weightkg", "mass body_weight body_mass", "kg"),
    "waist": Site(35, 250, 0.2, None, _girth("waist", "waist_iliac")),
    "waist_navel": Site(35, 250, 0.2, "waistcircumference", _girth("waist_navel", "abdomen")),
    "waist_midpoint": Site(35, 250, 0.2, None, "waist_tape"),
    "waist_narrowest": Site(35, 250, 0.2, None, _girth("narrowest_waist", "natural_waist")),
    "hip": Site(
        50, 250, 0.2, "buttockcircumference", _girth("hip", "hips", "buttock") + " hip_tape"
    ),
    "chest": Site(50, 220, 0.2, "chestcircumference", _girth("chest", "bust") + " chest_tape"),
    "crotch_height": Site(40, 125, 0.2, "crotchheight", "inseam inside_leg"),
    "thigh": Site(25, 130, 0.2, "thighcircumference", _girth("thigh")),
    "arm_circumference": Site(12, 80, 0.15, None, _girth("upper_arm") + " arm_girth muac"),
    "lower_thigh": Site(20, 90, 0.3, "lowerthighcircumference", _girth("lower_thigh")),
    "calf": Site(18, 80, 0.2, "calfcircumference", _girth("calf")),
    "ankle": Site(12, 45, 0.2, "anklecircumference", _girth("ankle")),
    "neck": Site(20, 70, 0.3, "neckcircumference", _girth("neck") + " neck_tape"),
    "wrist": Site(10, 28, 0.2, "wristcircumference", _girth("wrist")),
    "head_circumference": Site(44, 70, 0.3, "headcircumference", "head_girth"),
    "hip_breadth": Site(20, 80, 0.5, "hipbreadth", "hip_width"),
    "hip_depth": Site(12, 65, 0.3, "buttockdepth", "buttock_depth"),
    "waist_breadth": Site(15, 80, 0.5, "waistbreadth", "waist_width"),
    "waist_depth": Site(10, 70, 0.3, "waistdepth"),
    "chest_depth": Site(12, 60, 0.3, "chestdepth"),
    "span": Site(100, 260, 0.4, "span", "arm_span wingspan"),
    "foot_length": Site(15, 40, 0.2, "footlength"),
    "shoulder_height": Site(75, 210, 0.5, "acromialheight", "acromial_height"),
    "shoulder_breadth": Site(22, 60, 0.4, "biacromialbreadth", "biacromial_breadth shoulder_width"),
    "knee_height": Site(25, 75, 0.4, "lateralfemoralepicondyleheight"),
    "arm_length": Site(35, 90, 0.4, "sleeveoutseam", "sleeve_outseam"),
    "upper_arm_length": Site(20, 55, 0.3),
    "forearm_length": Site(14, 40, 0.4, "radialestylionlength"),
    "hand_length": Site(12, 28, 0.3, "handlength"),
    "upper_leg_length": Site(20, 62, 0.4),
}
NAMES = tuple(SITES)
HEIGHT, WEIGHT = NAMES.index("height"), NAMES.index("weight")
TABLE_UNITS = tuple(
    100.0 if site.unit == "cm" else 1.0 for site in SITES.values()
)  # in one m or kg
