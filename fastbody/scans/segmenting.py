"""From prepared scans to bodies in parts, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from fastbody.devices import download, floats, upload
from fastbody.scans import checks
from fastbody.scans.figures import Figures
from fastbody.scans.fitting import SAMPLES, Fit, closest, fit_skins, pose_sites, posed_model
from fastbody.scans.holes import SOLE
from fastbody.scans.parts import Parts
from fastbody.scans.preparing import NOT_A_BODY, Prepared
from fastbody.scans.skins import Skins
from fastbody.scans.template import COMPONENTS, SITES, Template, load_template
from fastbody_kernels.areas import areas_and_volumes
from fastbody_kernels.surfaces import Surfaces

LEAST_VOLUME = 0.015  # cubic metres
LEAST_SITES = 4  # of the model's 1,000, on a piece of skin that belongs to the body
SMALL_PATCH = 0.003  # square metres
ODD_HEAD = 0.025  # metres between the top of the scan and that of the model


@dataclass
class Finding:
    """What was learned about one scan."""

    objection: str | None = None
    notes: list[str] = field(default_factory=list)
    axes: np.ndarray | None = None  # left, up and forward as rows, in the file's coordinates
    metres: float | None = None  # in one of the file's units
    height: float = np.nan


@dataclass(frozen=True)
class Segmented:
    findings: list[Finding]  # one for each scan
    parts: Parts | None = None  # of those without an objection, in order
    betas: torch.Tensor | None = None  # likewise


def segment(scans: Sequence[Prepared], device: torch.device) -> Segmented:
    template, findings = load_template(device), [Finding(notes=list(s.notes)) for s in scans]
    soups = [(upload(s.soup.vertices, device), upload(s.soup.faces, device)) for s in scans]
    skins = Skins.wrap(Surfaces.packed(soups))
    volumes = areas_and_volumes(skins.surfaces)[1]
    for finding, volume in zip(findings, volumes.tolist(), strict=True):
        finding.objection = (
            None if volume > LEAST_VOLUME else f"{NOT_A_BODY}: it encloses too little"
        )
    if not (alive := _standing(findings, range(len(scans)))):
        return Segmented(findings)

    skins = skins.only(alive)
    fit, samples = fit_skins(template, skins)
    if any(scans[number].loose for number in alive):
        own, changed = _own_islands(template, skins, fit, samples)
        skins = skins.only(range(len(alive)), own)
        for row in np.flatnonzero(changed).tolist():
            notes = findings[alive[row]].notes
            notes += ["stray pieces removed"] * ("stray pieces removed" not in notes)
        if any(changed):
            fit, samples = fit_skins(template, skins)
    facing = samples * fit.signs.repeat(1, 2)[:, None]
    points, guessed = download({"points": samples[..., :3], "guessed": skins.guessed}).values()
    for row, evidence in enumerate(checks.examine(template, fit, facing)):
        scan, finding = scans[alive[row]], findings[alive[row]]
        patches = _patches_on_show(scan, points[row])
        finding.objection = (
            checks.objection(evidence, guessed[row], patches[:, 3]) or scan.objection
        )
    if not (rows := [row for row, number in enumerate(alive) if not findings[number].objection]):
        return Segmented(findings)

    good = _standing(findings, alive)
    model, joints = posed_model(template, fit)
    known = floats([scans[number].known_height or np.nan for number in good], device)
    kept = upload(np.array(rows), device)  # a list as an index would wait for the device
    figures = Figures.stand(template, skins.only(rows), model[kept], joints[kept], known)
    parts = Parts.cut(figures)
    facts = {
        "turns": figures.turns,
        "heights": figures.heights,
        "tops": figures.model[..., 1].amax(1),
    }
    for number, turn, height, top in zip(good, *download(facts).values(), strict=True):
        finding, scale = findings[number], float(np.linalg.norm(turn[0]))
        finding.axes, finding.metres = (
            turn @ scans[number].axes / scale,
            scans[number].metres * scale,
        )
        finding.height = float(height)
        if height - top > ODD_HEAD:
            finding.notes.append(
                f"hair or a hat adds about {100 * (height - top):.0f} cm in height"
            )
    return Segmented(findings, parts, fit.state.betas[kept])


def _standing(findings: Sequence[Finding], numbers: Sequence[int]) -> list[int]:
    return [number for number in numbers if not findings[number].objection]


def _own_islands(
    template: Template, skins: Skins, fit: Fit, samples: torch.Tensor
) -> tuple[torch.Tensor, list[bool]]:
    """Which vertices [N] are on pieces that the model lies on, and which skins lose some."""
    points = pose_sites(template, template.sites(SITES, COMPONENTS), fit.state).points
    _, found = closest(points * fit.signs.repeat(1, 2)[:, None], samples)
    islands, picks = skins.islands(), skins.picks(SAMPLES)
    met = islands[picks.gather(1, found)].flatten()
    votes = torch.zeros_like(islands).index_add_(0, met, torch.ones_like(met))
    own = votes[islands] >= LEAST_SITES
    return own, ((~own[picks]).sum(1) > 2).tolist()


def _patches_on_show(scan: Prepared, points: np.ndarray) -> np.ndarray:
    """The rows of `scan.holes` that are sizeable, and neither soles nor inside the body."""
    holes = scan.holes[(scan.holes[:, 3] > SMALL_PATCH) & (scan.holes[:, 1] > SOLE)]
    return holes[np.linalg.norm(holes[:, None, :3] - points, axis=2).min(1) < 0.025]
