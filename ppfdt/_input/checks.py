"""Checks on single parameters, and on the values of encoded rows."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._kernels.rows import has_infinity


def require(valid: object, name: str, expected: str, value: object) -> None:
    """Raise "`name` must be `expected`, not `value`" unless `valid`."""
    if not valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}.")


def is_number(value: Any) -> bool:
    """Tell whether a value is a finite real number, and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_whole(value: Any, least: int, most: int = 2**31 - 1) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )


def check_flag(name: str, value: Any) -> bool:
    require(isinstance(value, bool | np.bool_), name, "True or False", value)
    return bool(value)


def draw_seed(random_state: Any) -> int:
    """Turn `random_state` into an integer. A generator is drawn from, and None gives a new one."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.uint64))
    valid = is_whole(random_state, 0, 2**128)
    require(
        valid, "random_state", "None, a whole number of at least 0 or a generator", random_state
    )
    return int(random_state)


def thread_count(n_jobs: Any) -> int:
    """Read `n_jobs` as scikit-learn does: None is one, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    require(is_whole(n_jobs, -(2**31)) and n_jobs, "n_jobs", "None or a whole number but 0", n_jobs)
    if n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count  # slow to import. It knows a container's quota.

    return max(1, cpu_count() + 1 + int(n_jobs))


def refuse_infinity(rows: np.ndarray, schema: Schema, first_row: int = 0) -> None:
    """Raise an error that names the first infinite value. `first_row` is the index of `rows[0]`."""
    if not has_infinity(rows):
        return
    size = 4096  # the rows are searched in blocks, so that no large mask is made
    start = next(k for k in range(0, len(rows), size) if has_infinity(rows[k : k + size]))
    row, column = np.argwhere(np.isinf(rows[start : start + size]))[0].tolist()
    raise ValueError(
        f"X holds infinity in row {first_row + start + row}, {schema.column_label(column)}. "
        "Use NaN for a missing value."
    ) from None
