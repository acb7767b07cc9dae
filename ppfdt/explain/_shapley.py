"""Share a model's probability for one row among the features, by sampled Shapley values."""

from collections.abc import Callable

import numpy as np

MAX_BACKGROUND_ROWS = 256
MAX_VALUES = 2**23  # in all the rows that are scored for one explanation


def n_background_rows(n_features: int) -> int:
    """Give the number that is affordable: each background row has about 2 d rows of d scored."""
    affordable = MAX_VALUES // (2 * n_features**2)
    return min(max(affordable, 1), MAX_BACKGROUND_ROWS)


def shapley_values(
    predict: Callable[[np.ndarray], np.ndarray],
    row: np.ndarray,
    background: np.ndarray,
    random: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Give the mean prediction on the background, and what each feature of `row` adds to it.

    Each background row turns into `row` one feature at a time, in a random order and in its
    reverse. A feature is credited with the change at its turn, so the credits add up exactly.
    """
    n_features = len(row)
    forward = random.random((len(background), n_features)).argsort(axis=1)
    turns = np.concatenate([forward, n_features - 1 - forward])  # [order][feature]
    starts = np.tile(background, (2, 1))
    has_turned = turns[:, None] < np.arange(n_features + 1)[:, None]  # [order][step][feature]
    mixed_rows = np.where(has_turned, row, starts[:, None]).reshape(-1, n_features)
    predictions = predict(mixed_rows).reshape(-1, n_features + 1)  # [order][step]
    changes = np.take_along_axis(np.diff(predictions), turns, axis=1)  # [order][feature]
    return float(predictions[:, 0].mean()), changes.mean(axis=0)
