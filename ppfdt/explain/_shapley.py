"""Share a model's probability for one row among the features, by sampled Shapley values."""

from collections.abc import Callable

import numpy as np

MOST_BACKGROUND, MOST_VALUES = 256, 2**23


def background_rows(features: int) -> int:
    return min(max(MOST_VALUES // (2 * features**2), 1), MOST_BACKGROUND)


def shapley_values(
    answer: Callable[[np.ndarray], np.ndarray],
    row: np.ndarray,
    background: np.ndarray,
    random: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Give the mean answer on the background, and what each feature of `row` adds to it.

    Each background row turns into `row` one feature at a time, in a random order and in its
    reverse. A feature is credited with the change at its turn, so the credits add up exactly.
    """
    n = len(row)
    turns = random.random((len(background), n)).argsort(axis=1)  # [background row][feature]
    turns, background = np.concatenate([turns, n - 1 - turns]), np.tile(background, (2, 1))
    has_turned = turns[:, None] < np.arange(n + 1)[:, None]
    mixed = np.where(has_turned, row, background[:, None])
    answers = answer(mixed.reshape(-1, n)).reshape(-1, n + 1)
    changes = np.take_along_axis(np.diff(answers), turns, axis=1)
    return float(answers[:, 0].mean()), changes.mean(axis=0)
