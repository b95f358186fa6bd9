"""Units of length, and which one an adult's height is in."""

from fastbody.errors import UsageError

METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "inch": 0.0254}
ADULT = 1.25, 2.3  # metres
INCHES = 54.0, 84.0  # 55 to 83, and the error of a first estimate

_SPELLINGS = {"in": "inch", "inches": "inch"}


def unit_name(text: str) -> str:
    name = _SPELLINGS.get(text.lower(), text.lower())
    if name not in METRES:
        raise UsageError(f"unknown unit {text!r}: choose from {', '.join(METRES)}")
    return name


def guess_unit(height: float) -> str | None:
    """The one unit in which an adult can be this tall, if any."""
    for name, metres in METRES.items():
        low, high = INCHES if name == "inch" else (limit / metres for limit in ADULT)
        if low <= height <= high:
            return name
    return None
