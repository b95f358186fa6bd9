"""Sums by group that come out the same on every run."""

import torch

_UNIT = 2.0**30


def add_up(values: torch.Tensor, groups: torch.Tensor, count: int) -> torch.Tensor:
    """Add `values` [N, ...] into `count` rows by `groups` [N]. Sums must stay within 2**32.

    They are added as integers, whose order does not matter.
    """
    steps = (values * _UNIT).long()
    sums = steps.new_zeros((count, *values.shape[1:]))
    index = groups.long().view(-1, *[1] * (values.ndim - 1)).expand_as(steps)
    return sums.scatter_add_(0, index, steps) / _UNIT
