"""Prints the tables of docs/populations.md and draws its plot.

Run `python -m tools.statistics.report FOLDER`.
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fastbody
from fastbody.bodies.model import BodyModel
from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.statistics import SURVEYS, TISSUES
from tools.statistics import checks
from tools.statistics.surveys import NHANES_SITES, read_ansur2, read_nhanes

PLOT = Path(__file__).parents[2] / "docs" / "images" / "populations.png"
DRAWS = 6000  # the subjects of a default dataset
PERCENTILES = np.arange(1, 100)
PLOTTED = {
    "nhanes": ("height", "bmi", "waist", "fat"),
    "ansur2": ("height", "bmi", "chest", "thigh"),
}
UNITS = {"bmi": (1, "kg/m²"), "fat": (1, "kg, simulated")}  # the others are in centimetres

Tables = dict[str, pd.DataFrame]  # by survey


def show(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print()


def _size(name: str, value: float) -> str:
    return f"{value:.2f} kg" if name == "weight" else f"{1000 * value:.1f}"


def show_soldiers(ansur: pd.DataFrame, model: BodyModel) -> None:
    known, people = ansur[~ansur.held_out], ansur[ansur.held_out]
    errors = checks.fit_errors(people, checks.SEVEN, "ansur2", model).abs()
    line = checks.regression_errors(known, people, checks.SEVEN).abs().mean()
    print(f"{len(people):,} soldiers who were held out; errors in mm.\n")
    show(
        ["Given", "Mean error", "99th percentile"],
        (
            [f"`{n}`", _size(n, errors[n].mean()), _size(n, errors[n].quantile(0.99))]
            for n in checks.SEVEN
        ),
    )
    others = [name for name in errors if name not in checks.SEVEN]
    show(
        ["Left out", "Mean error", "Of a regression"],
        ([f"`{n}`", _size(n, errors[n].mean()), _size(n, line[n])] for n in others),
    )


def show_adults(nhanes: pd.DataFrame, model: BodyModel) -> None:
    people, given = nhanes[nhanes.held_out], ("height", "weight", *NHANES_SITES)
    fit = fastbody.fit_bodies(people.sex, {name: people[name] for name in given}, model=model)
    print(f"{len(people):,} NHANES adults who were held out; {(~fit.matched).sum()} unmatched.\n")
    show(
        ["Given", "Mean error"],
        ([f"`{n}`", _size(n, own.abs().nanmean().item())] for n, own in fit.misfits.items()),
    )


def show_gaps(ours: Tables, real: Tables) -> None:
    rows = []
    for survey in SURVEYS:
        names = checks.MAIN[survey]
        gaps = checks.gaps(ours[survey], checks.at_equal_size(real[survey], "hip"), names)
        for name in names:
            mean, sd, correlation = gaps.xs(name, level=1).to_numpy().T
            cells = [f"{w:+.1%}, {m:+.1%}" for w, m in (mean, sd)]
            rows.append([f"`{survey}`, `{name}`", *cells, "{:.3f}, {:.3f}".format(*correlation)])
    show(["Women, men", "Mean", "SD", "Largest gap in a correlation"], rows)
    hips = checks.gaps(ours["nhanes"], real["nhanes"], ["hip"])["mean"]
    print("Against NHANES's hips as measured: {:+.1%}, {:+.1%}.\n".format(*hips))


def show_nhanes(ours: pd.DataFrame, real: pd.DataFrame) -> None:
    def ends(table: pd.DataFrame, sex: int) -> str:
        return "{:.1f} to {:.1f}".format(*table.bmi[table.sex == sex].quantile([0.01, 0.99]))

    show(
        ["BMI, 1st to 99th percentile", "Meshes", "Survey"],
        ([name, ends(ours, sex), ends(real, sex)] for sex, name in enumerate(SEXES)),
    )
    inputs = "age", "height", "weight", "waist", "arm_circumference"
    rows = []
    for tissue in TISSUES:
        values = [
            (t[tissue].mean(), t[tissue].std(), checks.unexplained(t, inputs, tissue))
            for t in (ours, real)
        ]
        rows.append([tissue, *(f"{a:.2f} ({b:.2f})" for a, b in zip(*values, strict=True))])
    show(["Simulated (survey), kg", "Mean", "SD", "Scatter about a regression"], rows)


def plot(ours: Tables, real: Tables) -> Figure:
    figure = Figure((10, 4.6), layout="constrained")
    for row, (survey, names) in zip(figure.subplots(2, 4), PLOTTED.items(), strict=True):
        for axes, name in zip(row, names, strict=True):
            scale, unit = UNITS.get(name, (100, "cm"))
            for number, sex in enumerate(SEXES):
                mine, theirs = (
                    scale * table[name][table.sex == number].quantile(PERCENTILES / 100)
                    for table in (ours[survey], real[survey])
                )
                colour = f"C{1 - number}"
                axes.plot(PERCENTILES, theirs, colour, lw=4, alpha=0.3, label=f"{sex}, survey")
                axes.plot(PERCENTILES, mine, colour, lw=1, label=f"{sex}, fastbody")
            axes.set_title(f"{survey}: {name} ({unit})", fontsize=10)
            axes.set_xlabel("percentile")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.statistics.report", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nhanes_dxa.csv and ansur2_{sex}.csv")
    parser.add_argument("--plot", type=Path, default=PLOT)
    options = parser.parse_args()
    model = fastbody.load_body_model("cpu")
    real = {"nhanes": read_nhanes(options.folder), "ansur2": read_ansur2(options.folder)}
    show_soldiers(real["ansur2"], model)
    show_adults(real["nhanes"], model)
    real = {survey: checks.with_totals(table) for survey, table in real.items()}
    ours = {survey: checks.with_totals(checks.drawn(survey, DRAWS, model)) for survey in SURVEYS}
    show_gaps(ours, real)
    show_nhanes(ours["nhanes"], real["nhanes"])
    plot(ours, real).savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
