"""Bodies from people's measurements, and a surveyor's measurements of bodies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from fastbody.bodies.batch import Bodies, Values, batch_size, make_bodies, numbers
from fastbody.bodies.fit import Goals, fitter_of
from fastbody.bodies.sources import ModelSource, read_body_model
from fastbody.bodies.statistics import SURVEYS, load_statistics
from fastbody.devices import Device, map_slices, upload
from fastbody.errors import UsageError
from fastbody.measure.sites import NAMES, SITES, TABLE_UNITS

# A measure is matched within this many of its tolerances, plus this share of its value.
MATCH_TOLERANCES, MATCH_SHARE = 5.0, 0.01
DOUBT = 1.0  # so that what is guessed gives way to what is given


class Fit(NamedTuple):
    bodies: Bodies
    misfits: dict[str, torch.Tensor]  # [B] each: the body's measure less the given one, or NaN
    misses: dict[str, torch.Tensor]  # bool [B] each: where the misfit is too large
    matched: torch.Tensor  # bool [B]: whether the body has every measure that was given


def survey_bodies(bodies: Bodies) -> dict[str, torch.Tensor]:
    """Measure bodies at the surveys' sites, whatever their pose: [B] each, in m and kg."""
    fitter, device = fitter_of(bodies.model), bodies.device
    parts = map_slices(
        lambda rows: fitter.measure(bodies.sex[rows], bodies.betas[rows]),
        len(bodies),
        batch_size(device),
        device,
    )
    return dict(zip(NAMES, torch.cat(parts).unbind(1), strict=True))


def check_survey(population: str) -> None:
    if population not in SURVEYS:
        raise UsageError(f"a fit needs the population {' or '.join(SURVEYS)}, not {population!r}")


def fit_bodies(
    sex: Values,
    measures: Mapping[str, Values],
    *,
    population: str = SURVEYS[0],
    model: ModelSource = None,
    device: Device = "auto",
) -> Fit:
    """Find each person's most probable body. It depends on nobody else in the batch.

    Args:
        sex: 0 for female and 1 for male, once or for each person.
        measures: by the name of the site, once or for each person, in metres and kilograms. NaN
            stands for a measure that was not taken.
        population: "nhanes" or "ansur2", whose people say what is probable.
        model: whatever `read_body_model` takes; the built-in one by default.
        device: where a model is put that is not yet a `BodyModel`.
    """
    check_survey(population)
    model = read_body_model(model, device)
    sexes, given = _table(sex, measures)
    blank = make_bodies(np.empty((len(given), 0)), sexes, model=model)
    fitter, statistics = fitter_of(model), load_statistics(population)

    def solve(rows: slice) -> torch.Tensor:
        own, values = sexes[rows].astype(int), given[rows].copy()
        for number, survey in enumerate(statistics):
            values[own == number] = survey.complete(values[own == number])
        return fitter.solve(Goals(own, values, np.isnan(given[rows]), DOUBT))

    betas = torch.cat(map_slices(solve, len(given), batch_size(model.device), model.device))
    bodies = Bodies(model, blank.sex, betas, blank.pose)
    found, misfits, misses = survey_bodies(bodies), {}, {}
    matched = torch.ones_like(blank.sex, dtype=torch.bool)
    for name in measures:
        site = NAMES.index(name)
        wanted = upload(given[:, site].astype(np.float32), model.device)
        limit = MATCH_TOLERANCES * SITES[name].tolerance / TABLE_UNITS[site] + MATCH_SHARE * wanted
        misfits[name] = found[name] - wanted
        misses[name] = ~(misfits[name].abs() <= limit) & wanted.isfinite()
        matched &= ~misses[name]
    return Fit(bodies, misfits, misses, matched)


def _table(sex: Values, measures: Mapping[str, Values]) -> tuple[np.ndarray, np.ndarray]:
    """The sexes [B] and the measures [B, sites], checked."""
    if unknown := [name for name in measures if name not in SITES]:
        raise UsageError(f"unknown measure {unknown[0]!r}: choose from {', '.join(NAMES)}")
    columns = {"sex": sex, **measures}
    arrays = [
        np.atleast_1d(numbers(name, v if torch.is_tensor(v) else np.array(v)).cpu().numpy())
        for name, v in columns.items()
    ]
    count = max(map(len, arrays))
    if not count or any(array.shape not in ((1,), (count,)) for array in arrays):
        shapes = ", ".join(f"{n} {list(a.shape)}" for n, a in zip(columns, arrays, strict=True))
        raise UsageError(f"give each measure once or for each person, not {shapes}")
    given = np.full((count, len(NAMES)), np.nan)
    for name, values in zip(measures, arrays[1:], strict=True):
        site, column = SITES[name], NAMES.index(name)
        low, high = (np.float32(end / TABLE_UNITS[column]) for end in (site.low, site.high))
        if (wrong := np.flatnonzero((values < low) | (values > high))).size:
            raise UsageError(
                f"{name} must be {low:g} to {high:g} {site.unit.removeprefix('c')}, "
                f"not {values[wrong[0]]:g} (person {wrong[0]})"
            )
        given[:, column] = values
    return np.resize(arrays[0], count), given
