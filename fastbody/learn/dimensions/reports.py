"""The pages of a training and of an experiment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastbody.datasets.reader import Dataset
from fastbody.learn.dimensions import published
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.dimensions.published import ORDER
from fastbody.learn.metrics import Scores
from fastbody.learn.report import COLOURS, Report, new_figure

LEAKY = (
    "Leaky folds: images were shuffled into folds, as the paper's authors did, so most test "
    "subjects were also learned from. These errors do not hold for new people."
)
SYNTHETIC = "All images and labels are synthetic. Accuracy on photographs has not been measured."
NAMES = list(ORDER.values())
GROUPS = {
    "sex": ("women", "men", "unisex"),
    "pose": ("pose0", "pose1"),
    "camera distance": ("4m", "5m", "6m", "sparse", "dense"),
}
MOST_POINTS = 3000


def training_report(
    images: ImageDataset,
    settings: Mapping[str, Any],
    metrics: Mapping[str, Any],
    rows: pd.DataFrame,
) -> str:
    page = Report("Body dimensions from images")
    page.text(metrics["summary"])
    page.notice(SYNTHETIC)
    page.heading("Errors on held-out subjects")
    page.text("Mean absolute errors in mm, unless a row says otherwise.")
    lines = {
        "This network": _row(metrics["scores"]),
        "With the distance unknown": _row(metrics["distance_unknown"]),
        "Regression on the true height and weight": _row(metrics["height_and_weight"]),
        "Guessing the mean": _row(metrics["mean_guess"]),
        "ANSUR II's allowable error": published.ANSUR_LIMITS,
        "This network's relative error, %": _row(metrics["scores"], "rpe"),
        "Inside its 90% intervals, %": [100 * metrics["coverage"][target] for target in ORDER],
    }
    page.table(["", *NAMES, "Mean"], ([name, *row, np.mean(row)] for name, row in lines.items()))

    shown = rows.sample(min(len(rows), MOST_POINTS), random_state=0)
    figure, axes = new_figure(2, 4, 5.2)
    for axis, (target, name) in zip(axes, ORDER.items(), strict=True):
        true, predicted = shown[f"{target}_true"], shown[f"{target}_predicted"]
        axis.scatter(100 * true, 1000 * (predicted - true), s=4, alpha=0.3, linewidths=0)
        axis.axhline(0, color="black", linewidth=0.7)
        axis.set_title(name, fontsize=10)
    figure.supxlabel("True value, cm", fontsize=10)
    figure.supylabel("Error, mm", fontsize=10)
    page.figure(figure, f"The errors on {len(shown):,} held-out images.")

    misses = np.mean([(rows[f"{t}_predicted"] - rows[f"{t}_true"]).abs() for t in ORDER], axis=0)
    worst = rows.assign(miss=1000 * misses).nlargest(len(rows), "miss").drop_duplicates("subject")
    figure, axes = new_figure(1, 6, 2.1)
    for axis, row in zip(axes, worst.itertuples(), strict=False):
        image = images.source.read("image", (row.mesh, row.view))
        axis.imshow(image, cmap="gray", vmin=0, vmax=255)
        axis.set_title(f"mesh {row.mesh}: {row.miss:.0f} mm", fontsize=9)
    for axis in axes:
        axis.set_axis_off()
    page.figure(figure, "The held-out subjects with the largest mean error.")

    page.heading("Training")
    subjects = metrics["subjects"]
    source = "New ones each epoch" if settings["stream"] else f"{subjects['learning']:,}"
    page.facts(
        _facts(images.source, settings)
        | {
            "Images": f"{len(images):,} ({images.selection})",
            "Subjects": f"{source} to learn from, {subjects['calibration']:,} to calibrate the "
            f"intervals and {subjects['test']:,} to test"
            + " in the first fold"
            * (settings["folds"] > 1),
            "Parameters": f"{metrics['parameters']:,}",
            "Waiting for data": f"{metrics['waiting_share']:.1%} of the training time",
        }
    )
    figure, (axis,) = new_figure(1, 1, 2.6)
    for losses in metrics["losses"]:
        axis.semilogy(np.arange(1, len(losses) + 1), losses, marker=".")
    axis.set(xlabel="Epoch", ylabel="Loss")
    axis.yaxis.set_major_formatter("{x:g}")
    axis.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" * (f"{value:e}"[0] in "25"))
    axis.xaxis.get_major_locator().set_params(integer=True)
    page.figure(figure, "The training loss, with a line a fold.")
    return page.html()


def experiment_report(
    dataset: Dataset, settings: Mapping[str, Any], results: Mapping[str, Mapping[str, Any]]
) -> str:
    page = Report("Effect of sex, pose and camera distance")
    if settings["split"] == "image":
        page.notice(LEAKY)
    page.notice(
        "The paper's figures are for its own SMPL bodies and renders, in folds of images. They "
        f"stand beside these for orientation, and are no like-for-like comparison. {SYNTHETIC}"
    )
    page.facts(_facts(dataset, settings))
    page.text(
        "Sparse is all fixed distances, and dense all drawn ones. The sex and pose conditions use "
        "the images at 5 m. Unisex is a control: both sexes, but only as many subjects as one has. "
        "The default network is told each image's distance, unless a label says otherwise."
    )
    page.heading("Mean absolute error, mm")
    page.table(
        ["Condition", "Images", *NAMES, "Mean", "Distance unknown", "Paper's mean"],
        (
            [
                *(name, own["images"], *_row(own["scores"]), own["mean_mae_mm"]),
                np.mean(_row(own["distance_unknown"])),
                np.mean(published.MAE.get(name, np.nan)),
            ]
            for name, own in results.items()
        ),
    )
    page.heading("Relative error, %")
    page.table(
        ["Condition", *NAMES, "Mean", "Paper's mean"],
        (
            [name, *_row(own["scores"], "rpe"), own["mean_rpe"], published.MEAN_RPE.get(name)]
            for name, own in results.items()
        ),
        digits=2,
    )
    for effect, names in GROUPS.items():
        if present := {name: results[name]["scores"] for name in names if name in results}:
            for name in [name for name in present if name in ("sparse", "dense")]:
                present[f"{name}, not told"] = results[name]["distance_unknown"]
            page.heading(f"Effect of {effect}")
            page.figure(
                _bars(present),
                "Bars are this run's errors. Diamonds are the paper's, whose network is never told "
                "the distance. Dashed lines are what ANSUR II allows between two measurers.",
            )

    name = "5m" if "5m" in results else next(iter(results))
    page.heading("Beside other methods, mm")
    lines = {
        f"This network ({name})": _row(results[name]["scores"]),
        "Regression on the true height and weight": _row(results[name]["height_and_weight"]),
        "Guessing the mean": _row(results[name]["mean_guess"]),
        "The paper's best condition for each": np.min(list(published.MAE.values()), axis=0),
        "The regression that the paper cites": published.REGRESSION,
        "ANSUR II's allowable error": published.ANSUR_LIMITS,
    }
    page.table(["", *NAMES], ([name, *row] for name, row in lines.items()))
    return page.html()


def _row(scores: Scores, metric: str = "mae") -> Sequence[float]:
    return [scores[target][metric] * (1000 if metric == "mae" else 1) for target in ORDER]


def _facts(dataset: Dataset, settings: Mapping[str, Any]) -> dict[str, str]:
    about, folds = dataset.attributes, settings["folds"]
    return {
        "Dataset": f"{Path(str(dataset.path)).name}: {about['n']:,} meshes of the body model "
        f"{about['body_model']}, population {about['population']}",
        "Network": f"{settings['arch']}, {settings['epochs']} epochs, seed {settings['seed']}",
        "Held out": f"{'a fifth' if folds == 1 else f'each of {folds} folds in turn'}, "
        f"by {settings.get('split', 'subject')}",
    }


def _bars(conditions: Mapping[str, Scores]) -> Any:
    figure, axes = new_figure(2, 1, 5.6, sharex=True)
    places, width = np.arange(len(NAMES) + 1), 0.8 / len(conditions)
    for index, (name, scores) in enumerate(conditions.items()):
        own = places + (index + 0.5) * width - 0.4
        colour = (*COLOURS, "#999999")[index]
        paper = published.MAE.get(name, [np.nan] * len(NAMES))
        marks = (
            [*paper, np.mean(paper)],
            [np.nan] * len(NAMES) + [published.MEAN_RPE.get(name, np.nan)],
        )
        for axis, metric, mark in zip(axes, ("mae", "rpe"), marks, strict=True):
            row = _row(scores, metric)
            axis.bar(own, [*row, np.mean(row)], width, color=colour, label=name)
            axis.plot(own, mark, "D", color=colour, markeredgecolor="black", markersize=5)
    axes[0].hlines(
        published.ANSUR_LIMITS, places[:-1] - 0.45, places[:-1] + 0.45, "black", "dashed"
    )
    axes[0].set_ylabel("Mean absolute error, mm")
    axes[0].legend(ncols=len(conditions), frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    axes[1].set(ylabel="Relative error, %", xticks=places, xticklabels=[*NAMES, "Mean"])
    return figure
