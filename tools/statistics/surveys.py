"""Reads the surveys into one layout: metres, kilograms and years, under fastbody's names."""

from pathlib import Path

import pandas as pd

from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.statistics import MASSES
from fastbody.measure.sites import SITES

HELD_OUT = 5  # people whose number is a multiple of this are kept out of the statistics
NHANES_SITES = ("waist", "hip", "arm_circumference", "upper_arm_length", "upper_leg_length")
ANSUR_SITES = tuple(name for name, site in SITES.items() if site.ansur)
ANSUR_RACES = {1: "white", 2: "black", 3: "hispanic", 4: "asian"}


def read_nhanes(folder: Path) -> pd.DataFrame:
    raw = pd.read_csv(folder / "nhanes_dxa.csv")
    return pd.DataFrame(
        {
            "sex": raw.sex.map(SEXES.index),
            "held_out": raw.seqn % HELD_OUT == 0,
            "ethnicity": raw.ethnicity,
            "age": raw.age_y,
            "weight": raw.weight_kg,
            "scanned_share": raw.dxa_total_mass_kg / raw.weight_kg,
            **{name: raw[f"{name}_cm"] / 100 for name in ("height", *NHANES_SITES)},
            **{name: raw[f"{name}_kg"] for name in MASSES},
        }
    )


def read_ansur2(folder: Path) -> pd.DataFrame:
    """Also has `upper_arm` and `upper_leg`, the bones that are nearest to NHANES's two lengths."""
    files = (pd.read_csv(folder / f"ansur2_{sex}.csv", encoding="latin-1") for sex in SEXES)
    raw = pd.concat([table.rename(columns=str.lower) for table in files], ignore_index=True)
    return pd.DataFrame(
        {
            "sex": raw.gender.str.lower().map(SEXES.index),
            "held_out": raw.subjectid % HELD_OUT == 0,
            "ethnicity": raw.dodrace.map(ANSUR_RACES).fillna("other"),
            "age": raw.age,
            **{n: raw[SITES[n].ansur] / (10 if n == "weight" else 1000) for n in ANSUR_SITES},
            "upper_arm": raw.shoulderelbowlength / 1000,
            "upper_leg": (raw.crotchheight - raw.lateralfemoralepicondyleheight) / 1000,
        }
    )
