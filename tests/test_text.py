import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbody_kernels.text import Lines


@given(st.lists(st.lists(st.floats(-(2.0**99), 2.0**99, width=32), min_size=1, max_size=20)))
def test_numbers_are_read_as_python_reads_them(rows):
    for form, tolerance in (("{!r}", 2e-15), ("{:+.6E}", 4e-16), ("{:.40f}", 4e-15)):
        words = [[form.format(value) for value in row] for row in rows]
        numbers, counts = Lines.of("\r\n".join(map(" \t".join, words)).encode()).numbers()
        assert counts.tolist() == list(map(len, rows))
        wanted = [float(word) for row in words for word in row]
        np.testing.assert_allclose(numbers, wanted, rtol=tolerance)


def test_numbers_of_up_to_fifteen_digits_are_exact():
    words = [f"{value:.9f}" for value in np.random.default_rng(0).normal(0, 1e4, 2000)]
    words += [".5", "5.", "-0", "007", "1e3"]
    assert Lines.of(" ".join(words).encode()).numbers()[0].tolist() == list(map(float, words))


@pytest.mark.parametrize(
    "word", ["nan", "-", ".", "1,5", "1e", "1.2.3", "e5", "/1", "-1.#IND", "é", "1\0"]
)
def test_a_word_that_is_no_number_gives_nan(word):
    np.testing.assert_equal(Lines.of(f"7 {word}".encode()).numbers()[0], [7, np.nan])


@pytest.mark.parametrize("shift", range(3))
def test_no_line_of_a_long_text_is_lost_or_read_twice(shift):
    numbers, _ = Lines.of(b" " * shift + b"1\r\n" * 400_000).numbers()
    assert numbers.tolist() == [1] * 400_000


def test_lines_are_picked_by_their_first_word_and_end_at_a_comment():
    lines = Lines.of(b"skip v 9\n# v 9\n \t\n  V 1 2#3\rvn 9\n\nv\nv 4/9/9 5//9", start=9)
    numbers, counts = lines.named(b"v").numbers()
    assert (len(lines), numbers.tolist(), counts.tolist()) == (4, [1, 2, 4, 5], [2, 0, 2])
