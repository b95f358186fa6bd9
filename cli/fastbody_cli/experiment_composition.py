"""`fastbody experiment composition`."""

import fastbody
from fastbody_cli.learning import Arch, Epochs, Folds, Init, Out, run_training
from fastbody_cli.options import Dataset, Device, Overwrite, Seed


def composition(
    dataset: Dataset,
    out: Out,
    arch: Arch = "default",
    epochs: Epochs = None,
    folds: Folds = 5,
    init: Init = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Compare the network with baselines, and find which inputs matter."""
    run_training(
        fastbody.experiment_composition,
        dataset,
        out,
        arch=arch,
        epochs=epochs,
        folds=folds,
        init=init,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
