"""The analyst's gate for noisy counts: check that releases belong together, and add them up."""

from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from itertools import starmap
from os import PathLike
from typing import Any

import numpy as np

from ppfdt._input.categories import Codes
from ppfdt._input.names import column_label, find_columns, listed_columns
from ppfdt._input.schema import Schema
from ppfdt._learning.engine import Engine
from ppfdt._learning.sources.counted import Counted, grid_for
from ppfdt._learning.sources.mixture import no_trees
from ppfdt._learning.stream import Stream
from ppfdt._priors.counted.totals import Totals
from ppfdt.noise import Noise, NoisyCounts
from ppfdt.noise._channel import Channel
from ppfdt.noise._count_plan import NUMBER_BINS, CountPlan
from ppfdt.noise._noisy_counts import channel_of

APART = "Train a model on each, and merge the models."

Named = tuple[str, NoisyCounts]  # with what to call them in a message


def as_releases(X: Any, y: Any) -> Iterator[Named] | None:
    """Give the counts that were passed in the place of rows, or None if X is anything else."""
    if isinstance(X, NoisyCounts):
        return iter([("these counts", X)])
    if isinstance(X, list | tuple) and X and isinstance(X[0], NoisyCounts):
        return starmap(_named, enumerate(X))
    if y is not None:
        return None
    are_paths = isinstance(X, list | tuple) and all(isinstance(item, str | PathLike) for item in X)
    if isinstance(X, str | PathLike):
        X = [X]
    elif not (are_paths or isinstance(X, Iterator | ValuesView | Set)):
        return None
    return starmap(_named, enumerate(X))


def _named(index: int, item: Any) -> Named:
    if not isinstance(item, NoisyCounts):
        raise TypeError(
            f"Item {index} of X should be NoisyCounts, not {type(item).__name__}. "
            "NoisyCounts.load(path) reads a file of them, and rows need y."
        )
    return f"the counts at {index}", item


def schema_of(counts: NoisyCounts, categorical_features: Any) -> Schema:
    names, noise = counts._names, counts.noise
    is_text = bool(names) and all(isinstance(name, str) for name in names or ())
    text = tuple(map(str, names or ())) if is_text else None
    schema = Schema(text, len(counts._plan.bins), other_names=None if is_text else names)
    schema = schema.with_public(noise._response_columns(names))
    for j in listed_columns(categorical_features, names, schema.n_features) - schema.public:
        raise ValueError(
            f"categorical_features lists {schema.column_label(j)}, which was counted as numbers."
        )
    return schema


def refuse_parameters(given: Mapping[str, Any]) -> None:
    if given["adapt_to_drift"]:
        raise ValueError(
            "Counts have no order, so adapt_to_drift cannot follow them. To forget a period, fit a "
            "new model to the later counts."
        )
    if given["method"] == "threshold":
        raise ValueError('method="threshold" moves the cuts for noisy rows, and counts have none.')


def refuse_other_noise(noise: Noise | None, stream: Stream) -> None:
    """An estimator need not have a noise. One that it has must count as the stream's does."""
    if noise is None:
        return
    if not noise._is_for_counts:
        raise ValueError(f"The model's noise is a {type(noise).__name__}, which makes no counts.")
    channel = noise._channel(stream.schema.keys, [False] * stream.schema.n_features)
    _matched_bins("the model's noise", noise, channel, stream)


def add_releases(stream: Stream, releases: Iterable[Named]) -> None:
    """Add all the releases, or none. The caller holds the learner's lock."""
    source = stream.engine and stream.engine.source
    totals = source.totals if isinstance(source, Counted) else None
    for name, counts in releases:
        plan, cells, variances = _in_order_of(stream, name, counts)
        totals = totals or Totals(plan)
        if not np.array_equal(plan.pairs, totals.plan.pairs):
            raise ValueError(f"The first counts and {name} are of different pairs. {APART}")
        if counts._id in totals.ids:
            raise ValueError(
                f"The model already has {name}, which would count their rows twice. Give each "
                "release once."
            )
        totals = totals.plus(cells, variances, counts._id)
    assert totals
    source = Counted(stream.settings, stream.budget, totals)
    trees = no_trees(stream.settings, grid_for(stream.settings))
    stream.engine, stream.predictor = Engine(trees, source, totals.tables.n_rows), None


def _in_order_of(
    stream: Stream, name: str, counts: NoisyCounts
) -> tuple[CountPlan, np.ndarray, np.ndarray]:
    """Give a release's plan, cells and variances, with the columns in the stream's order."""
    schema, own = stream.schema, counts._plan
    if set(counts._names or range(len(own.bins))) != set(schema.keys or range(schema.n_features)):
        listed = list(counts._names or range(len(own.bins)))[:10]
        raise ValueError(f"The model has other columns than {name}, which have {listed}.")
    found = find_columns(schema.keys, counts._names, "the model was trained on")
    order = found or list(range(schema.n_features))  # the release's place for each column
    channel = channel_of(counts.noise, counts._names).of_columns(list(order))
    classes, bins = _matched_bins(name, counts.noise, channel, stream)

    position = np.argsort(order)
    tables = {}
    for columns, table, variance in zip(
        own.columns, own.split(counts._cells), counts._variances, strict=True
    ):
        moved = position[list(columns)].tolist()
        table = table[np.ix_(classes, *(bins[j] for j in moved))]
        is_turned = moved != sorted(moved)
        tables[tuple(sorted(moved))] = table.mT if is_turned else table, variance
    pairs = np.array(sorted(key for key in tables if len(key) == 2), np.int32).reshape(-1, 2)
    plan = CountPlan(own.n_classes, own.bins[order], pairs)
    cells = np.hstack([tables[key][0].reshape(own.n_classes, -1) for key in plan.columns])
    return plan, cells, np.array([tables[key][1] for key in plan.columns])


def _matched_bins(
    name: str, noise: Noise, channel: Channel, stream: Stream
) -> tuple[list[int], list[list[int]]]:
    """Give a release's place for each of the stream's classes, and for each bin of each column.

    Epsilon and delta may differ, and so may a list's order and its spelling, as between Python and
    the shell. What the cells stand for may not.
    """
    known, wanted = stream.settings.channel, stream.given["noise"].classes
    if (classes := _places_in(noise.classes or (), wanted)) is None:
        raise ValueError(
            f"The classes of {name} are {list(noise.classes or ())[:10]}, but the first counts "
            f"have {list(wanted)[:10]}. Owners all need one list of classes."
        )
    bins = []
    for j in range(stream.schema.n_features):
        own, first = _bin_names(channel, j), _bin_names(known, j)
        is_bounded_alike = channel.low[j] == known.low[j] and channel.high[j] == known.high[j]
        if not is_bounded_alike or (places := _places_in(own, first)) is None:
            what = "categories" if is_bounded_alike else "bounds"
            shown = [
                list(each.responses[j][0][:10])
                if j in each.responses
                else [each.low[j].item(), each.high[j].item()]
                for each in (known, channel)
            ]
            raise ValueError(
                f"The {what} of {column_label(stream.schema.keys, j)} differ between the first "
                f"counts and {name}, {shown[0]} and {shown[1]}, so they cannot be added. {APART}"
            )
        bins.append(places)
    return classes, bins


def _bin_names(channel: Channel, j: int) -> tuple:
    """Give what each bin of a column stands for, with None for gaps."""
    listed = channel.responses[j][0] if j in channel.responses else range(NUMBER_BINS)
    return tuple(listed) if None in listed else (*listed, None)


def _places_in(own: tuple, wanted: tuple) -> list[int] | None:
    """Find each wanted value in another list, if that has just the same ones."""
    places = [place for place in map(Codes(own).find, wanted) if place is not None]
    return places if len(set(places)) == len(own) == len(wanted) else None
