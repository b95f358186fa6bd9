"""The paper's light and wall."""

from fastbody_kernels.lighting import Lighting

BACKGROUND = 207
LIGHTING = Lighting(lamp=(0.10, 1.45, 0.84), ambient=111.0, diffuse=47.0, gloss=14.0)
