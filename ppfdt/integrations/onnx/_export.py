"""`to_onnx`: a graph that encodes rows, scores them a chunk at a time, and picks their classes."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ModelProto, helper

import ppfdt
from ppfdt import _model_file
from ppfdt._estimator import StreamClassifier
from ppfdt._input.schema import Schema
from ppfdt._owners.committee import Model, experts_of, read_as
from ppfdt._priors.histogram.grid import BINS
from ppfdt._scoring.decision import LEAST_THRESHOLD, as_listed, class_thresholds
from ppfdt._scoring.pool import Pool, Scorer
from ppfdt._scoring.predictor import Predictor
from ppfdt.integrations.onnx import _inputs, _vote
from ppfdt.integrations.onnx._graph import DOUBLE, Graph, tensor
from ppfdt.integrations.onnx._trees import Forest

OPSET = 18
ML_OPSET = 4
IR_VERSION = 9
CHUNK_VALUES = 2**18  # in the largest intermediate array, which then stays in the cache


def to_onnx(model: StreamClassifier) -> ModelProto:
    """Give an ONNX model that scores original rows as ``predict`` and ``predict_proba`` do.

    Its input ``X`` is a float64 matrix of the features, with NaN for a missing value. Columns of
    text go in a second input, ``text``. Its outputs are ``label`` and ``probabilities``.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
        It must be fitted, and may have been saved for scoring only.

    Returns
    -------
    onnx.ModelProto
        Its metadata lists the columns of each input, the classes, and any decision thresholds.

    Examples
    --------
    >>> from ppfdt import PPFDTClassifier
    >>> from ppfdt.datasets import make_waveform
    >>> model = PPFDTClassifier().fit(*make_waveform(2_000, random_state=0))
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    if not isinstance(model, StreamClassifier):
        raise TypeError(f"to_onnx needs a ppfdt tree or forest, not {type(model).__name__}.")
    # By way of the file for scoring, so that the graph can hold nothing which that leaves out.
    learner = _model_file.scoring_copy(model._fitted())
    thresholds = class_thresholds(model.decision_threshold, learner.labels.classes)
    return read_as(learner, False, lambda scorer: export(learner, scorer, thresholds))


def export(learner: Model, scorer: Scorer, thresholds: np.ndarray | None) -> ModelProto:
    g = Graph()
    schema = learner.schema
    experts = [(member, expert) for member, expert, weight in experts_of(learner, scorer) if weight]

    def score(chunk: str) -> str:
        answers = []
        for member, expert in experts:
            recoded = _inputs.recode(g, chunk, schema, member.schema, expert.recoding)
            answers.append(probabilities(g, expert.predictor, member.schema, recoded))
        if isinstance(scorer, Pool) and len(scorer.experts) > 1:
            return _vote.pooled(g, scorer, schema, chunk, answers)
        return answers[0]

    chunk_rows = rows_per_chunk(learner, [expert.predictor for _, expert in experts])
    shares = in_chunks(g, _inputs.encode(g, schema), chunk_rows, score)
    g("Identity", shares, output="probabilities")
    classes = output_classes(learner.labels.classes)
    scores = shares if thresholds is None else decision_scores(g, shares, thresholds)
    g("Gather", classes, g("ArgMax", scores, axis=1, keepdims=0), output="label")

    outputs = [
        tensor("label", helper.np_dtype_to_tensor_dtype(classes.dtype), ["rows"]),
        tensor("probabilities", DOUBLE, ["rows", len(classes)]),
    ]
    opsets = [helper.make_opsetid("", OPSET)]
    if any(member.schema.categories for member in learner.members):
        opsets.append(helper.make_opsetid(_inputs.ML_DOMAIN, ML_OPSET))
    proto = helper.make_model(
        helper.make_graph(g.nodes, "ppfdt", _inputs.declare(schema), outputs, g.constants),
        opset_imports=opsets,
        ir_version=IR_VERSION,
        producer_name="ppfdt",
        producer_version=ppfdt.__version__,
    )
    helper.set_model_props(proto, metadata(schema, classes, thresholds))
    return proto


def rows_per_chunk(learner: Model, predictors: list[Predictor]) -> int:
    """Size a chunk by its largest array, which is [row][feature][class, bin or component]."""
    widths = [len(learner.labels.classes), len(learner.members)]
    for predictor in predictors:
        if predictor.priors and predictor.mixture_votes:
            widths += [
                BINS,
                *(mixture.starts[-1] for mixture in predictor.priors.mixtures.values()),
            ]
    return max(1, CHUNK_VALUES // (learner.schema.n_features * int(max(widths))))


def metadata(schema: Schema, classes: np.ndarray, thresholds: np.ndarray | None) -> dict[str, str]:
    """List each input's columns, the classes and any thresholds, each as JSON."""
    names = schema.names or range(schema.n_features)
    entries: dict[str, list[Any]] = {}
    for input_name, columns in _inputs.input_columns(schema).items():
        entries[input_name] = [names[column] for column in columns]
    entries["classes"] = classes.tolist()
    if thresholds is not None:
        entries["decision_thresholds"] = as_listed(thresholds)
    return {name: json.dumps(value) for name, value in entries.items()}


def probabilities(g: Graph, predictor: Predictor, schema: Schema, matrix: str) -> str:
    """Give [row][class], as `Predictor.probabilities` does for original rows."""
    rows = _inputs.Chunk(g, matrix, np.array(schema.categorical), predictor.bounds)
    answers = Forest(g, predictor.trees, rows).probabilities()
    if predictor.priors:
        answers = _vote.blended(g, predictor.priors, predictor.blend, rows, answers)
    if predictor.caution != 1:
        answers = _vote.weakened(g, answers, predictor.blend, predictor.caution)
    return (
        _vote.label_corrected(g, predictor.label_correction, answers)
        if predictor.label_correction
        else answers
    )


def decision_scores(g: Graph, shares: str, thresholds: np.ndarray) -> str:
    """Give the scores whose largest `decide` picks."""
    has_threshold = ~np.isnan(thresholds)
    thresholds = np.nan_to_num(thresholds, nan=1)
    ratios = g("Div", shares, np.maximum(thresholds, LEAST_THRESHOLD))
    moved = g("Add", ratios, g("Where", g("Greater", shares, thresholds), 2.0, -2.0))
    return g("Where", has_threshold, moved, shares)


def in_chunks(g: Graph, matrix: str, most: int, score: Callable[[str], str]) -> str:
    """Score equal chunks of rows, so that memory is bounded. The last repeats the final row."""

    def quotient_up(total: str, divisor: str | int) -> str:
        return g("Div", g("Sub", g("Add", total, divisor), 1), divisor)

    count = g("Shape", matrix, end=1)  # the number of rows, as a vector of one
    n_rows = g("Squeeze", count)
    n_chunks = g("Max", quotient_up(n_rows, most), 1)
    size = quotient_up(n_rows, n_chunks)

    def score_chunk(index: str) -> str:
        rows = g("Add", g("Range", 0, size, 1), g("Mul", index, size))
        return score(g("Gather", matrix, g("Min", rows, g("Sub", n_rows, 1))))

    by_chunk = g.stack(n_chunks, DOUBLE, score_chunk)  # [chunk][row][class]
    return g("Slice", g("Flatten", by_chunk, axis=2), [0], count, [0])


def output_classes(classes: np.ndarray) -> np.ndarray:
    """Give the classes as bool, int64, float64 or text, which every language's runtime can read."""
    values = classes.tolist()
    if isinstance(values[0], bytes):
        try:
            values = [value.decode() for value in values]
        except UnicodeDecodeError as error:
            raise ValueError(f"ONNX needs text in UTF-8, not the class {error.object!r}.") from None
    if isinstance(values[0], bool) or all(isinstance(value, float) for value in values):
        return np.array(values)
    if not isinstance(values[0], str) and -(2**63) <= values[0] <= values[-1] < 2**63:
        return np.array(values, np.int64)
    return np.array([*map(str, values)], object)
