"""Draws adults from Anny: ordinary ones, and a far wider range for the shape space."""

from typing import Any

import numpy as np
import torch

from fastbody.bodies.skeleton import SEXES

# Anny's local changes: (standard deviation among ordinary adults, gain with fatness for women
# and for men). A name that starts with "*-" is applied to both sides.
LOCAL_CHANGES = {
    "measure-upperarm-length-incr": (0.15, 0, 0),
    "measure-lowerarm-length-incr": (0.15, 0, 0),
    "measure-upperleg-height-incr": (0.2, 0, 0),
    "measure-lowerleg-height-incr": (0.2, 0, 0),
    "measure-napetowaist-dist-incr": (0.2, 0, 0),
    "measure-waisttohip-dist-incr": (0.15, 0, 0),
    "measure-neck-height-incr": (0.25, -0.1, -0.1),
    "measure-shoulder-dist-incr": (0.22, 0.2, 0.15),
    "measure-neck-circ-incr": (0.13, 0.1, 0.2),
    "measure-bust-circ-incr": (0.08, 0.25, 0.15),
    "measure-underbust-circ-incr": (0.1, 0.3, 0.3),
    "measure-waist-circ-incr": (0.18, 0.6, 0.65),
    "measure-hips-circ-incr": (0.12, 0.35, 0.22),
    "measure-thigh-circ-incr": (0.17, 0.22, 0.22),
    "measure-knee-circ-incr": (0.2, 0.3, 0.2),
    "measure-calf-circ-incr": (0.17, 0.2, 0.2),
    "measure-ankle-circ-incr": (0.2, 0.2, 0.15),
    "measure-upperarm-circ-incr": (0.2, 0.25, 0.15),
    "measure-wrist-circ-incr": (0.25, 0.2, 0.2),
    "torso-scale-horiz-incr": (0.08, 0.15, 0.15),
    "torso-scale-depth-incr": (0.1, 0.3, 0.3),
    "torso-scale-vert-incr": (0.12, 0, 0),
    "torso-vshape-incr": (0.1, 0, -0.05),
    "torso-muscle-pectoral-incr": (0.2, 0, 0),
    "torso-muscle-dorsi-incr": (0.2, 0, 0),
    "hip-scale-horiz-incr": (0.08, 0.12, 0.1),
    "hip-scale-depth-incr": (0.1, 0.25, 0.25),
    "hip-scale-vert-incr": (0.12, 0, 0),
    "buttocks-volume-incr": (0.3, 0.2, 0.1),
    "stomach-pregnant-incr": (0.05, 0.18, 0.28),
    "stomach-tone-incr": (0.25, -0.2, -0.2),
    "pelvis-tone-incr": (0.2, -0.1, -0.1),
    "breast-trans-up": (0.2, 0, 0),
    "breast-dist-incr": (0.2, 0.1, 0),
    "neck-double-incr": (0.1, 0.35, 0.35),
    "head-fat-incr": (0.2, 0.4, 0.4),
    "head-scale-vert-incr": (0.12, 0, 0),
    "head-scale-horiz-incr": (0.12, 0.05, 0.05),
    "head-scale-depth-incr": (0.12, 0, 0),
    "*-upperarm-fat-incr": (0.2, 0.3, 0.2),
    "*-upperarm-muscle-incr": (0.2, 0, 0),
    "*-lowerarm-fat-incr": (0.2, 0.35, 0.25),
    "*-lowerarm-muscle-incr": (0.2, 0.1, 0.1),
    "*-upperleg-fat-incr": (0.2, 0.2, 0.1),
    "*-upperleg-muscle-incr": (0.2, 0, 0),
    "*-lowerleg-fat-incr": (0.2, 0.2, 0.1),
    "*-leg-valgus-incr": (0.1, 0, 0),
    "*-hand-scale-incr": (0.15, 0.05, 0.05),
    "*-foot-scale-incr": (0.15, 0, 0),
}
# Shifts for women and for men that bring Anny's mean proportions near those of ANSUR II.
SHIFTS = {
    "measure-neck-circ-incr": (-0.4, -0.2),
    "measure-bust-circ-incr": (-0.12, -0.25),
    "measure-hips-circ-incr": (-0.5, -0.45),
    "measure-waist-circ-incr": (-0.15, -0.25),
    "measure-upperarm-circ-incr": (-0.15, -0.05),
    "torso-scale-depth-incr": (-0.05, -0.1),
    "hip-scale-depth-incr": (-0.1, -0.1),
    "measure-thigh-circ-incr": (0.05, 0.2),
    "measure-calf-circ-incr": (-0.08, -0.25),
    "measure-upperleg-height-incr": (0.2, -0.05),
    "measure-lowerleg-height-incr": (0.2, -0.05),
    "measure-upperarm-length-incr": (0.25, 0.0),
    "measure-lowerarm-length-incr": (0.25, 0.1),
    "measure-shoulder-dist-incr": (0.3, 0.0),
    "torso-muscle-dorsi-incr": (0.0, -0.3),
    "measure-knee-circ-incr": (-0.35, -0.1),
    "measure-ankle-circ-incr": (-0.2, -0.45),
    "measure-wrist-circ-incr": (-0.45, 0.0),
    "stomach-pregnant-incr": (-0.1, -0.05),
    "head-scale-horiz-incr": (0.2, 0.0),
    "head-scale-depth-incr": (0.25, 0.0),
    "*-foot-scale-incr": (0.2, -0.2),
}
# One side only, so that left and right arms differ by a few millimetres, as people's do.
ASYMMETRY = {"l-upperarm-scale-horiz-incr": 0.05, "r-upperarm-scale-horiz-incr": 0.05}

# Per sex: Anny's gender value, height in metres (mean, SD), and fatness (median, spread).
GENDER = {"female": 1.0, "male": 0.0}
HEIGHT = {"female": (1.625, 0.068), "male": (1.76, 0.073)}
FATNESS = {"female": (0.7, 0.28), "male": (0.45, 0.3)}
WIDE_HEIGHT, WIDE_FATNESS, WIDE_SPREAD = (1.38, 2.12), (-0.3, 2.6), 2.0
# Far from the average, Anny's fat folds the skin. So below the neck Anny follows only this share of
# a body's difference from the median fatness, and `flesh` adds the rest.
OWN_FAT = 0.4


def draw(
    anny: Any, sex: str, count: int, wide: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Anny's rest vertices [count, V, 3] and bone heads, and fatness over the median."""
    if wide:
        height, fat = rng.uniform(*WIDE_HEIGHT, count), rng.uniform(*WIDE_FATNESS, count)
    else:
        height, fat = rng.normal(*HEIGHT[sex], count), rng.normal(*FATNESS[sex], count)
    excess = fat - FATNESS[sex][0]
    own = fat - (1 - OWN_FAT) * excess
    spread = WIDE_SPREAD if wide else 1.0

    def noise(deviation: float) -> np.ndarray:
        return spread * deviation * rng.standard_normal(count).clip(-2.5, 2.5)

    ancestry = rng.dirichlet([0.7] * 3, count)
    phenotypes = {
        "gender": np.full(count, GENDER[sex]),
        "age": rng.uniform(0.67, 0.95, count),
        "muscle": (0.5 + noise(0.12)).clip(0, 1),
        "weight": 0.5 + 0.75 * own + noise(0.08),
        # Anny's height also changes proportions. It takes half of the spread; scale, the rest.
        "height": 0.37 + 0.46 * (height - HEIGHT[sex][0]),
        "proportions": (0.5 + noise(0.2)).clip(0, 1),
        "cupsize": (0.52 + 0.08 * own + noise(0.07)).clip(0, 1),
        "firmness": (0.65 + noise(0.1)).clip(0.4, 1),
        **dict(zip(("african", "asian", "caucasian"), ancestry.T, strict=True)),
    }
    changes = {name: noise(deviation) for name, deviation in ASYMMETRY.items()}
    column = SEXES.index(sex)
    for name, (deviation, *gains) in LOCAL_CHANGES.items():
        gained = (fat if "neck" in name or "head" in name else own) * gains[column]
        value = SHIFTS.get(name, (0, 0))[column] + noise(deviation) + gained
        changes |= {name.replace("*", side): value for side in "lr"}

    with torch.no_grad():
        rest = anny(phenotype_kwargs=phenotypes, local_changes_kwargs=changes)
    vertices, heads = rest["rest_vertices"].numpy(), rest["rest_bone_heads"].numpy()
    scale = (height / np.ptp(vertices[..., 2], axis=1))[:, None, None]
    return vertices * scale, heads * scale, excess
