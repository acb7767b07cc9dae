"""`Settings`: an estimator's parameters, checked and resolved against one stream's data.

Throughout the package, `given` is the mapping of those parameters by name.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppfdt._input import tables
from ppfdt._input.checks import check_flag, is_number, is_whole, require
from ppfdt._input.labels import Labels
from ppfdt._input.names import listed_columns
from ppfdt._input.records import Records
from ppfdt._input.schema import Schema
from ppfdt._tree.settings import TreeSettings
from ppfdt.noise import Noise, SampledDPNoise
from ppfdt.noise._channel import Channel
from ppfdt.noise._form import expected_keys

MAX_FEATURES_TIMES_CLASSES = 2_000_000
MAX_TREES = 1_000

# Purposes, from which `Settings.key` derives independent random keys
FEATURES = 0  # that each leaf may split on
DRAWS = 1  # of originals, or of synthetic rows
BAGGING = 2  # and the thinning of sampled reports
ORDER = 3  # of replayed rows
JUDGING = 4  # of a model on rows held out, and the fit of a mixture to counts

CHOICES = {
    "method": ("restore", "threshold"),
    "splitter": ("histogram", "bst"),
    "leaf_prediction": ("adaptive", "majority"),
    "criterion": ("entropy", "gini"),
}


@dataclass(frozen=True)
class Settings(TreeSettings):
    """Everything that decides what is learnt from a given sequence of rows."""

    channel: Channel
    tree_ids: tuple[int, ...]  # the trees' indices in the whole forest, which set their random keys
    bagged: bool
    max_memory_mb: float | None
    seed: int
    # `class_weight`, where it is for the true classes and must wait for `LabelCorrection`
    true_weight: tuple[float, ...] | str | None

    @property
    def label_keep(self) -> float:
        """The chance that a label was kept, and not drawn uniformly."""
        return self.channel.labels[1] if self.channel.labels else 1.0

    @property
    def undoes_flips(self) -> bool:
        """Whether the trees learn private labels as reported, so that answers need correcting."""
        return learns_reported_labels(self.channel)

    @property
    def needs_units(self) -> bool:
        """Whether a column's centre and spread matter. To the published algorithm they do not."""
        return self.linear or self.restored or self.splitter != "bst"

    def key(self, *purpose: int) -> int:
        """Derive 64 bits for one purpose, unrelated to what NumPy makes of the same seed."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=(0x70706664, *purpose))
        return int(sequence.generate_state(1, np.uint64)[0])


def learns_reported_labels(channel: Channel) -> bool:
    """Tell whether a model learns private labels as they are, and corrects its answers later.

    That is so for all but sampled rows, whose fit treats the true class as latent.
    """
    return bool(channel.labels and not channel.sampling)


def with_public_classes(noise: Noise | None, labels: Labels) -> Labels:
    """Add the classes that private labels can have, but that these happen to lack."""
    if noise and noise.classes and set(labels.classes.tolist()) < set(noise.classes):
        return Labels.declare(list(noise.classes))
    return labels


def first_labels(y: Any, n_rows: int, noise: Noise | None, row: int | None) -> Labels:
    """Give the classes to start with if the caller lists none: y's, or only this row's."""
    labels = Labels.infer(y)
    if noise and noise.classes:
        return with_public_classes(noise, labels)
    if row is None:
        return Labels(labels.classes, True)
    codes = labels.encode(y, n_rows)
    return Labels(labels.classes[codes[row : row + 1]], True)


def check_noise(noise: Any) -> None:
    valid = noise is None or isinstance(noise, Noise)
    require(valid, "noise", "None or a noise such as GaussianNoise(1.0)", noise)


def check_row_noise(noise: Any) -> None:
    """Refuse what is not a noise that rows can carry."""
    check_noise(noise)
    if noise is not None:
        noise._require_rows()


def _is_probability(value: Any) -> bool:
    return is_number(value) and 0 < value < 1


def _is_threshold(value: Any) -> bool:
    return value == "auto" if isinstance(value, str) else _is_probability(value)


def _is_count_or_share(value: Any) -> bool:
    return is_whole(value, 1) or (is_number(value) and 0 < value <= 1)


def _is_class_weight(value: Any) -> bool:
    if type(value) is str:
        return value == "balanced"
    return value is None or isinstance(value, Mapping)


# For each parameter, its test and what a message says that it should be.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "threshold": (_is_threshold, "'auto' or a probability above 0 and below 1"),
    "delta": (_is_probability, "a probability above 0 and below 1"),
    "tau": (lambda v: is_number(v) and v >= 0, "a number of at least 0"),
    "grace_period": (lambda v: is_whole(v, 1, 2**62), "a whole number of at least 1"),
    "max_depth": (lambda v: v is None or is_whole(v, 0), "None or a whole number of at least 0"),
    "max_memory_mb": (lambda v: v is None or (is_number(v) and v > 0), "None or above 0"),
    "n_estimators": (lambda v: is_whole(v, 1, MAX_TREES), f"from 1 to {MAX_TREES:,}"),
    "max_features": (_is_count_or_share, "a whole number of features, or a share up to 1.0"),
    "class_weight": (_is_class_weight, "None, 'balanced' or a mapping from class to weight"),
}


def check_parameters(given: Mapping[str, Any]) -> None:
    """Refuse a bad parameter, by name. Those that depend on the data wait for `resolve`."""
    check_noise(given["noise"])
    for name, choices in CHOICES.items():
        valid = isinstance(given[name], str) and given[name] in choices
        require(valid, name, " or ".join(map(repr, choices)), given[name])
    check_flag("adapt_to_drift", given["adapt_to_drift"])
    for name, (is_valid, expected) in RULES.items():
        if name in given:  # a single tree lacks the forest's
            require(is_valid(given[name]), name, expected, given[name])


def refuse_idle_threshold(given: Mapping[str, Any], noise: Noise | None) -> None:
    """Refuse a `threshold` that has no effect, as it is easily taken for `decision_threshold`."""
    if given["threshold"] != "auto" and (given["method"] != "threshold" or noise is None):
        raise ValueError(
            f"threshold={given['threshold']!r} would have no effect: it moves the cuts for noisy "
            'rows, and needs a noise and method="threshold". To predict a class above some '
            "probability, use decision_threshold."
        )


def feature_share(max_features: float, n_features: int) -> float:
    """Give `max_features` as a share. An integer counts features, as in scikit-learn."""
    return min(max_features / n_features, 1.0) if is_whole(max_features, 1) else float(max_features)


def infer_schema(X: Any, noise: Noise | None, categorical_features: Any) -> Schema:
    """Infer a table's features. Under sampled noise, columns sent in the clear are left out."""
    table = tables.as_table(X)
    if noise and isinstance(table, Records):  # a row may lack a key that the noise names
        expected = expected_keys(noise, table.names)
        table = table.with_columns(expected) if len(expected) > len(table.names) else table
    names = tables.column_names(table)
    if isinstance(noise, SampledDPNoise) and names and noise._cleared_columns(names, len(names)):
        declared = listed_columns(categorical_features, names, len(names))
        kept = [j for j, name in enumerate(names) if str(name) not in noise.clear]
        table = tables.take_columns(table, kept)
        categorical_features = [j in declared for j in kept]
    return Schema.infer(table, categorical_features, noise._response_columns if noise else None)


def channel_for(noise: Noise | None, schema: Schema) -> Channel:
    """Resolve a noise against the columns, into the `Channel` by which a learner knows it."""
    if noise is None:
        return Channel.clean(schema.n_features)
    if isinstance(noise, SampledDPNoise) and noise._cleared_columns(schema.keys, schema.n_features):
        raise ValueError(
            "Sampled rows are learnt by the columns that the noise covers alone. Leave out those "
            "that it lists in clear."
        )
    if schema.empty:
        with suppress(ValueError):
            return noise._channel(schema.keys, schema.categorical)
    # A noise need not mention text, which a column that has had no value may turn out to hold.
    flags = [flag or j in schema.empty for j, flag in enumerate(schema.categorical)]
    return noise._channel(schema.keys, flags)


def class_weights(class_weight: Any, labels: Labels) -> tuple[float, ...] | str | None:
    """Check a mapping, and give a weight for each class. None and "balanced" pass through."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    classes = labels.classes.tolist()
    # If every class has a weight, further keys are allowed: a fold may lack some class.
    is_complete = all(label in class_weight for label in classes)
    for label, weight in class_weight.items():
        is_known = is_complete or labels.is_open or label in classes
        require(is_known, "Each key of class_weight", "one of the classes", label)
        valid = is_number(weight) and (weight == 0 or 1e-12 <= weight <= 1e12)
        require(valid, f"class_weight[{label!r}]", "0 or from 1e-12 to 1e12", weight)
    weights = tuple(float(class_weight.get(label, 1)) for label in classes)
    require(any(weights) or labels.is_open, "class_weight", "above 0 for some class", class_weight)
    return weights if any(weights) else (1.0,) * len(classes)  # until a class with weight comes


def cut_offsets(given: Mapping[str, Any], channel: Channel) -> np.ndarray | None:
    """Give what the threshold rule adds to each column's cuts, if that is the method."""
    if given["method"] != "threshold":
        return None
    if channel.sampling:
        raise ValueError(
            'method="threshold" shifts each cut by a quantile of an additive noise, and '
            'SampledDPNoise adds none. Use method="restore".'
        )
    threshold = channel.law.paper_threshold if given["threshold"] == "auto" else given["threshold"]
    return channel.quantile(1 - float(threshold))


def resolve(given: Mapping[str, Any], schema: Schema, labels: Labels, seed: int) -> Settings:
    """Combine checked parameters with the stream's columns and classes."""
    features = schema.n_features
    classes = len(labels.classes)
    if features * classes > MAX_FEATURES_TIMES_CLASSES:
        raise ValueError(
            f"{features:,} features times {classes:,} classes is beyond the limit of "
            f"{MAX_FEATURES_TIMES_CLASSES:,}."
        )
    channel = channel_for(given["noise"], schema)
    offsets = cut_offsets(given, channel)
    if channel.labels and len(channel.labels[0]) != classes:
        raise ValueError(
            f"The noise randomises labels among {len(channel.labels[0]):,} classes, but there are "
            f"{classes:,} here. Give the labels as perturb_labels left them."
        )
    weights = class_weights(given["class_weight"], labels)
    weighs_later = learns_reported_labels(channel)
    return Settings(
        categorical=np.array(schema.categorical),
        classes=classes,
        channel=channel,
        restored=offsets is None and channel.is_noisy,
        offsets=np.zeros(features) if offsets is None else offsets,
        splitter=given["splitter"],
        linear=given["leaf_prediction"] == "adaptive",
        criterion=given["criterion"],
        delta=float(given["delta"]),
        tau=float(given["tau"]),
        grace_period=int(given["grace_period"]),
        max_depth=None if given["max_depth"] is None else int(given["max_depth"]),
        class_weight=None if weighs_later else weights,
        true_weight=weights if weighs_later else None,
        adapt_to_drift=bool(given["adapt_to_drift"]),
        tree_ids=tuple(range(given.get("n_estimators", 1))),
        bagged="n_estimators" in given,
        feature_share=feature_share(given.get("max_features", 1.0), features),
        max_memory_mb=None if given["max_memory_mb"] is None else float(given["max_memory_mb"]),
        seed=seed,
    )
