"""The synthetic streams follow their published definitions."""

import tracemalloc

import numpy as np
import pytest

from ppfdt.datasets import make_agrawal, make_waveform


def triangle(peak):
    return np.array([max(6 - abs(i - peak), 0) for i in range(1, 22)])


@pytest.mark.parametrize(("label", "peaks"), [(0, (7, 15)), (1, (7, 11)), (2, (15, 11))])
def test_waveform_has_the_moments_of_its_definition(label, peaks):
    X, y = make_waveform(90_000, n_features=40, random_state=0)
    a, b = (np.pad(triangle(peak), (0, 19)) for peak in peaks)
    rows = X[y == label]
    assert len(rows) == pytest.approx(30_000, rel=0.02)
    np.testing.assert_allclose(rows.mean(axis=0), (a + b) / 2, atol=0.05)
    np.testing.assert_allclose(np.cov(rows.T), np.outer(a - b, a - b) / 12 + np.eye(40), atol=0.1)


def in_group_a(function, salary, commission, age, level, car, zip_code, house, years, loan):
    def by_age(young, middle, old):
        return young if age < 40 else middle if age < 60 else old

    def thousands(value, low, high):
        return low <= value / 1000 <= high

    pay = by_age((50, 100), (75, 125), (25, 75))
    educated = level in by_age((0, 1), (1, 2, 3), (2, 3, 4))
    educated_pay = by_age((25, 75), (50, 100), (50, 100))
    loans = by_age((200, 400), (300, 500), (100, 300))
    if thousands(salary, *pay):
        loans = by_age((100, 300), (200, 400), (300, 500))
    spare = 2 * (salary + commission) / 3
    equity = 0.1 * house * (years - 20) if years >= 20 else 0
    return [
        by_age(True, False, True),
        thousands(salary, *pay),
        educated,
        thousands(salary, *(educated_pay if educated else pay)),
        thousands(loan, *loans),
        thousands(salary + commission, *pay),
        spare - 0.2 * loan > 20_000,
        spare - 5000 * level > 20_000,
        spare - 5000 * level - 0.2 * loan > 10_000,
        spare - 5000 * level + 0.2 * equity > 10_000,
    ][function - 1]


@pytest.mark.parametrize("function", range(1, 11))
def test_agrawal_labels_follow_the_rule_row_by_row(function):
    X, y = make_agrawal(4000, function=function, random_state=function)
    assert y.tolist() == [int(not in_group_a(function, *row)) for row in X.tolist()]
    assert set(y) == {0, 1}


def test_agrawal_columns_span_their_ranges():
    X, _ = make_agrawal(50_000, random_state=0)
    low = [20e3, 0, 20, 0, 1, 0, 50e3, 1, 0]
    high = [150e3, 75e3, 80, 4, 20, 8, 1350e3, 30, 500e3]
    shares = (X - low) / np.subtract(high, low)
    np.testing.assert_allclose([shares.min(axis=0), 1 - shares.max(axis=0)], 0.001, atol=0.001001)
    assert ((X[:, 1] == 0) == (X[:, 0] >= 75e3)).all()


@pytest.mark.parametrize("make", [make_waveform, make_agrawal])
def test_a_shorter_stream_starts_a_longer_one(make):
    X, y = make(20_000, random_state=3)
    assert (X.dtype, y.dtype) == (np.float64, np.int64)
    for n in (0, 5, 9000):
        start = make(n, random_state=3)
        np.testing.assert_array_equal(start[0], X[:n])
        np.testing.assert_array_equal(start[1], y[:n])
    assert not np.array_equal(make(5)[0], make(5)[0])


@pytest.mark.parametrize("make", [make_waveform, make_agrawal])
def test_little_memory_is_used_beyond_the_output(make):
    tracemalloc.start()
    X, y = make(300_000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - X.nbytes - y.nbytes < 6e6


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="n_samples"):
        make_waveform(1e3)
    with pytest.raises(ValueError, match="n_features"):
        make_waveform(10, n_features=20)
    with pytest.raises(ValueError, match="function"):
        make_agrawal(10, function=0)
