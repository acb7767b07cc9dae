"""Store the counters from which a tree's leaves choose their splits: histograms or search trees.

A leaf that is counting owns one slot of counters. The arrays here are [slot] first.
"""

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.schema import Schema
from ppfdt._model_file import fields
from ppfdt._model_file.fields import COUNT, FINITE, NOT_NAN, Field, Range, Section, are_codes
from ppfdt._output.container import Arrays

BINS = 32  # of one feature's histogram
QUEUE = 64  # rows that wait in a slot, to be counted together

HISTOGRAM_FIELDS = (
    Field("queued", "int32", lambda parts: parts["queued"], Range(0, QUEUE - 1)),
    Field("queue", "float32", lambda parts: parts["queue"], NOT_NAN._replace(allows_nan=True)),
    Field("queue_labels", "int32", lambda parts: parts["labels"], "label"),
    Field("edges_used", "int32", lambda parts: parts["axes"]["edges"], Range(0, BINS)),
    Field("edges", "float32", lambda parts: parts["edges"], Range(FINITE.low, np.inf)),
    Field("lowest", "float32", lambda parts: parts["axes"]["low"], NOT_NAN),
    Field("highest", "float32", lambda parts: parts["axes"]["high"], NOT_NAN),
    Field("bin_counts", "uint32", lambda parts: parts["bin_counts"], COUNT),
)


def histogram_parts(grower: Grower) -> Arrays:
    """The arrays with a row per slot, cut free of the padding that the kernels need."""
    parts = grower.slot_arrays()
    features = len(grower.settings.categorical)
    return parts | {"queue": parts["queue"][:, :, :features], "edges": parts["edges"][:, :features]}


def write(grower: Grower) -> Arrays:
    if grower.settings.splitter == "bst":
        sizes, values, counts = grower.splitter.export(grower.n_slots)
        return {"distinct": sizes, "values": values, "value_counts": counts}
    arrays = fields.snapshot(HISTOGRAM_FIELDS, histogram_parts(grower), grower.n_slots)
    # What is no longer in use is zeroed, so that equal models give equal files.
    is_free = grower.slot_arrays()["owners"][: grower.n_slots] < 0
    for array in arrays.values():
        array[is_free] = 0
    is_past_queue = np.arange(QUEUE) >= arrays["queued"][:, None]
    arrays["queue"][is_past_queue] = 0
    arrays["queue_labels"][is_past_queue] = 0
    return arrays


def read(
    grower: Grower,
    schema: Schema,
    section: Section,
    slots: int,
    leaves: np.ndarray,
    owned: np.ndarray,
) -> None:
    """Give the grower so many slots, of which `owned` belong to `leaves`."""
    if grower.settings.splitter == "bst":
        contents = take_search_trees(grower, schema, section, slots, owned)
        grower.reserve(0, slots)
        grower.splitter.restore(*contents)
    else:
        arrays = section.take_all(HISTOGRAM_FIELDS, histogram_parts(grower), slots)
        check_histograms(section, schema, arrays, owned)
        grower.reserve(0, slots)
        grower.slot_arrays()["edges"][:] = np.inf
        fields.fill(HISTOGRAM_FIELDS, histogram_parts(grower), arrays)
    owners = grower.slot_arrays()["owners"]
    owners[:] = -1
    owners[owned] = leaves
    grower.n_slots = slots
    grower.n_counting = len(leaves)


def check_histograms(section: Section, schema: Schema, arrays: Arrays, owned: np.ndarray) -> None:
    """Check what the core relies on. The edges of a categorical feature are its bins' codes."""
    categorical = np.array(schema.categorical)
    totals = fields.category_totals(schema)[categorical]
    edges = arrays["edges"][owned]  # [slot][feature][bin]
    in_use = np.arange(BINS) < arrays["edges_used"][owned][:, :, None]
    section.require(np.isfinite(edges) == in_use, "edges do not match their number")
    numeric = edges[:, ~categorical]
    section.require(numeric[:, :, -1] == np.inf, "a last bin is not open")  # it ends each search
    section.require(numeric[:, :, 1:] >= numeric[:, :, :-1], "edges are out of order")
    known = are_codes(edges[:, categorical], totals[:, None]) | ~in_use[:, categorical]
    section.require(known, "a bin has an unknown category")
    waiting = np.arange(QUEUE) < arrays["queued"][:, None]
    section.require(
        are_codes(arrays["queue"][:, :, categorical][waiting], totals),
        "a queued row has an unknown category",
    )


def take_search_trees(
    grower: Grower, schema: Schema, section: Section, slots: int, owned: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each search tree's size, and all their sorted values and class counts, end to end.

    Links are not stored, so none can be wrong: the core builds them from the sorted values.
    """
    features = schema.n_features
    sizes = section.take("distinct", "int32", (slots, features, 2), Range(0, 2**30))
    total = int(sizes.sum(dtype=np.int64))
    section.require(total == sizes[owned].sum(dtype=np.int64), "a free slot holds values")
    needed = grower.splitter.bytes_for(sizes).sum(dtype=np.float64)
    section.require(needed <= grower.pool_bytes, "there are more values than its budget allows")
    values = section.take("values", "float64", (total,), FINITE)
    shape = total + sizes.size, grower.settings.classes
    counts = section.take("value_counts", "float64", shape, COUNT)
    section.require(counts == np.floor(counts), "a count is not whole")  # they index a table

    tree_of_value = np.repeat(np.arange(sizes.size), sizes.ravel())
    starts_a_tree = tree_of_value[1:] > tree_of_value[:-1]
    section.require((values[1:] > values[:-1]) | starts_a_tree, "values are out of order")
    if schema.categories:
        feature = tree_of_value // 2 % features
        known = are_codes(values, fields.category_totals(schema)[feature])
        section.require(known | ~grower.settings.categorical[feature], "a category is unknown")
    return sizes, values, counts
