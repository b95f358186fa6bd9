"""`fastbody experiment composition`."""

import fastbody
from fastbody_cli.learning import Arch, Epochs, Folds, Init, Out, run_training
from fastbody_cli.options import Device, Overwrite, Seed
from fastbody_cli.train_composition import Features, Labels, Subjects


def composition(
    dataset: Features,
    out: Out,
    labels: Labels = None,
    arch: Arch = "default",
    epochs: Epochs = None,
    folds: Folds = 5,
    init: Init = None,
    subjects: Subjects = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Compare the network with baselines, and find which inputs matter."""
    run_training(
        fastbody.experiment_composition,
        dataset,
        out,
        labels=labels,
        arch=arch,
        epochs=epochs,
        folds=folds,
        init=init,
        subjects=subjects,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
