"""The figures of the composition reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastbody.learn.report import COLOURS, new_figure

GREY = "#57606a"
LIMIT = 1.96  # SDs, within which 95% of normal errors lie

Pairs = Mapping[str, tuple[np.ndarray, np.ndarray]]  # true and predicted values, by title


def agreement(pairs: Pairs) -> Figure:
    """A column for each pair: a scatter plot above a Bland-Altman plot."""
    figure, axes = new_figure(2, len(pairs), 6.2)
    for index, (title, values) in enumerate(pairs.items()):
        true, predicted = _known(*values)
        _scatter(axes[index], title, true, predicted)
        axis, errors = axes[len(pairs) + index], predicted - true
        axis.scatter((true + predicted) / 2, errors, **_dots(len(true)))
        bias, spread = errors.mean(), LIMIT * errors.std(ddof=1) if len(errors) > 1 else 0.0
        for level, style in ((bias, "-"), (bias - spread, "--"), (bias + spread, "--")):
            axis.axhline(level, color=COLOURS[5], linestyle=style, linewidth=1)
        limits = f"bias {bias:+z.2f}, limits {bias - spread:+.2f} to {bias + spread:+.2f}"
        axis.set_title(limits, fontsize=9, color=GREY)
        axis.set(xlabel="Mean of the two, kg", ylabel="Predicted less label, kg" * (not index))
    axes[0].set_ylabel("Predicted, kg")
    return figure


def scatters(pairs: Pairs, columns: int = 4) -> Figure:
    rows = -(-len(pairs) // columns)
    figure, axes = new_figure(rows, columns, 2.6 * rows, sharex=True, sharey=True)
    for axis, (title, values) in zip(axes, pairs.items(), strict=False):
        _scatter(axis, title, *_known(*values))
        axis.tick_params(labelbottom=True)
    for axis in axes[len(pairs) :]:
        axis.set_visible(False)
    for axis in axes[::columns]:
        axis.set_ylabel("Predicted, kg")
    return figure


def losses(values: np.ndarray) -> Figure:
    """From [epochs, folds]."""
    figure, [axis] = new_figure(1, 1, 2.6)
    axis.plot(np.arange(len(values)) + 1, values, linewidth=1, marker="." * (len(values) < 9))
    axis.set(xlabel="Epoch", ylabel="Loss", ylim=(0, None))
    return figure


def bars(names: Sequence[str], errors: Mapping[str, np.ndarray]) -> Figure:
    """A panel for each title, from the means and the SDs [names, 2]. The last name is stressed."""
    figure, axes = new_figure(1, len(errors), 0.9 + 0.27 * len(names), sharey=True)
    colours = [COLOURS[4]] * (len(names) - 1) + [COLOURS[0]]
    for axis, (title, values) in zip(axes, errors.items(), strict=True):
        means, sds = np.nan_to_num(values).T
        axis.barh(names, means, xerr=sds, color=colours, ecolor=GREY)
        axis.set_title(title, fontsize=10)
        axis.set(xlabel="RMSE, kg", xlim=(0, min((means + sds).max(), 3 * means.min()) * 1.05))
    axes[0].invert_yaxis()
    return figure


def _known(true: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(true) & np.isfinite(predicted)
    return true[known], predicted[known]


def _dots(count: int) -> dict[str, float]:
    crowded = count > 1000
    return {"s": 3 if crowded else 12, "alpha": 0.25 if crowded else 0.6, "linewidths": 0}


def _scatter(axis: Any, title: str, true: np.ndarray, predicted: np.ndarray) -> None:
    axis.scatter(true, predicted, **_dots(len(true)))
    axis.axline((true.mean(), true.mean()), slope=1, color=GREY, linewidth=1)
    if np.ptp(true) > 0:
        slope, offset = np.polyfit(true, predicted, 1)
        ends = np.array([true.min(), true.max()])
        axis.plot(ends, offset + slope * ends, color=COLOURS[5], linewidth=1)
        explained = 1 - np.mean((predicted - true) ** 2) / true.var()
        axis.text(0.04, 0.9, f"R² {explained:.3f}", transform=axis.transAxes, fontsize=9)
    axis.set_title(title, fontsize=10)
    axis.set_xlabel("Label, kg")
