"""The words and the tables of the composition reports."""

import math
from collections.abc import Mapping

import numpy as np

from fastbody.learn.composition import plots
from fastbody.learn.composition.names import DEMOGRAPHICS, TARGETS
from fastbody.learn.composition.study import Study
from fastbody.learn.intervals import FEWEST_SUBJECTS, LEVEL
from fastbody.learn.metrics import Scores
from fastbody.learn.report import Report

TISSUE_TITLES = {"lean": "Lean", "fat": "Fat", "bmc": "BMC"}
NO_DEVICE = "fastbody is not a medical device."
DEMOGRAPHICS_ONLY = "Demographics only"


def title(target: str) -> str:
    tissue, *region, _ = target.split("_")
    return f"{TISSUE_TITLES[tissue]}, {' '.join(region)}"


def mass(target: str, *kilograms: float, sign: str = "") -> str:
    """Bone in grams and the rest in kilograms. A second value is the first one's SD."""
    scale, digits, unit = (1000, 0, "g") if target.startswith("bmc") else (1, 2, "kg")
    texts = [f"{scale * v:{sign}z,.{digits}f}" for v in kilograms if math.isfinite(v)]
    return f"{' ± '.join(texts)} {unit}" if texts else ""


def provenance(study: Study) -> str:
    if study.cohort.simulated:
        return (
            "The labels are simulated, not measured: these scores say nothing about real scans or "
            "real people."
        )
    measured = f"The labels are measured, as {study.source} gives them."
    if study.cohort.synthetic:
        return f"{measured} The bodies are synthetic, so these scores are not those of real scans."
    return measured


def summary(study: Study, scores: Scores, plain: Scores) -> str:
    held = study.cohort[study.folds >= 0].subject_count
    lines = [f"Held-out RMSE of {held:,} subjects, on {_device(study)}:"]
    lines += [
        f"  {title(name) + ':':13}{mass(name, scores[name]['rmse'])} "
        f"(from demographics only, {mass(name, plain[name]['rmse'])})"
        for name in study.totals
    ]
    return "\n".join([*lines, provenance(study)])


def begin(heading: str, study: Study) -> Report:
    report, cohort, settings = Report(heading), study.cohort, study.settings
    report.notice(f"{provenance(study)} {NO_DEVICE}")
    blanks = zip(DEMOGRAPHICS, cohort.unknown.sum(0), strict=True)
    split = f"{settings['folds']}, by subject" if settings["folds"] > 1 else "one, of a fifth"
    facts = {
        "Data": f"{len(cohort):,} scans of {cohort.subject_count:,} subjects, in {study.source}",
        "Skipped": f"{len(cohort.skipped):,}, listed below" if cohort.skipped else "none",
        "Blank demographics": ", ".join(f"{k} in {n:,}" for k, n in blanks if n) or "none",
        "Model": f"{study.trainer.recipe.title}, {settings['epochs']:,} epochs",
        "Held-out folds": f"{split}; seed {settings['seed']}",
        "Device": _device(study),
    }
    if study.init:
        labels = study.init.model.get("labels")
        facts["Started from"] = f"{study.init.path.resolve().name}, whose labels were {labels}"
    report.facts(facts)
    return report


def accuracy(report: Report, study: Study, scores: Scores, plain: Scores) -> None:
    """The paper's Table 3, beside what the scan adds."""
    report.text(
        "Each scan is predicted by a model that saw no scan of that person. The last column is the "
        "RMSE of a regression on sex, age, height, weight and ethnicity alone, on the same folds: "
        "the gap to it is what the scan adds."
    )
    header = ["Target", "Scans", "RMSE", "Over folds", "Bias", "R²", "Pearson", "Spearman"]
    rows = [
        [
            *(title(name), own["n"], mass(name, own["rmse"]), over_folds(name, own)),
            *(mass(name, own["bias"], sign="+"), own["r2"]),
            *(_correlation(own[kind], own[f"{kind}_p"]) for kind in ("pearson", "spearman")),
            mass(name, plain[name]["rmse"]),
        ]
        for name in study.totals
        if (own := scores[name])
    ]
    report.table([*header, DEMOGRAPHICS_ONLY], rows, digits=3)


def over_folds(target: str, own: Mapping[str, float]) -> str:
    return mass(target, own["fold_rmse_mean"], own["fold_rmse_sd"])


def pair(study: Study, predicted: np.ndarray, target: str) -> tuple[np.ndarray, np.ndarray]:
    return study.cohort.masses[:, TARGETS.index(target)], predicted[:, TARGETS.index(target)]


def agreement(report: Report, study: Study, predicted: np.ndarray, model: str) -> None:
    pairs = {title(name): pair(study, predicted, name) for name in study.totals}
    if pairs := {k: (a, b) for k, (a, b) in pairs.items() if np.isfinite(a + b).any()}:
        report.figure(
            plots.agreement(pairs),
            f"{model}. Above: held-out predictions against the labels, with the line of equality "
            "in grey and the best fit in red. Below: Bland-Altman plots, with the bias and the 95% "
            "limits of agreement.",
        )


def end(report: Report, study: Study) -> str:
    if study.cohort.skipped:
        report.heading("Skipped scans")
        report.table(["Scan", "Reason"], study.cohort.skipped.items())
    return report.html()


def training_report(
    study: Study, predicted: np.ndarray, scores: Scores, plain: Scores, losses: np.ndarray
) -> str:
    report = begin("Body composition: training", study)
    report.heading("Accuracy")
    accuracy(report, study, scores, plain)
    agreement(report, study, predicted, study.trainer.recipe.title)

    report.heading("Regions and intervals")
    report.text(
        f"The {LEVEL:.0%} interval is that of a person of median volume; it is wider for a larger "
        "person, and where demographics are blank. Covered is the share of labels inside intervals "
        "calibrated on the other folds. The regions leave out the head, so they add up to less "
        "than the total."
    )
    if any(math.isnan(own["half_width"]) for own in scores.values()):
        report.notice(f"A target with under {FEWEST_SUBJECTS} held-out subjects has no interval.")
    rows = [
        [
            *(title(name), own["n"], mass(name, own["rmse"]), mass(name, plain[name]["rmse"])),
            own["r2"],
            f"± {half}" if (half := mass(name, own["half_width"])) else "",
            f"{own['coverage']:.0%}" if math.isfinite(own["coverage"]) else "",
        ]
        for name, own in scores.items()
    ]
    header = ["Target", "Scans", "RMSE", DEMOGRAPHICS_ONLY, "R²", "Interval", "Covered"]
    report.table(header, rows, digits=3)

    report.heading("Training")
    caption = "The training loss of each fold."
    if study.trainer.recipe.guided:
        caption += " The network learns only what the linear path leaves, so it may fall little."
    report.figure(plots.losses(losses), caption)
    return end(report, study)


def _device(study: Study) -> str:
    return study.origin()["device"]


def _correlation(value: float, p: float) -> str:
    if not math.isfinite(value + p):
        return ""
    return f"{value:.3f}, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"
