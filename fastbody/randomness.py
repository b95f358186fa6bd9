"""Random numbers that depend only on the seed, their purpose and the subject."""

from enum import IntEnum

import numpy as np

from fastbody.errors import UsageError


class Purpose(IntEnum):
    SHAPE = 0
    DISTANCE = 1
    PERSON = 2
    LATTICE = 3
    AZIMUTH = 4
    ELEVATION = 5
    LIGHT = 6
    WALL = 7
    POSE = 8


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise UsageError(f"the seed must be 0 to 2**63 - 1, not {seed}")


def uniform(seed: int, purpose: Purpose, subjects: range, count: int) -> np.ndarray:
    """Return [subjects, count] numbers from [0, 1), the same however subjects are batched."""
    check_seed(seed)
    steps = -(-count // 4)  # each step of Philox's counter gives four numbers
    source = np.random.Philox(key=int(seed) << 64 | purpose, counter=subjects.start * steps)
    return np.random.Generator(source).random((len(subjects), 4 * steps))[:, :count]


def even(seed: int, stream: int, turns: np.ndarray) -> np.ndarray:
    """Return [turns, 4] numbers from [0, 1), of which any run of turns covers the cube evenly.

    Each turn takes a fixed, irrational step from a random start, around the cube's ends.
    """
    start = uniform(seed, Purpose.LATTICE, range(stream, stream + 1), 4)
    steps = np.array([3**0.5 % 1, 11**0.5 % 1, 2**0.5 % 1, (5**0.5 - 1) / 2])
    return (start + turns[:, None] * steps) % 1
