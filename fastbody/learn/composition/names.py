"""The columns that the networks take and give."""

from dataclasses import dataclass

import numpy as np

from fastbody.bodies.statistics import TISSUES
from fastbody.scans.names import FEATURES, PARTS

REGIONS = ("total", *PARTS)
TARGETS = tuple(f"{tissue}_{region}_kg" for tissue in TISSUES for region in REGIONS)
TOTALS = TARGETS[:: len(REGIONS)]

STATED = ("sex", "age_y", "height_cm", "weight_kg")
DEMOGRAPHICS = (*STATED, "ethnicity")
MOST_GROUPS = 16  # of ethnicity; rarer ones count as unknown

# The inputs are FEATURES, then STATED, then one column for each ethnic group.
SCANNED = slice(0, len(FEATURES))
SEX, AGE, HEIGHT, WEIGHT = range(SCANNED.stop, SCANNED.stop + len(STATED))
PERSON = slice(SEX, WEIGHT + 1)
GROUPS = slice(PERSON.stop, PERSON.stop + MOST_GROUPS)
INPUT_COUNT = GROUPS.stop

DESCRIPTORS = ("circumference", "section_area", "area", "volume", "curvature")


def scanned(*descriptors: str, parts: tuple[str, ...] = (*PARTS, "head")) -> np.ndarray:
    """Mark the FEATURES that are one of these descriptors of one of these parts."""
    starts = tuple(f"{part}_{descriptor}_" for part in parts for descriptor in descriptors)
    return np.array([name.startswith(starts) for name in FEATURES])


PART_COLUMNS = np.stack([np.flatnonzero(scanned(*DESCRIPTORS, parts=(p,))) for p in PARTS])


@dataclass(frozen=True)
class Selection:
    """The inputs that a model may see."""

    descriptors: tuple[str, ...] = DESCRIPTORS
    parts: tuple[str, ...] = PARTS
    demographics: bool = True
    whole: bool = False  # also the scan's height, and the head's area and volume

    @property
    def mask(self) -> np.ndarray:
        mask = np.full(INPUT_COUNT, self.demographics)
        mask[SCANNED] = scanned(*self.descriptors, parts=self.parts)
        mask[SCANNED] |= self.whole & ~scanned(*DESCRIPTORS, parts=PARTS)
        return mask

    @property
    def part_columns(self) -> np.ndarray:
        """[5, width]: the inputs of each part's network."""
        return PART_COLUMNS[:, scanned(*self.descriptors)[PART_COLUMNS[0]]]
