"""The owner's gate. Every row and label that leaves, from Python, the shell or Dask, passes here.

It refuses what the noise would not protect or does not fit. What it lets through has a form that
no value decides: see `_form`.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.rare import MAX_CATEGORIES
from .._input.schema import MAX_FEATURES
from . import _form, _labels
from ._batch import OwnerTable, match_list
from ._channel import Channel
from ._mechanism import Randomness, admit, noisy_labels, noisy_rows
from ._misfit import FREQUENT, Misfit
from ._repeatable import KeyedRows
from ._rounding import given_back, rounding_warning
from ._runs import Runs, refuse_sorted
from ._settings import list_columns

if TYPE_CHECKING:
    from ._base import Noise


class Gate:
    """One release, in any number of batches.

    Parameters
    ----------
    noise : Noise
    holds_back : bool
        Whether nothing leaves before `finish`. The rows are then judged as one table, so that a
        stretch of odd values is not taken for a noise that does not fit.
    checks_order : bool
        False if the caller shuffles the rows, or has checked the order of all the labels.
    """

    def __init__(
        self, noise: Noise, *, holds_back: bool = False, checks_order: bool = True
    ) -> None:
        refuse_unlearnable(noise)
        self._noise = noise
        self._holds_back = holds_back
        self._checks_order = checks_order
        self._misfit = Misfit(has_bins=noise._record_epsilon is not None)
        self._runs = Runs.of(np.zeros(0, int), len(noise.classes or ()))

    def rows(self, X: Any, randomness: Randomness, categorical_features: Any = None) -> Any:
        """Give the noisy copy of some rows."""
        noise = self._noise
        noise._require_rows()
        _form.refuse_index(X, "X")
        batch = OwnerTable(_form.conformed(X, noise), categorical_features, noise)
        channel = admit(noise, batch)
        self._refuse_unprotected(batch, channel)
        self._misfit.add_rows(batch, channel)
        if not self._holds_back:
            self.finish()
        self._advise(batch, channel)
        return _form.like(X, batch, noisy_rows(noise, batch, channel, randomness))

    def labels(self, y: Any, randomness: Randomness) -> Any:
        """Give the randomised responses of some labels."""
        noise = self._noise
        noise._require_rows()
        if noise.classes is None:
            raise ValueError(
                "This noise leaves labels in the clear. Give it label_epsilon and classes."
            )
        _form.refuse_index(y, "y")
        matched = match_list(_labels.as_column(y), noise.classes)
        self._misfit.add_categories("the labels", matched, noise.classes)
        if not self._holds_back:
            self.finish()
        if self._checks_order:
            self._runs = self._runs.plus(Runs.of(matched.codes, len(noise.classes)))
            refuse_sorted(self._runs, Runs.along_index(y, matched.codes, len(noise.classes)))
        if (matched.codes < 0).any():
            noise._say_once(
                "Labels that are missing, or not among the public classes, are reported as a "
                "class drawn uniformly."
            )
        return _labels.like(y, noise.classes, noisy_labels(noise, matched.codes, randomness))

    def counted(self, batch: OwnerTable, y: Any) -> tuple[Channel, np.ndarray]:
        """Admit rows to be counted. Give their channel, and their classes, with -1 for none."""
        noise = self._noise
        assert noise.classes
        channel = noise._channel(batch.names, batch.categorical)
        matched = match_list(y, noise.classes)
        self._misfit.add_rows(batch, channel)
        self._misfit.add_categories("the labels", matched, noise.classes)
        self._advise(batch, channel)
        if (matched.codes < 0).any():
            noise._say_once(
                "Rows whose label is missing, or not among the public classes, are not counted."
            )
        return channel, matched.codes

    def plus(self, other: Gate) -> Gate:
        """Give the gate that has held back the rows of both."""
        total = copy.copy(self)
        total._misfit = self._misfit.plus(other._misfit)
        return total

    def refuse_true_labels(self, name: object, column: Any) -> None:
        """Refuse to copy what looks like the private label, where no column is named as that."""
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
        """Refuse the rows so far, if the noise plainly does not fit them."""
        self._misfit.refuse()
        for message in self._misfit.squeezed():
            self._noise._say_once(message)

    def _refuse_unprotected(self, batch: OwnerTable, channel: Channel) -> None:
        unchanged = set(np.flatnonzero(channel.variance == 0).tolist()) - set(channel.responses)
        if bare := sorted(unchanged - self._noise._allowed_bare(batch.names, batch.width)):
            for j in bare:
                batch.refuse_numbers_as_text(j)
            raise ValueError(
                f"The noise would leave {list_columns(batch.names, bare)} unprotected. List the "
                "public values in categories=, or name in clear= what may leave as it is."
            )

    def _advise(self, batch: OwnerTable, channel: Channel) -> None:
        """Tell the owner, once for each noise object, what is allowed but easily overlooked."""
        noise = self._noise
        for j, (categories, _) in channel.responses.items():
            # A list with None provides for rare values, and one of None alone for all.
            fewest = FREQUENT if None in categories else 1
            unlisted = batch.matched(j, categories).unlisted.values()
            if max(unlisted, default=0) >= fewest and categories != (None,):
                noise._say_once(
                    f"Values of {batch.label(j)} that are not among its public categories are "
                    "treated as missing."
                )
        if noise._record_epsilon is not None:
            return
        numbers = channel.of_numbers(batch.numeric)
        labels = list(map(batch.label, batch.numeric.tolist()))
        variance = numbers.variance * [label not in noise._announced for label in labels]
        rows = batch.values.clip(*numbers.bounds) if numbers.bounds else batch.values
        if found := given_back(rows, channel.law, variance):
            noise._say_once(rounding_warning(batch.names, batch.numeric[found].tolist()))
            noise._announced.update(labels[k] for k in found)


def refuse_unlearnable(noise: Noise) -> None:
    """Refuse a noise whose reports no model could learn, before any epsilon is spent on them."""
    for column, values in noise.categories.items():
        if len(values) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {column!r} has {len(values):,} public categories, and a model takes "
                f"{MAX_CATEGORIES:,}. List the commonest, or group them."
            )
    if (getattr(noise, "n_features", None) or 0) > MAX_FEATURES:
        raise ValueError(f"A model takes {MAX_FEATURES:,} features. Leave some columns out.")


def refuse_repeated_ids(keyed: KeyedRows) -> None:
    """Different values under one id would each spend the budget, and equal ones would show."""
    if repeat := keyed.first_repeat():
        raise ValueError(
            f"Rows {repeat[0]:,} and {repeat[1]:,} have the same id, so one person would be "
            "released twice. Keep one row for each id."
        )
