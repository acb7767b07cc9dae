"""The path behind one prediction."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ppfdt._estimator import noise_of_reports
from ppfdt._input.checks import refuse_infinity
from ppfdt._input.schema import Schema
from ppfdt._output.display import Printed, table
from ppfdt._owners.committee import Model, experts_of, read_as
from ppfdt._scoring.batches import CHUNK_VALUES
from ppfdt._scoring.decision import as_listed, class_thresholds, classes_of, find_class
from ppfdt._scoring.pool import Scorer
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._scoring.typical import MOST_FEATURES, typical_rows
from ppfdt.explain._rules import Room, feature_key, feature_name
from ppfdt.explain._shapley import background_rows, shapley_values
from ppfdt.explain._terms import Term, linear_terms, ranking
from ppfdt.explain._view import View, answer_kind, learner_of, threshold_notes
from ppfdt.noise import Noise

SHOWN = 5  # classes, and features, in the text


@dataclass(frozen=True)
class Step:
    """One split on the path."""

    node: int
    feature: str | int
    value: Any  # None if it is missing, or a category that the model has not seen
    rule: str


@dataclass(frozen=True)
class Contribution:
    """What one feature adds to the probability of the target."""

    feature: str | int
    probability: float


@dataclass(frozen=True, repr=False)
class DecisionPath(Printed):
    """How a model reached one prediction. Print it to read it.

    Attributes
    ----------
    prediction
        What `predict` gives.
    classes, probabilities : list
        What `predict_proba` gives.
    steps : list
        From the root down, each with `node`, `feature`, `value` and the `rule` that it meets.
    leaf : int
        As `apply` numbers it.
    leaf_kind : {"linear model", "majority"}
    leaf_probabilities : list of float
        The leaf's own answer, before other trees and the mixtures have their say.
    terms : list
        For a linear model, each `feature` with what it adds to the `log_odds` of the leaf's first
        class, or of one that `target` or a threshold picks, against its likeliest other. The
        largest come first, and the intercept, None, comes last.
    mixture_votes : bool
        Whether a mixture has a part in the prediction.
    notes : list of str
    target
        The class that is explained.
    baseline : float or None
        The mean probability of the target over typical rows.
    contributions : list
        Each `feature`, with the `probability` that it adds to that baseline, the largest first.
        With it they add up to the whole model's probability. Beyond 2,000 features there are none.
    """

    prediction: Any
    classes: list[Any]
    probabilities: list[float]
    steps: list[Step]
    leaf: int
    leaf_kind: str
    leaf_probabilities: list[float]
    terms: list[Term]
    mixture_votes: bool
    notes: list[str]
    target: Any
    baseline: float | None = None
    contributions: list[Contribution] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes as nested dicts and lists.

        Returns
        -------
        dict
        """
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"Prediction: {self.prediction!r}", *self.notes, ""]
        for step in self.steps:
            value = "missing or unseen" if step.value is None else repr(step.value)
            lines.append(f"{step.rule}  (it is {value})")
        lines += [f"Leaf {self.leaf} answers by its {self.leaf_kind}.", ""]
        own, final = self.leaf_probabilities, self.probabilities
        rows = [
            [repr(self.classes[k]), f"{own[k]:.1%}", f"{final[k]:.1%}"]
            for k in ranking(final)[:SHOWN]
        ]
        lines += table([["class", "leaf", "model"], *rows])
        if self.baseline is not None:
            parts = [(feature_name(c.feature), c.probability) for c in self.contributions[:SHOWN]]
            if rest := self.contributions[SHOWN:]:
                parts.append(("the other features", sum(c.probability for c in rest)))
            rows = [[name, f"{part:+z.1%}"] for name, part in parts]
            first = [f"Why {self.target!r}", "probability"]
            last = ["this row", f"{final[self.classes.index(self.target)]:.1%}"]
            typical = ["a typical row", f"{self.baseline:.1%}"]
            lines += ["", *table([first, typical, *rows, last])]
        return "\n".join(lines)


def decision_path(
    model: Any,
    row: Any,
    *,
    target: Any = None,
    tree: int = 0,
    perturbed: bool | Noise | None = None,
) -> DecisionPath:
    """Follow one row through a tree, and say what gave its prediction.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
    row : sequence, mapping from column name to value, or a table or array of one row
    target : class, default=None
        The class whose probability is explained. None is the one that `predict` gives.
    tree : int, default=0
        Which of a forest's trees to follow. The prediction is the whole forest's.
    perturbed : bool or Noise, default=None
        The noise that the row carries, as in `predict`.

    Returns
    -------
    DecisionPath
    """
    learner, noisy = learner_of(model), model._scoring(perturbed)[0]
    given = encode_row(learner.scoring_schema, row)
    noisy = noisy or noise_of_reports(learner, given, perturbed)

    def explain(scorer: Scorer) -> DecisionPath:
        classes = learner.labels.classes.tolist()
        thresholds = class_thresholds(model.decision_threshold, classes)
        predicted = int(classes_of(scorer, given, bool(noisy), thresholds)[0])
        asked = None if thresholds is None else predicted
        if target is not None:
            asked = find_class(classes, target, "target")
        path = follow(learner, scorer, given, tree, bool(noisy), predicted, asked)
        return replace(path, notes=[*threshold_notes(classes, as_listed(thresholds)), *path.notes])

    return read_as(learner, noisy, explain)


def follow(
    model: Model,
    scorer: Scorer,
    given: np.ndarray,
    tree: int,
    noisy: bool,
    predicted: int,
    asked: int | None,
) -> DecisionPath:
    """`predicted` is a class code, and so is `asked` if a target or a threshold picks one."""
    explained = predicted if asked is None else asked
    view, classes = View(model, scorer, tree, noisy), model.labels.classes.tolist()
    predictor = view.expert.predictor
    routed = view.expert.recoding.apply(given)
    if view.restores:
        routed = predictor.expected_originals(routed)
    values = routed[0].astype(np.float64)
    steps, leaf = walk(view, values)
    if predictor.bounds and not view.noisy_cuts:
        values = np.clip(values, *predictor.bounds)

    own = tree_probabilities([view.tree], values[None], noisy=view.noisy_cuts)
    at_leaf = np.zeros(len(classes))
    at_leaf[view.expert.classes] = own[0]
    terms = []
    if view.shape.is_linear[leaf] and len(view.classes) > 1 and explained in view.expert.classes:
        first = ranking(own[0])[0] if asked is None else view.expert.classes.tolist().index(asked)
        second = next(k for k in ranking(own[0]) if k != first)
        path = [*(step.node for step in steps), leaf]
        terms = linear_terms(view.tree.arrays(), view, path, values, first, second)
    baseline, contributions = share_out(model, scorer, given[0], noisy, explained)
    return DecisionPath(
        prediction=classes[predicted],
        target=classes[explained],
        classes=classes,
        probabilities=scorer.probabilities(given, noisy)[0].tolist(),
        steps=steps,
        leaf=leaf,
        leaf_kind=answer_kind(view.shape, leaf),
        leaf_probabilities=at_leaf.tolist(),
        terms=terms,
        mixture_votes=view.mixture_votes,
        notes=view.notes,
        baseline=baseline,
        contributions=contributions,
    )


def share_out(
    model: Model, scorer: Scorer, row: np.ndarray, noisy: bool, code: int
) -> tuple[float | None, list[Contribution]]:
    if len(row) > MOST_FEATURES:
        return None, []

    def answer(rows: np.ndarray) -> np.ndarray:
        chunks = np.array_split(rows, 1 + len(rows) * len(model.labels.classes) // CHUNK_VALUES)
        return np.hstack([scorer.probabilities(own, noisy)[:, code].copy() for own in chunks])

    random = np.random.default_rng(0)  # so that a row always gets the same explanation
    learner, expert, _ = experts_of(model, scorer)[0]
    background = typical_rows(
        expert.predictor, learner.scoring_schema, background_rows(len(row)), random
    )
    baseline, parts = shapley_values(answer, row, expert.recoding.undo(background), random)
    keys = [(feature_key(model.schema, j), float(parts[j])) for j in ranking(np.abs(parts))]
    return baseline, [Contribution(*pair) for pair in keys]


def encode_row(schema: Schema, row: Any) -> np.ndarray:
    if hasattr(row, "keys") and not hasattr(row, "columns"):  # a mapping or a pandas Series
        by_name = dict(row)
        if absent := [name for name in schema.names or () if name not in by_name]:
            raise ValueError(f"The row lacks the column {absent[0]!r}. Give None for a gap.")
        is_numbered = set(by_name) == set(range(len(by_name)))
        keys = schema.keys if set(schema.keys or ()) <= set(by_name) else None
        row = [by_name[key] for key in keys or (sorted(by_name) if is_numbered else by_name)]
    if isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1:
        row = row[None] if isinstance(row, np.ndarray) else [row]
    encoded = schema.encode(row)
    if len(encoded) != 1:
        raise ValueError(f"decision_path explains one row, but was given {len(encoded):,}.")
    refuse_infinity(encoded, schema)
    return encoded


def walk(view: View, values: np.ndarray) -> tuple[list[Step], int]:
    shape, schema, steps, node = view.shape, view.schema, [], 0
    while not shape.is_leaf[node]:
        split = shape.nodes[node]
        j = int(split["feature"])
        value: Any = float(values[j])
        if math.isnan(value):
            right, value = split["categorical"] or split["missing_right"], None
        elif split["categorical"]:
            right, value = value not in shape.members[node], schema.categories[j][int(value)]
        else:
            right = np.clip(value, *view.bounds(j)) > view.cut(node)
        steps.append(
            Step(node, feature_key(schema, j), value, view.rules(node, Room())[int(right)])
        )
        node = int(split["left"]) + int(right)
    return steps, node
