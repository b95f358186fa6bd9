"""Finds the most probable body that has some measures.

Lengths and girths are nearly linear in the shape coefficients, and so is the weight once it is
turned into a thickness. So a few Jacobians a sex, taken once, steer every step, and a step costs
one measuring of the mesh.
"""

import threading
import weakref
from typing import NamedTuple

import numpy as np
import torch

from fastbody.bodies.batch import batch_size
from fastbody.bodies.model import BodyModel
from fastbody.bodies.statistics import SURVEYS, load_statistics
from fastbody.devices import floats, map_slices, upload
from fastbody.measure.sites import DENSITY, HEIGHT, NAMES, SITES, WEIGHT
from fastbody.measure.survey import STAND_INS, Surveyor
from fastbody_kernels.blend import TILE, blend

STEPS, DAMPING = 4, 0.6
BUILDS = np.array([23.0, 35.0, 50.0])  # the BMIs at which Jacobians are taken
NUDGE = 0.25
# By build, a guess's tolerance over a given value's. Most guesses come from soldiers, of whom few
# are heavy.
DOUBTS = np.array([1.0, 3.0, 12.0])
TOLERANCES = np.array([site.tolerance / 100 for site in SITES.values()])
TOLERANCES[WEIGHT] = SITES["weight"].tolerance * 0.0014  # metres of thickness a kilogram


class Goals(NamedTuple):
    """What B people should measure; on the host, in metres and kilograms."""

    sex: np.ndarray  # [B]
    values: np.ndarray  # [B, sites]; NaN where nothing is asked
    guessed: np.ndarray  # bool [B, sites]: the values that may give way
    doubt: float = 0.0  # is added to `DOUBTS`

    @classmethod
    def firm(cls, sex: np.ndarray, values: np.ndarray) -> "Goals":
        return cls(sex, values, np.zeros(values.shape, bool))


def _straightened(measures: torch.Tensor) -> torch.Tensor:
    """The weight becomes the side of a square pillar of the body's height and volume."""
    straight = measures.clone()
    straight[:, WEIGHT] = (measures[:, WEIGHT] / (DENSITY * measures[:, HEIGHT])).sqrt()
    return straight


class _Matrices:
    """Matrices [variants, inputs, outputs], applied by `blend`: the batch changes no byte."""

    def __init__(self, matrices: np.ndarray, device: torch.device) -> None:
        count, inputs, self._outputs = matrices.shape
        padded = np.pad(matrices, ((0, 0), (0, 0), (0, -self._outputs % (3 * TILE))))
        tiles = padded.reshape(count, inputs, -1, 3 * TILE).swapaxes(1, 2)
        self._tiles = upload(np.ascontiguousarray(tiles, np.float32), device)

    def __call__(self, variants: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        zeros = rows.new_zeros((len(rows), self._tiles.shape[1], 3 * TILE))
        return blend(zeros, self._tiles, variants, rows).flatten(1)[:, : self._outputs]


class Fitter:
    """Measures and fits the bodies of one model. Any thread may use it."""

    def __init__(self, model: BodyModel, averages: np.ndarray) -> None:
        """`averages` [surveys, sex, sites] are average people's measures, or NaN.

        A stand-in takes its scale from the first survey that has it. The last one centres the fit.
        """
        self._surveyor, self._device = Surveyor(model), model.device
        self._scales = torch.ones((2, len(NAMES)), device=model.device)
        self._centres = torch.zeros((2, model.beta_count), device=model.device)
        self._linearize(self._centres[:, None])

        # Stand-ins are scaled so that a body with an average person's skin has their bones too.
        stand_ins, sex = np.isin(NAMES, STAND_INS), np.tile([0, 1], len(averages))
        skin = np.where(stand_ins, np.nan, averages).reshape(len(sex), -1)
        people = self.solve(Goals.firm(sex, skin), steps=2)
        found = self.measure(self._numbers(sex), people).cpu().numpy().reshape(averages.shape)
        scales = np.where(stand_ins, np.nan, 1.0)
        for own in averages / found:
            scales = np.where(np.isnan(scales), own, scales)
        self._centres = people[-2:]

        sex, sizes = np.repeat([0, 1], len(BUILDS)), np.full((2, len(BUILDS), len(NAMES)), np.nan)
        sizes[..., HEIGHT] = averages[-1, :, HEIGHT, None]
        sizes[..., WEIGHT] = BUILDS * sizes[..., HEIGHT] ** 2
        builds = self.solve(Goals.firm(sex, sizes.reshape(len(sex), -1)), steps=0)
        self._scales = floats(scales, model.device)
        self._linearize(builds.view(2, len(BUILDS), -1))
        if model.device.type == "cuda":
            torch.cuda.synchronize(model.device)  # any stream may use it from here on

    def measure(self, sex: torch.Tensor, betas: torch.Tensor) -> torch.Tensor:
        """Return [B, sites], in metres and kilograms."""
        return self._surveyor(sex, betas) * self._scales.index_select(0, sex)

    def solve(
        self, goals: Goals, quirks: np.ndarray | None = None, steps: int = STEPS
    ) -> torch.Tensor:
        """Queue the fit on the device, and return betas [B, k] without waiting.

        The prior is normal, around the average person's betas plus `quirks` [B, k]. With standard
        normal quirks, what the goals leave open varies as the model says it does.
        """
        count, builds = self._centres.shape[1], len(self._slopes) // 2
        bmi = goals.values[:, WEIGHT] / goals.values[:, HEIGHT] ** 2
        nearest = goals.sex * builds + np.abs(bmi[:, None] - BUILDS[:builds]).argmin(1)
        gains, variants = self._gains(goals, nearest)
        sex, build = self._numbers(goals.sex), self._numbers(nearest)
        wanted = _straightened(floats(goals.values, self._device))
        prior = self._centres.index_select(0, sex)
        if quirks is not None:
            prior = prior + floats(quirks, self._device)
        gap = wanted - self._intercepts.index_select(0, build) - self._effects(build, prior)
        for step in range(steps + 1):
            change, effect = gains(variants, gap.nan_to_num(0.0)).tensor_split([count], dim=1)
            if step < steps:
                now = wanted - _straightened(self.measure(sex, prior + change)) + effect
                # Shorter steps settle where a measure bends too sharply for the Jacobian.
                gap = torch.where(
                    now.isnan(), gap, now if step == 0 else gap + (now - gap) * DAMPING
                )
        return prior + change

    def _numbers(self, values: np.ndarray) -> torch.Tensor:
        return upload(values.astype(np.int32), self._device)

    def _linearize(self, betas: torch.Tensor) -> None:
        """Take Jacobians at `betas` [sex, builds, k]."""
        places, count = betas.flatten(0, 1), betas.shape[2]
        nudges = torch.eye(count + 1, device=self._device)[:, 1:] * NUDGE
        sex = self._numbers(np.repeat([0, 1], betas.shape[1] * (count + 1)))
        bodies = (places[:, None] + nudges).flatten(0, 1)
        step = batch_size(self._device)
        parts = map_slices(
            lambda own: self.measure(sex[own], bodies[own]), len(sex), step, self._device
        )
        found = _straightened(torch.cat(parts)).view(len(places), count + 1, -1)
        slopes = ((found[:, 1:] - found[:, :1]) / NUDGE).nan_to_num(0.0)
        self._slopes = slopes.cpu().numpy().astype(float)  # [places, k, sites]
        self._covariances = np.einsum("ski,skj->sij", self._slopes, self._slopes)
        self._effects = _Matrices(self._slopes, self._device)
        self._intercepts = found[:, 0] - self._effects(
            self._numbers(np.arange(len(places))), places
        )

    def _gains(self, goals: Goals, places: np.ndarray) -> tuple[_Matrices, torch.Tensor]:
        """For each kind of row: from gaps to the change of betas, and to its linear effect."""
        doubts = DOUBTS[places % (len(self._slopes) // 2), None] + goals.doubt
        slack = np.where(np.isnan(goals.values), 1e6, np.where(goals.guessed, doubts, 1.0))
        slack[:, HEIGHT] = 1.0  # the thickness means a weight only at the height that is asked
        kinds, variants = np.unique(np.c_[places, slack], axis=0, return_inverse=True)
        own, noise = kinds[:, 0].astype(int), (kinds[:, 1:] * TOLERANCES) ** 2
        covariances = self._covariances[own]
        responses = np.concatenate([self._slopes[own].swapaxes(1, 2), covariances], axis=2)
        gains = np.linalg.solve(covariances + noise[..., None] * np.eye(len(NAMES)), responses)
        return _Matrices(gains, self._device), self._numbers(variants)


_fitters: weakref.WeakKeyDictionary[BodyModel, Fitter] = weakref.WeakKeyDictionary()
_making = threading.Lock()


def fitter_of(model: BodyModel) -> Fitter:
    """The model's fitter, which is made on first use and lives as long as the model."""
    with _making:
        if model not in _fitters:
            averages = np.array(
                [[own.average for own in load_statistics(s)] for s in SURVEYS[::-1]]
            )
            _fitters[model] = Fitter(weakref.proxy(model), averages)
        return _fitters[model]
