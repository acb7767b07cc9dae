"""`Restorer`: posterior draws of noisy rows' originals, for other learners to train on."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ppfdt._input import tables
from ppfdt._input.records import are_records, like_records
from ppfdt._input.schema import Schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import check_row_noise
from ppfdt._priors.base import Batch
from ppfdt._restoring import CHUNK_ROWS, CLASSES, DRAWS, learn_priors, prepare
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel
from ppfdt.noise._labels import like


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
        Seeds the draws.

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
            Of the kind given. Missing values, and columns without noise, are as they were. Under
            `SampledDPNoise` every value is drawn, and none is left missing.
        y : array-like
            The labels given. If they are private, draws of the true classes.
        """
        check_row_noise(self.noise)
        public_categories = self.noise._response_columns if self.noise else None
        schema = Schema.infer(X, self.categorical_features, public_categories)
        learner, batch = prepare(X, y, schema, self.noise, self.random_state)
        settings = learner.settings
        channel = batch.channel
        restored = batch.rows.astype(np.float64, order="C")
        priors = learn_priors(settings, batch)
        # Sampled rows give a prior for each true class, and other rows one for each reported label.
        # So private labels are drawn before the originals in one case, and after them in the other.
        if channel.labels and channel.sampling:
            batch.labels = draw_classes(learner, batch, batch.rows, noisy=True)
        if priors:
            for start in range(0, len(batch), CHUNK_ROWS):
                chunk = slice(start, start + CHUNK_ROWS)
                restored[chunk] = priors.draw(batch[chunk], settings.key(DRAWS), start)
        if settings.undoes_flips:
            batch.labels = draw_classes(learner, batch, restored, noisy=False)
        if channel.labels:
            y = like(y, tuple(learner.labels.classes.tolist()), batch.labels)
        return decode(X, restored, schema, channel), y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.dict = True
        tags.target_tags.required = True
        return tags


def draw_classes(learner: Learner, batch: Batch, rows: np.ndarray, noisy: bool) -> np.ndarray:
    """Train the learner on the batch, and draw each row's true class given its private label.

    P(class | row, label) is in proportion to P(class | row) P(label | class). The learner gives
    the first factor, for `rows`, and randomised response the second.
    """
    settings = learner.settings
    random = np.random.default_rng(settings.key(CLASSES))
    shuffled = batch[random.permutation(len(batch))]
    learner.learn_encoded(learner.schema, shuffled.rows, shuffled.labels, 1)
    posteriors = learner.read(lambda predictor: predictor.probabilities(rows, noisy))
    is_reported = batch.labels[:, None] == np.arange(settings.classes)
    posteriors *= is_reported * settings.label_keep + (1 - settings.label_keep) / settings.classes
    cumulative = posteriors.cumsum(axis=1)
    points = random.random((len(rows), 1)) * cumulative[:, -1:]
    return (cumulative[:, :-1] < points).sum(axis=1, dtype=np.int32)


def decode(X: Any, restored: np.ndarray, schema: Schema, channel: Channel) -> Any:
    """Put the restored columns into a copy of X."""
    columns = {j: restored[:, j] for j in np.flatnonzero(channel.variance).tolist()}
    for j, (categories, _) in channel.responses.items():
        codes = np.nan_to_num(restored[:, j], nan=-1).astype(np.intp)
        values = np.array([*categories, None], object)[codes]
        needs_objects = None in values or isinstance(values[0], str)
        columns[j] = values if needs_objects else np.array(values.tolist())
    table = tables.as_table(X)
    if not isinstance(table, np.ndarray):
        return tables.replace_columns(table, columns)
    if not schema.categories:
        array = restored
    else:
        array = table.astype(np.float64 if table.dtype.kind in "biuf" else object)
        for j, column in columns.items():
            array[:, j] = column
    return like_records(X, array) if are_records(X) else array
