"""Reads the numbers in lines of text, without holding Python's lock."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import warp as wp

from fastbody_kernels.launch import configure, launch

configure(__name__)

_RETURN, _NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _SLASH, _ZERO, _E = b"\r\n #+-./0e"
_NEXT = wp.constant(wp.uint64(1))
_TENS = torch.tensor([float(10**power) for power in range(309)], dtype=torch.float64)
_USUAL_WORDS = 16  # at most, on a line
_PIECE = 1 << 18  # bytes that are searched at a time, within a CPU's cache


@wp.func
def _byte(place: wp.uint64) -> int:
    """Places are addresses, since a text may be too long for Warp's 32-bit indices."""
    return int(wp.array(ptr=place, shape=(0,), dtype=wp.uint8)[0])


@wp.func
def _blank(byte: int) -> bool:
    """A zero byte is not: it marks damage, or UTF-16, whose digits it would part."""
    return byte > 0 and byte <= _SPACE


@wp.func
def _in_word(byte: int) -> bool:
    return not _blank(byte) and byte != _HASH


@wp.func
def _word_end(start: wp.uint64) -> wp.uint64:
    place = wp.uint64(start)
    while _in_word(_byte(place)):
        place += _NEXT
    return place


@wp.func
def _next_word(start: wp.uint64) -> wp.uint64:
    """Or the end of the line, or a comment."""
    place = wp.uint64(start)
    while _blank(_byte(place)) and _byte(place) != _NEWLINE and _byte(place) != _RETURN:
        place += _NEXT
    return place


@wp.func
def _sign(place: wp.uint64) -> tuple[wp.uint64, int]:
    minus = int(_byte(place) == _MINUS)
    return place + wp.uint64(minus | int(_byte(place) == _PLUS)), 1 - 2 * minus


@wp.func
def _digits(start: wp.uint64, before: wp.float64) -> tuple[wp.uint64, wp.float64]:
    """Append a run of digits to a whole number. That is exact up to 15 of them."""
    place, value = wp.uint64(start), wp.float64(before)
    while wp.uint32(_byte(place) - _ZERO) < wp.uint32(10):
        value = value * wp.float64(10.0) + wp.float64(_byte(place) - _ZERO)
        place += _NEXT
    return place, value


@wp.func
def _number(start: wp.uint64, tens: wp.array[wp.float64]) -> tuple[wp.uint64, wp.float64]:
    """Where a word ends, and its value up to any slash. That is NaN if it is no number."""
    first, sign = _sign(start)
    point, whole = _digits(first, wp.float64(0.0))
    place, value, power = wp.uint64(point), wp.float64(whole), wp.float64(0.0)
    valid = int(point > first)
    if _byte(point) == _POINT:
        place, value = _digits(point + _NEXT, whole)
        power = -wp.float64(place - point - _NEXT)
        valid |= int(place > point + _NEXT)
        valid &= int(_byte(point + _NEXT) != _HASH)  # as in 1.#INF
    if _byte(place) | _SPACE == _E:
        digit, direction = _sign(place + _NEXT)
        place, exponent = _digits(digit, wp.float64(0.0))
        power += wp.float64(direction) * exponent
        valid &= int(place > digit)
    if power != wp.float64(0.0):
        scale = tens[int(wp.min(wp.abs(power), wp.float64(tens.shape[0] - 1)))]
        value = wp.where(power < wp.float64(0.0), value / scale, value * scale)
    valid &= int(not _in_word(_byte(place))) | int(_byte(place) == _SLASH)
    return _word_end(place), wp.where(valid != 0, wp.float64(sign) * value, wp.float64(wp.nan))


@wp.kernel
def _read_keys(
    text: wp.array[wp.uint8], starts: wp.array[wp.int64], keys: wp.array[wp.int64]
) -> None:
    line = wp.tid()
    place = _next_word(text.ptr + wp.uint64(starts[line]))
    key, size = wp.int64(0), int(0)
    while size < 7 and _in_word(_byte(place)):
        key = key << wp.int64(8) | wp.int64(_byte(place) | _SPACE)
        place += _NEXT
        size += 1
    keys[line] = key


@wp.kernel
def _read_numbers(
    text: wp.array[wp.uint8],
    starts: wp.array[wp.int64],
    keyed: bool,
    tens: wp.array[wp.float64],
    slots: wp.array[wp.int64],
    numbers: wp.array[wp.float64],
    counts: wp.array[wp.int64],
) -> None:
    """Count each line's words, and keep as many as it has slots for."""
    line = wp.tid()
    place = _next_word(text.ptr + wp.uint64(starts[line]))
    if keyed:
        place = _next_word(_word_end(place))
    first, count = slots[line], wp.int64(0)
    own = wp.array(ptr=numbers.ptr + wp.uint64(8) * wp.uint64(first), shape=(0,), dtype=wp.float64)
    room = slots[line + 1] - first
    while _in_word(_byte(place)):
        end, value = _number(place, tens)
        if count < room:
            own[int(count)] = value
        count += wp.int64(1)
        place = _next_word(end)
    counts[line] = count


def _starts(text: np.ndarray, first: int) -> np.ndarray:
    """Where lines begin, in one piece of a text."""
    piece = text[first : first + _PIECE + 1]
    breaks = (piece == _NEWLINE) | (piece == _RETURN)
    return np.flatnonzero(breaks[:-1] > breaks[1:]) + (first + 1)


@dataclass(frozen=True)
class Lines:
    """The lines of a text that hold any word. `#` starts a comment. All of it is on the host."""

    text: torch.Tensor  # the first byte, as a view that keeps the others alive
    starts: np.ndarray  # int64 [L]: bytes into the text
    keys: np.ndarray  # int64 [L]: the first seven letters of each, in lower case
    keyed: bool = False  # whether the first word is a name, and no number

    @classmethod
    def of(cls, data: bytes, start: int = 0) -> Self:
        padded = np.full(len(data) - start + 2, _NEWLINE, np.uint8)
        padded[1:-1] = np.frombuffer(data, np.uint8, offset=start)
        starts = np.concatenate([_starts(padded, at) for at in range(0, len(padded), _PIECE)])
        text, keys = torch.from_numpy(padded)[:1], np.empty_like(starts)
        launch(_read_keys, len(starts), text, *map(torch.from_numpy, (starts, keys)))
        return cls(text, starts, keys)[keys != 0]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.text, self.starts[rows], self.keys[rows], self.keyed)

    def named(self, key: bytes) -> Self:
        """Those that begin with a word of up to six letters, which is then passed over."""
        rows = self.keys == int.from_bytes(key, "big")
        return type(self)(self.text, self.starts[rows], self.keys[rows], keyed=True)

    def numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every word's value as float64 [N], and how many each line has, int64 [L].

        A word that is no number gives NaN. What follows a slash in a word is passed over.
        """
        usual = min(self[:1]._read(np.zeros(2, np.int64))[1].sum(), _USUAL_WORDS)
        numbers, counts = self._read(np.arange(len(self) + 1) * usual)
        if (counts != usual).any():
            return self._read(np.r_[0, counts.cumsum()])
        return numbers, counts

    def _read(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers, counts = np.empty(slots[-1]), np.empty_like(self.starts)
        starts, *arrays = map(torch.from_numpy, (self.starts, slots, numbers, counts))
        launch(_read_numbers, len(self), self.text, starts, self.keyed, _TENS, *arrays)
        return numbers, counts
