"""Restoration on its own, for other learners and for the audit."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ppfdt._classifier import PPFDTClassifier
from ppfdt._input import tables
from ppfdt._input.checks import draw_seed, refuse_infinity
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._stream.budget import plan
from ppfdt._stream.mismatch import refuse_unsampled, warn_of_narrow_columns
from ppfdt._stream.sampled import engine_for
from ppfdt._stream.settings import Settings, check_noise, infer_schema, resolve, with_public_classes
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

CHUNK = 2**14
DRAWS, ORDER = range(2)  # purposes of random keys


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
        check_noise(self.noise)
        schema = infer_schema(X, self.noise, self.categorical_features)
        settings, batch = prepare(X, y, schema, self.noise, self.random_state)
        warn_of_narrow_columns(batch.rows[:CHUNK], batch.channel, schema)
        restored = batch.rows.astype(np.float64, order="C")
        if priors := learn_priors(settings, batch):
            for at in range(0, len(batch), CHUNK):
                piece = batch[at : at + CHUNK]
                sample = priors.layout.project(piece.rows)
                restored[at : at + CHUNK] = priors.draw(piece, sample, settings.key(DRAWS), at)
        return decode(X, restored, schema, batch.channel), y


def prepare(
    X: Any, y: Any, schema: Schema, noise: Noise | None, random_state: Any
) -> tuple[Settings, Batch]:
    labels, rows = Labels.infer(y), schema.encode(X)
    refuse_infinity(rows, schema)
    given = PPFDTClassifier(noise, max_memory_mb=None).get_params(deep=False)
    settings = resolve(given, schema, labels, draw_seed(random_state))
    return settings, Batch(rows, labels.encode(y, len(rows)), None, settings.channel)


def learn_priors(settings: Settings, batch: Batch) -> FrozenPriors | None:
    """Stream the rows through an engine without trees, shuffled, since they are all at hand."""
    if not settings.restored:
        return None
    budget, random = plan(settings), np.random.default_rng(settings.key(ORDER))
    order = random.permutation(len(batch))
    start = engine_for(settings).start
    engine = start(replace(settings, tree_ids=()), budget, batch[order[: budget.warm_up]], 1)
    for at in range(engine.position, len(batch), CHUNK):
        engine.learn(batch[order[at : at + CHUNK]], 1)
    return engine.final_priors()


def decode(X: Any, restored: np.ndarray, schema: Schema, channel: Channel) -> Any:
    """Put the restored columns into a copy of X."""
    columns = {j: restored[:, j] for j in np.flatnonzero(channel.variance).tolist()}
    for j, (categories, _) in channel.responses.items():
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
    W: np.ndarray, channel: Channel, y: Any = None, *, random_state: Any = None
) -> np.ndarray:
    """Give each noisy row's expected original, using its label if there is one."""
    y = np.zeros(len(W), int) if y is None else y
    settings, batch = prepare(W, y, Schema.infer(W), None, random_state)
    settings, batch.channel = replace(settings, channel=channel, restored=True), channel
    priors, means = learn_priors(settings, batch), W.astype(np.float64)
    if not priors:
        return means
    size = max(1, CHUNK * 64 // (64 + settings.classes))
    for at in range(0, len(batch), size):
        piece = batch[at : at + size]
        known = 1.0 * (piece.labels[:, None] == np.arange(settings.classes))
        sample = priors.layout.project(piece.rows)
        means[at : at + size] = priors.expected(piece.rows, sample, dict.fromkeys((0, 1), known))
    return means
