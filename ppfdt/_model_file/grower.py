"""Store what a tree needs to go on growing: split checks, SGD state, drift detectors, counters."""

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.schema import Schema
from ppfdt._model_file import counters, fields
from ppfdt._model_file.fields import COUNT, FLAG, Field, Range, Section
from ppfdt._model_file.tree import GAIN, WEIGHT
from ppfdt._output.container import Arrays
from ppfdt._tree.weights import indicator_part, numeric_part, square_part

BUCKETS = 64  # in a drift detector
SQUARES = Range(0, 1e36)  # a sum of squared gradients, which heavy rows make large

NODE_FIELDS = (
    Field("opened", "int64", lambda live: live["growth"]["opened"], "clock"),
    Field("rows", "int64", lambda live: live["growth"]["rows"], COUNT),
    Field("last_check", "int64", lambda live: live["growth"]["last_check"], COUNT),
    Field("next_check", "int64", lambda live: live["growth"]["next_check"], Range(0, 2**63 - 1)),
    Field("runner_up", "float64", lambda live: live["growth"]["runner_up"], GAIN),
    Field("slot", "int32", lambda live: live["growth"]["slot"], "slot"),
    Field("only_label", "int32", lambda live: live["growth"]["only_label"], "only_label"),
    Field("on_trial", "uint8", lambda live: live["growth"]["on_trial"], FLAG),
    Field("square_iterates", "float32", lambda live: live["square_iterates"], WEIGHT),
    Field("iterates", "float32", lambda live: live["iterates"], WEIGHT),
    Field("category_iterates", "float32", lambda live: live["category_iterates"], WEIGHT),
    Field(
        "squared_gradients", "float32", lambda live: live["descents"]["squared_gradients"], SQUARES
    ),
    Field("own_gradients", "float32", lambda live: live["descents"]["own_gradients"], SQUARES),
    Field("steps", "float32", lambda live: live["descents"]["steps"], COUNT),
    Field("pending", "float32", lambda live: live["descents"]["pending"], COUNT),
)
STREAM_FIELDS = (
    Field("class_totals", "float64", lambda live: live["class_totals"], COUNT),
    Field("prior_shift", "float32", lambda live: live["prior_shift"], Range(-1e3, 1e3)),
    Field("shift_rate", "float32", lambda live: live["shift_rate"], Range(0, 10)),
    Field("recent_errors", "float32", lambda live: live["recent_errors"], Range(-1e3, 1e3)),
    Field("drift_rows", "float64", lambda live: live["windows"]["rows"], COUNT),
    Field("drift_errors", "float64", lambda live: live["windows"]["errors"], COUNT),
    Field("drift_starts", "int64", lambda live: live["windows"]["starts"], "clock"),
    Field("drift_full", "int32", lambda live: live["windows"]["full"], Range(0, BUCKETS - 1)),
)


def parts(grower: Grower) -> Arrays:
    """Give the live arrays that the fields view, with the iterates split by kind of input."""
    arrays = grower.node_arrays() | grower.stream_arrays()
    tree = grower.tree.arrays()
    arrays["category_iterates"] = indicator_part(arrays["iterates"], tree)
    arrays["square_iterates"] = square_part(arrays["iterates"], tree)
    return arrays | {"iterates": numeric_part(arrays["iterates"], tree)}


def write(grower: Grower, prefix: str) -> Arrays:
    arrays = fields.snapshot(NODE_FIELDS, parts(grower), grower.tree.n_nodes)
    arrays |= fields.snapshot(STREAM_FIELDS, parts(grower))
    gradients = grower.effect_arrays()["effect_gradients"]
    arrays["effect_gradients"] = gradients[: grower.tree.n_effect_rows].copy()
    # Buckets that are not in use are zeroed, so that equal models give equal files.
    is_unused = np.arange(BUCKETS) > arrays["drift_full"][:, None]
    arrays["drift_rows"][is_unused] = 0
    arrays["drift_errors"][is_unused] = 0
    arrays["drift_starts"][arrays["drift_rows"] == 0] = 0
    return fields.in_section(prefix, arrays | counters.write(grower))


def read(grower: Grower, schema: Schema, slots: int, stored: Arrays, prefix: str) -> None:
    """Fill a grower whose tree has been read."""
    tree = grower.tree
    section = Section(
        stored,
        prefix,
        clock=Range(0, tree.clock),
        slot=Range(-1, slots - 1),
        label=Range(0, tree.classes - 1),
        only_label=Range(-2, tree.classes - 1),
    )
    arrays = section.take_all(NODE_FIELDS, parts(grower), tree.n_nodes)
    arrays |= section.take_all(STREAM_FIELDS, parts(grower))
    totals = arrays["class_totals"]  # balanced weights divide by these
    section.require((totals == 0) | (totals > 1e-9), "a class has a sliver of a row")
    section.require(arrays["drift_errors"] <= arrays["drift_rows"], "errors outnumber rows")
    counting = np.flatnonzero(arrays["slot"] >= 0)
    section.require(tree.arrays().nodes["left"][counting] == counting, "a split has counters")
    owned_slots = arrays["slot"][counting]
    section.require(len(np.unique(owned_slots)) == len(counting), "a slot is shared")
    counters.read(grower, schema, section, slots, counting, owned_slots)
    grower.reserve(tree.n_nodes, 0)
    fields.fill(NODE_FIELDS + STREAM_FIELDS, parts(grower), arrays)
    effects = tree.arrays().effects
    gradients = section.take("effect_gradients", "float32", effects.shape[:2], SQUARES)
    grower.bind_effect_arrays(
        {"effects": effects, "effect_gradients": gradients}, tree.n_effect_rows
    )
