"""Splits rows by subject, so that no one is on both sides of a split."""

import numpy as np
from numpy.typing import ArrayLike

from fastbody.errors import UsageError
from fastbody.randomness import check_seed


def subject_folds(subjects: ArrayLike, folds: int, seed: int) -> np.ndarray:
    """Give each row a fold from 0 to `folds` - 1. Their sizes differ by one subject at most."""
    ranks, count = _ranks(subjects, seed, purpose=0)
    if not 2 <= folds <= count:
        raise UsageError(f"cannot split {count:,} subjects into {folds:,} folds")
    return ranks % folds


def set_aside(subjects: ArrayLike, share: float, seed: int) -> np.ndarray:
    """Mark the rows of a `share` of the subjects: at least one, and never all."""
    ranks, count = _ranks(subjects, seed, purpose=1)
    if count < 2:
        raise UsageError(f"cannot set some of {count} subjects aside")
    return ranks < min(max(1, round(share * count)), count - 1)


def _ranks(subjects: ArrayLike, seed: int, purpose: int) -> tuple[np.ndarray, int]:
    """Each row's subject's place in a random order, whatever the order of the rows."""
    check_seed(seed)
    names, rows = np.unique(np.asarray(subjects), return_inverse=True)
    return np.random.default_rng([seed, purpose]).permutation(len(names))[rows], len(names)
