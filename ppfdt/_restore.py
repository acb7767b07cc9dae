"""Restoration on its own, for other learners and for the audit."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ppfdt._classifier import PPFDTClassifier
from ppfdt._input import tables
from ppfdt._input.checks import draw_seed, refuse_infinity
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._priors.gaussian import draw as _draw
from ppfdt._priors.gaussian.layout import centre_and_spread
from ppfdt._priors.gaussian.stream import Restoration
from ppfdt._stream.budget import plan
from ppfdt._stream.mismatch import warn_of_narrow_columns
from ppfdt._stream.settings import Settings, check_noise, infer_schema, resolve
from ppfdt.noise import Noise

CHUNK = 2**14


class Restorer(BaseEstimator):
    """Replace noisy training rows by draws from the posterior of their originals.

    The draws have about the joint distribution of the originals, so any learner can train on
    them. **Each draw has seen its row's label**, so a score measured on them is flattered, even
    on shuffled labels. Hold rows out before restoring. For that reason there is no `transform`.

    Parameters
    ----------
    noise : Noise
        The noise that was added.
    categorical_features : list of names or positions, or a mask, default=None
        Columns to treat as categorical, beside those of a text, category or boolean type.
    random_state : int, Generator, RandomState or None, default=None

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from ppfdt import GaussianNoise, Restorer
    >>> from ppfdt.datasets import make_waveform
    >>> X, y = make_waveform(20_000, random_state=0)
    >>> noise = GaussianNoise.from_snr(X, snr=1.0)
    >>> rows, labels = Restorer(noise).fit_resample(noise.perturb(X[:15_000]), y[:15_000])
    >>> LogisticRegression().fit(rows, labels).score(X[15_000:], y[15_000:]) > 0.83
    True
    """

    def __init__(
        self, noise: Noise | None, *, categorical_features: Any = None, random_state: Any = None
    ) -> None:
        self.noise = noise
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Learn the originals' distribution from all the rows, then draw one original for each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            The noisy rows, in any order.
        y : array-like of shape (n_samples,)

        Returns
        -------
        rows : ndarray or table
            Of the kind given. Gaps, and columns without noise, are as they were.
        y : array-like
            The labels given.
        """
        schema, settings, rows, codes = prepare(X, y, **self.get_params(deep=False))
        warn_of_narrow_columns(rows[:CHUNK], settings.noise, schema)
        restored = rows.astype(np.float64, order="C")
        if settings.restored:
            restoration = learn(settings, rows, codes)
            for at in range(0, len(rows), CHUNK):
                piece, own = rows[at : at + CHUNK], codes[at : at + CHUNK]
                sample = restoration.project(piece)
                restored[at : at + CHUNK] = restoration.draw(
                    piece, sample, own, settings.key(0), at
                )
        return decode(X, restored, schema, settings), y


def prepare(
    X: Any, y: Any, noise: Noise | None, categorical_features: Any, random_state: Any
) -> tuple[Schema, Settings, np.ndarray, np.ndarray]:
    check_noise(noise)
    schema, labels = infer_schema(X, noise, categorical_features), Labels.infer(y)
    rows = schema.encode(X)
    refuse_infinity(rows, schema)
    given = PPFDTClassifier(noise, max_memory_mb=None).get_params(deep=False)
    settings = resolve(given, schema, labels, draw_seed(random_state))
    return schema, settings, rows, labels.encode(y, len(rows))


def learn(settings: Settings, rows: np.ndarray, codes: np.ndarray) -> Restoration:
    """Stream the rows through a restoration, shuffled, since they are all at hand."""
    budget = plan(settings)
    order = np.random.default_rng(settings.key(1)).permutation(len(rows))
    first = order[: budget.warm_up]
    units = centre_and_spread(rows[first])
    restoration = Restoration.start(settings, budget, *units, rows[first], codes[first])
    at = len(first)
    while at < len(rows):
        piece = order[at : restoration.next_stop(at)]
        restoration.admit(restoration.project(rows[piece]), codes[piece], at)
        at += len(piece)
        restoration.review(at, forgetful=False, final=at == len(rows))
    return restoration


def decode(X: Any, restored: np.ndarray, schema: Schema, settings: Settings) -> Any:
    """Put the restored columns into a copy of X."""
    noise = settings.noise
    columns = {j: restored[:, j] for j in np.flatnonzero(noise.variance).tolist()}
    for j, (categories, _) in noise.responses.items():
        codes = np.nan_to_num(restored[:, j], nan=-1).astype(np.intp)
        values = np.array([*categories, None], object)[codes]
        columns[j] = values if None in values or isinstance(values[0], str) else np.array([*values])
    table = tables.as_table(X)
    if not isinstance(table, np.ndarray):
        return tables.replace_columns(table, columns)
    if not schema.categories:
        return restored
    array = table.astype(np.float64 if table.dtype.kind in "biuf" else object)
    for j, column in columns.items():
        array[:, j] = column
    return array


def posterior_means(
    W: np.ndarray, noise: Noise, y: Any = None, *, random_state: Any = None
) -> np.ndarray:
    """Give each noisy row's expected original, using its label if there is one."""
    y = np.zeros(len(W), int) if y is None else y
    _, settings, rows, codes = prepare(W, y, noise, None, random_state)
    means = rows.astype(np.float64, order="C")
    if settings.restored:
        restoration = learn(settings, rows, codes)
        size = max(1, CHUNK * 64 // (64 + settings.classes))
        for at in range(0, len(rows), size):
            piece, own = rows[at : at + size], codes[at : at + size]
            sample, shares = restoration.project(piece), own[:, None] == np.arange(settings.classes)
            means[at : at + size] = _draw.means(
                restoration.mixture.posterior, piece, sample.values, sample.categories, shares * 1.0
            )
    return means
