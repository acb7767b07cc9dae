"""The checks that every release passes before it leaves the owner, from Python, the shell or Dask.

The mechanism protects the values that it randomises. A release can still leak around it, or waste
its budget, so the gate refuses:

- a column that would get no noise, unless the owner has said that it may;
- a pandas index that could identify people (`_form`);
- private labels that are sorted, so that a row's position gives its label away (`_runs`);
- bounds or categories that plainly do not match the table (`_misfit`);
- a noise with more columns or categories than a model can take.

It also warns of what is allowed but easily overlooked, and has `_form` give the output keys and
types that do not depend on the private values.
"""

import copy
from typing import Any, Self

import numpy as np

from .._input.rare import MAX_CATEGORIES
from .._input.schema import MAX_FEATURES
from . import _form, _labels
from ._channel import Channel
from ._mechanism import NoiseMechanism, Randomness
from ._misfit import FREQUENT_ROWS, MisfitCheck
from ._owner_table import OwnerTable, match_list
from ._placement import list_columns
from ._rounding import exposed_by_rounding, rounding_warning
from ._runs import Runs, refuse_sorted
from ._spec import NoiseSpec


class Gate:
    """Checks and perturbs the batches of one release, and remembers what the checks have seen.

    Parameters
    ----------
    noise : Noise
    defers_checks : bool
        True if the caller releases nothing until it has called `finish`. Bounds and categories are
        then judged once, on the whole table, so that a stretch of odd values is not taken for a
        mistake. Otherwise they are judged after each batch.
    checks_order : bool
        False if the caller shuffles the rows, or has checked the order of all the labels itself.
    """

    def __init__(
        self, noise: NoiseMechanism, *, defers_checks: bool = False, checks_order: bool = True
    ) -> None:
        refuse_unlearnable(noise)
        self._noise = noise
        self._defers_checks = defers_checks
        self._checks_order = checks_order
        self._misfit = MisfitCheck(checks_wide_bounds=noise._row_epsilon is not None)
        self._runs = Runs.of(np.zeros(0, int), len(noise.classes or ()))

    def rows(self, X: Any, randomness: Randomness, categorical_features: Any = None) -> Any:
        """Check a batch of rows, and give its noisy copy."""
        noise = self._noise
        noise._require_rows()
        _form.refuse_index(X, "X")
        batch = OwnerTable(_form.as_table(X, noise), categorical_features, noise)
        channel = noise._checked_channel(batch)
        self._refuse_unprotected(batch, channel)
        self._misfit.add_rows(batch, channel)
        if not self._defers_checks:
            self.finish()
        self._warn_of_unlisted(batch, channel)
        if noise._row_epsilon is None:
            self._warn_of_rounding(batch, channel)
        noisy = noise._noisy_rows(batch, channel, randomness)
        return _form.like_input(X, batch.names, noisy)

    def labels(self, y: Any, randomness: Randomness) -> Any:
        """Check a batch of labels, and give their randomised responses."""
        noise = self._noise
        noise._require_rows()
        classes = noise.classes
        if classes is None:
            raise ValueError(
                "This noise leaves labels in the clear. Give it label_epsilon and classes."
            )
        _form.refuse_index(y, "y")
        matched = match_list(_labels.as_column(y), classes)
        self._misfit.add_categories("the labels", matched, classes)
        if not self._defers_checks:
            self.finish()
        if self._checks_order:
            self._runs = self._runs.plus(Runs.of(matched.codes, len(classes)))
            refuse_sorted(self._runs, Runs.along_index(y, matched.codes, len(classes)))
        if (matched.codes < 0).any():
            noise._warn_once(
                "Labels that are missing, or not among the public classes, are reported as a "
                "class drawn uniformly."
            )
        return _labels.like(y, classes, noise._noisy_labels(matched.codes, randomness))

    def check_for_counting(self, batch: OwnerTable, y: Any) -> tuple[Channel, np.ndarray]:
        """Check a batch that is to be counted. Give its channel, and each row's class or -1."""
        noise = self._noise
        assert noise.classes
        channel = noise._channel(batch.names, batch.categorical)
        matched = match_list(y, noise.classes)
        self._misfit.add_rows(batch, channel)
        self._misfit.add_categories("the labels", matched, noise.classes)
        self._warn_of_unlisted(batch, channel)
        if (matched.codes < 0).any():
            noise._warn_once(
                "Rows whose label is missing, or not among the public classes, are not counted."
            )
        return channel, matched.codes

    def plus(self, other: Self) -> Self:
        """Give a gate that has seen the rows of both. Neither changes."""
        total = copy.copy(self)
        total._misfit = self._misfit.plus(other._misfit)
        return total

    def refuse_true_labels(self, name: object, column: Any) -> None:
        """Refuse a column that is to be copied unchanged, if it mostly holds the private classes.

        It is probably the label, which the owner has forgotten to name as such.
        """
        classes = self._noise.classes
        if classes is None or str(name) in map(str, self._noise.clear):
            return
        matched = match_list(_labels.as_column(column), classes)
        if np.count_nonzero(matched.codes >= 0) > matched.unlisted_rows:
            raise ValueError(
                f"Column {name!r} holds the noise's private classes, so it cannot be kept as it "
                "is. Name it as the label or, if it is something else, list it in clear=."
            )

    def finish(self) -> None:
        """Raise an error, or warn, if the bounds or categories do not match the rows so far."""
        self._misfit.refuse()
        for message in self._misfit.wide_bounds_warnings():
            self._noise._warn_once(message)

    def _refuse_unprotected(self, batch: OwnerTable, channel: Channel) -> None:
        """Refuse columns that would leave without noise, unless the owner has allowed it."""
        unchanged = set(np.flatnonzero(channel.variance == 0).tolist()) - set(channel.responses)
        unprotected = sorted(
            unchanged - self._noise._allowed_unprotected(batch.names, batch.n_columns)
        )
        if not unprotected:
            return
        for j in unprotected:
            batch.refuse_numbers_as_text(j)  # which has a more helpful message
        raise ValueError(
            f"The noise would leave {list_columns(batch.names, unprotected)} unprotected. List the "
            "public values in categories=, or name in clear= what may leave as it is."
        )

    def _warn_of_unlisted(self, batch: OwnerTable, channel: Channel) -> None:
        """Warn of each column with values that its public list lacks."""
        for j, (categories, _) in channel.responses.items():
            if categories == (None,):  # which withholds every value on purpose
                continue
            # A list with None is meant to take in the rare values.
            min_rows = FREQUENT_ROWS if None in categories else 1
            if max(batch.matched(j, categories).unlisted.values(), default=0) >= min_rows:
                self._noise._warn_once(
                    f"Values of {batch.describe_column(j)} that are not among its public "
                    "categories are treated as missing."
                )

    def _warn_of_rounding(self, batch: OwnerTable, channel: Channel) -> None:
        """Warn, once for each column, if rounding the noisy values gives the originals back."""
        noise = self._noise
        numbers = channel.of_numbers(batch.numeric)
        descriptions = [batch.describe_column(j) for j in batch.numeric.tolist()]
        is_announced = [description in noise._announced for description in descriptions]
        variance = np.where(is_announced, 0.0, numbers.variance)  # `exposed_by_rounding` skips a 0
        rows = batch.values.clip(*numbers.bounds) if numbers.bounds else batch.values
        exposed = exposed_by_rounding(rows, channel.law, variance)
        if exposed:
            noise._warn_once(rounding_warning(batch.names, batch.numeric[exposed].tolist()))
            noise._announced.update(descriptions[k] for k in exposed)


def refuse_unlearnable(noise: NoiseSpec) -> None:
    """Refuse a noise whose reports no model could learn, before any epsilon is spent on them."""
    for column, values in noise.categories.items():
        if len(values) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {column!r} has {len(values):,} public categories, and a model takes "
                f"{MAX_CATEGORIES:,}. List the commonest, or group them."
            )
    if (getattr(noise, "n_features", None) or 0) > MAX_FEATURES:
        raise ValueError(f"A model takes {MAX_FEATURES:,} features. Leave some columns out.")
