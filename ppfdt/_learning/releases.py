"""The intake of noisy counts: check that releases belong together, and add them up.

A release is one `NoisyCounts`. The first fixes the stream's columns, classes and bins. A later one
may have them in another order, and is rearranged to match.
"""

from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from itertools import starmap
from os import PathLike
from typing import Any

import numpy as np

from ppfdt._input.categories import Codes
from ppfdt._input.names import column_label, find_columns, listed_columns
from ppfdt._input.schema import Schema
from ppfdt._learning.engine import Engine
from ppfdt._learning.settings import check_parameters, refuse_idle_threshold
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.mixture import grid_for, no_trees
from ppfdt._learning.stream import Stream
from ppfdt._priors.counted.totals import Totals
from ppfdt.noise import Noise, NoisyCounts
from ppfdt.noise._channel import Channel
from ppfdt.noise._count_plan import NUMBER_BINS, CountPlan
from ppfdt.noise._noisy_counts import channel_of

TRAIN_APART = "Train a model on each, and merge the models."

NamedRelease = tuple[str, NoisyCounts]  # with what to call them in a message


def as_releases(X: Any, y: Any) -> Iterator[NamedRelease] | None:
    """Give the counts that were passed in the place of rows, or None if X is anything else."""
    if isinstance(X, NoisyCounts):
        return iter([("these counts", X)])
    if isinstance(X, list | tuple) and X and isinstance(X[0], NoisyCounts):
        return starmap(_named, enumerate(X))
    if y is not None:
        return None
    # Paths and lazy collections are taken for counts too, so that `_named` can say what is wrong.
    are_paths = isinstance(X, list | tuple) and all(isinstance(item, str | PathLike) for item in X)
    if isinstance(X, str | PathLike):
        X = [X]
    elif not (are_paths or isinstance(X, Iterator | ValuesView | Set)):
        return None
    return starmap(_named, enumerate(X))


def _named(index: int, item: Any) -> NamedRelease:
    if not isinstance(item, NoisyCounts):
        raise TypeError(
            f"Item {index} of X should be NoisyCounts, not {type(item).__name__}. "
            "NoisyCounts.load(path) reads a file of them, and rows need y."
        )
    return f"the counts at {index}", item


def schema_of(counts: NoisyCounts, categorical_features: Any) -> Schema:
    """Give the columns of a release. Its noise lists the categories."""
    names = counts._names
    n_features = len(counts._plan.bins)
    if names and all(isinstance(name, str) for name in names):
        schema = Schema(tuple(map(str, names)), n_features)
    else:
        schema = Schema(None, n_features, other_names=names)
    schema = schema.with_public(counts.noise._response_columns(names))
    misdeclared = listed_columns(categorical_features, names, n_features) - schema.public
    if misdeclared:
        column = schema.column_label(min(misdeclared))
        raise ValueError(f"categorical_features lists {column}, which was counted as numbers.")
    return schema


def check_parameters_for_counts(given: Mapping[str, Any]) -> None:
    """Refuse parameters under which counts cannot be learnt."""
    check_parameters(given)
    if given["adapt_to_drift"]:
        raise ValueError(
            "Counts have no order, so adapt_to_drift cannot follow them. To forget a period, fit a "
            "new model to the later counts."
        )
    if given["method"] == "threshold":
        raise ValueError('method="threshold" moves the cuts for noisy rows, and counts have none.')
    refuse_idle_threshold(given, None)


def refuse_other_noise(noise: Noise | None, stream: Stream) -> None:
    """Refuse an estimator's noise, if it has one, unless it makes counts like the stream's."""
    if noise is None:
        return
    if not noise._is_for_counts:
        raise ValueError(f"The model's noise is a {type(noise).__name__}, which makes no counts.")
    channel = noise._channel(stream.schema.keys, [False] * stream.schema.n_features)
    _matched_bins("the model's noise", noise, channel, stream)


def add_releases(stream: Stream, releases: Iterable[NamedRelease]) -> None:
    """Add all the releases, or none. The caller holds the learner's lock."""
    source = stream.engine and stream.engine.source
    totals = source.totals if isinstance(source, Counted) else None
    for name, counts in releases:
        plan, cells, variances = _in_order_of(stream, name, counts)
        totals = totals or Totals(plan)
        if not np.array_equal(plan.pairs, totals.plan.pairs):
            raise ValueError(f"The first counts and {name} are of different pairs. {TRAIN_APART}")
        if counts._id in totals.ids:
            raise ValueError(
                f"The model already has {name}, which would count their rows twice. Give each "
                "release once."
            )
        totals = totals.plus(cells, variances, counts._id)
    assert totals
    source = Counted(stream.settings, stream.budget, totals)
    trees = no_trees(stream.settings, grid_for(stream.settings))
    stream.engine = Engine(trees, source, totals.tables.n_rows)
    stream.predictor = None


def _in_order_of(
    stream: Stream, name: str, counts: NoisyCounts
) -> tuple[CountPlan, np.ndarray, np.ndarray]:
    """Give a release's plan, cells and variances, in the stream's order of columns and bins.

    The cells are [class][cell], with a table for each column or pair. Variances are [table].
    """
    schema = stream.schema
    release_plan = counts._plan
    release_keys = counts._names or range(len(release_plan.bins))
    if set(release_keys) != set(schema.keys or range(schema.n_features)):
        listed = list(release_keys)[:10]
        raise ValueError(f"The model has other columns than {name}, which have {listed}.")
    by_name = find_columns(schema.keys, counts._names, "the model was trained on")
    to_release = by_name or list(range(schema.n_features))  # [the stream's column]
    to_stream = np.argsort(to_release)  # [the release's column]
    channel = channel_of(counts.noise, counts._names).of_columns(list(to_release))
    class_order, bin_orders = _matched_bins(name, counts.noise, channel, stream)

    tables = {}  # by their columns in the stream, in ascending order
    variances = {}
    for release_columns, table, variance in zip(
        release_plan.columns, release_plan.split(counts._cells), counts._variances, strict=True
    ):
        columns = to_stream[list(release_columns)].tolist()
        table = table[np.ix_(class_order, *(bin_orders[j] for j in columns))]
        key = tuple(sorted(columns))
        tables[key] = table if list(key) == columns else table.mT
        variances[key] = variance
    pairs = np.array(sorted(key for key in tables if len(key) == 2), np.int32).reshape(-1, 2)
    plan = CountPlan(release_plan.n_classes, release_plan.bins[to_release], pairs)
    cells = np.hstack([tables[key].reshape(plan.n_classes, -1) for key in plan.columns])
    return plan, cells, np.array([variances[key] for key in plan.columns])


def _matched_bins(
    name: str, noise: Noise, channel: Channel, stream: Stream
) -> tuple[list[int], list[list[int]]]:
    """Give a release's index for each of the stream's classes, and for each bin of each column.

    Epsilon and delta may differ, and so may a list's order and its spelling, as between Python and
    the shell. What the cells stand for may not.
    """
    first_channel = stream.settings.channel
    first_classes = stream.given["noise"].classes
    class_order = _permutation(noise.classes or (), first_classes)
    if class_order is None:
        raise ValueError(
            f"The classes of {name} are {list(noise.classes or ())[:10]}, but the first counts "
            f"have {list(first_classes)[:10]}. Owners all need one list of classes."
        )
    bin_orders = []
    for j in range(stream.schema.n_features):
        has_same_bounds = _bounds(channel, j) == _bounds(first_channel, j)
        bin_order = _permutation(_bin_names(channel, j), _bin_names(first_channel, j))
        if not has_same_bounds or bin_order is None:
            what = "categories" if has_same_bounds else "bounds"
            raise ValueError(
                f"The {what} of {column_label(stream.schema.keys, j)} differ between the first "
                f"counts and {name}, {_domain(first_channel, j)} and {_domain(channel, j)}, so "
                f"they cannot be added. {TRAIN_APART}"
            )
        bin_orders.append(bin_order)
    return class_order, bin_orders


def _bounds(channel: Channel, j: int) -> list[float]:
    return [channel.low[j].item(), channel.high[j].item()]


def _domain(channel: Channel, j: int) -> list:
    """Give a column's first categories, or else its bounds, for a message."""
    return list(channel.responses[j][0][:10]) if j in channel.responses else _bounds(channel, j)


def _bin_names(channel: Channel, j: int) -> tuple:
    """Give what each bin of a column stands for, with None for missing values."""
    listed = channel.responses[j][0] if j in channel.responses else range(NUMBER_BINS)
    return tuple(listed) if None in listed else (*listed, None)


def _permutation(values: tuple, wanted: tuple) -> list[int] | None:
    """Give the index in `values` of each wanted one, or None if the two are not the same set."""
    indices = [index for index in map(Codes(values).find, wanted) if index is not None]
    return indices if len(set(indices)) == len(values) == len(wanted) else None
