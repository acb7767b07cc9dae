"""The path behind one prediction."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ppfdt._input.checks import refuse_infinity
from ppfdt._input.schema import Schema
from ppfdt._output.display import Printed, table
from ppfdt._owners.committee import Model, experts_of, read_as
from ppfdt._owners.table_checks import noise_of_reports
from ppfdt._scoring.batches import CHUNK_VALUES
from ppfdt._scoring.decision import as_listed, class_thresholds, classes_of, find_class
from ppfdt._scoring.pool import Scorer
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._scoring.typical import MAX_FEATURES, typical_rows
from ppfdt.explain._rules import TextLimits, feature_key, feature_name
from ppfdt.explain._shapley import n_background_rows, shapley_values
from ppfdt.explain._terms import Term, largest_first, linear_terms
from ppfdt.explain._view import TreeView, learner_of, threshold_notes
from ppfdt.noise import Noise

SHOWN = 5  # classes, and features, in the text


@dataclass(frozen=True)
class Step:
    """One split on the path."""

    node: int
    feature: str | int
    value: Any  # None if it is missing, or a category that the model has not seen
    rule: str
    value_text: str | None = None  # a number or a date, written as the rule writes its cut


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
        From the root down, each with `node`, `feature`, `value` and the `rule` that it meets. The
        `value` of a date is in seconds, and `value_text` has it, or a number, as it is printed.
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
            value = step.value_text or repr(step.value)
            if step.value is None:
                value = "missing or unseen"
            lines.append(f"{step.rule}  (it is {value})")
        lines += [f"Leaf {self.leaf} answers by its {self.leaf_kind}.", ""]
        lines += self._class_table()
        if self.baseline is not None:
            lines += ["", *self._contribution_table()]
        return "\n".join(lines)

    def _class_table(self) -> list[str]:
        rows = [["class", "leaf", "model"]]
        for code in largest_first(self.probabilities)[:SHOWN]:
            at_leaf = f"{self.leaf_probabilities[code]:.1%}"
            rows.append([repr(self.classes[code]), at_leaf, f"{self.probabilities[code]:.1%}"])
        return table(rows)

    def _contribution_table(self) -> list[str]:
        rows = [[f"Why {self.target!r}", "probability"], ["a typical row", f"{self.baseline:.1%}"]]
        for contribution in self.contributions[:SHOWN]:
            rows.append([feature_name(contribution.feature), f"{contribution.probability:+z.1%}"])
        if len(self.contributions) > SHOWN:
            rest = sum(contribution.probability for contribution in self.contributions[SHOWN:])
            rows.append(["the other features", f"{rest:+z.1%}"])
        probability = self.probabilities[self.classes.index(self.target)]
        rows.append(["this row", f"{probability:.1%}"])
        return table(rows)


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
    learner = learner_of(model)
    noisy, _ = model._noise_and_threads(perturbed)
    encoded = encode_row(learner.scoring_schema, row)
    noisy = noisy or noise_of_reports(learner, encoded, perturbed)

    def explain(scorer: Scorer) -> DecisionPath:
        classes = learner.labels.classes.tolist()
        thresholds = class_thresholds(model.decision_threshold, classes)
        predicted = int(classes_of(scorer, encoded, bool(noisy), thresholds)[0])
        chosen = None if thresholds is None else predicted
        if target is not None:
            chosen = find_class(classes, target, "target")
        path = build_path(learner, scorer, encoded, tree, bool(noisy), predicted, chosen)
        return replace(path, notes=[*threshold_notes(classes, as_listed(thresholds)), *path.notes])

    return read_as(learner, noisy, explain)


def build_path(
    model: Model,
    scorer: Scorer,
    encoded: np.ndarray,
    tree: int,
    noisy: bool,
    predicted: int,
    chosen: int | None,
) -> DecisionPath:
    """Explain an encoded row, of shape (1, features).

    `predicted` is a class code, and so is `chosen` if a target or a threshold picks one.
    """
    target = predicted if chosen is None else chosen
    view = TreeView(model, scorer, tree, noisy)
    classes = model.labels.classes.tolist()
    predictor = view.expert.predictor
    routed = view.expert.recoding.apply(encoded)
    if view.restores:
        routed = predictor.expected_originals(routed)
    values = routed[0].astype(np.float64)
    steps, leaf = walk(view, values)
    if predictor.bounds and not view.noisy_cuts:
        values = np.clip(values, *predictor.bounds)

    # A tree of a merged model may know only some of the classes, under codes of its own.
    tree_classes = view.expert.classes.tolist()
    tree_answer = tree_probabilities([view.tree], values[None], noisy=view.noisy_cuts)[0]
    leaf_probabilities = np.zeros(len(classes))
    leaf_probabilities[tree_classes] = tree_answer
    terms = []
    if view.table.is_linear[leaf] and len(view.classes) > 1 and target in tree_classes:
        ranked = largest_first(tree_answer)
        first = ranked[0] if chosen is None else tree_classes.index(chosen)
        rival = next(code for code in ranked if code != first)
        nodes = [*(step.node for step in steps), leaf]
        terms = linear_terms(view, nodes, values, first, rival)
    baseline, contributions = shapley_contributions(model, scorer, encoded[0], noisy, target)
    return DecisionPath(
        prediction=classes[predicted],
        target=classes[target],
        classes=classes,
        probabilities=scorer.probabilities(encoded, noisy)[0].tolist(),
        steps=steps,
        leaf=leaf,
        leaf_kind=view.table.answer_kind(leaf),
        leaf_probabilities=leaf_probabilities.tolist(),
        terms=terms,
        mixture_votes=view.mixture_votes,
        notes=view.notes,
        baseline=baseline,
        contributions=contributions,
    )


def shapley_contributions(
    model: Model, scorer: Scorer, row: np.ndarray, noisy: bool, target: int
) -> tuple[float | None, list[Contribution]]:
    """Give the target's mean probability over typical rows, and what each feature adds to it."""
    if len(row) > MAX_FEATURES:
        return None, []

    def target_probability(rows: np.ndarray) -> np.ndarray:
        chunks = np.array_split(rows, 1 + len(rows) * len(model.labels.classes) // CHUNK_VALUES)
        return np.hstack([scorer.probabilities(chunk, noisy)[:, target].copy() for chunk in chunks])

    random = np.random.default_rng(0)  # so that a row always gets the same explanation
    learner, expert, _ = experts_of(model, scorer)[0]
    n_rows = n_background_rows(len(row))
    typical = typical_rows(expert.predictor, learner.scoring_schema, n_rows, random)
    background = expert.recoding.undo(typical)
    baseline, values = shapley_values(target_probability, row, background, random)
    contributions = [
        Contribution(feature_key(model.schema, column), float(values[column]))
        for column in largest_first(np.abs(values))
    ]
    return baseline, contributions


def encode_row(schema: Schema, row: Any) -> np.ndarray:
    """Check one row, in any of its forms, and give it as a matrix of shape (1, features)."""
    if hasattr(row, "keys") and not hasattr(row, "columns"):  # a mapping or a pandas Series
        row = in_column_order(schema, dict(row))
    if isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1:
        row = row[None] if isinstance(row, np.ndarray) else [row]
    encoded = schema.encode(row)
    if len(encoded) != 1:
        raise ValueError(f"decision_path explains one row, but was given {len(encoded):,}.")
    refuse_infinity(encoded, schema)
    return encoded


def in_column_order(schema: Schema, row: dict[Any, Any]) -> list[Any]:
    """List a row's values by the model's column names, or else by position, or else as given."""
    absent = [name for name in schema.names or () if name not in row]
    if absent:
        raise ValueError(f"The row lacks the column {absent[0]!r}. Give None for a missing value.")
    if schema.keys and set(schema.keys) <= set(row):
        return [row[key] for key in schema.keys]
    if set(row) == set(range(len(row))):
        return [row[position] for position in range(len(row))]
    return list(row.values())


def walk(view: TreeView, values: np.ndarray) -> tuple[list[Step], int]:
    """Route a row from the root as the core does, and give its steps and its leaf."""
    steps = []
    node = 0
    while not view.table.is_leaf[node]:
        step, goes_right = take_step(view, node, values)
        steps.append(step)
        node = int(view.table.left[node]) + goes_right
    return steps, node


def take_step(view: TreeView, node: int, values: np.ndarray) -> tuple[Step, bool]:
    """Describe how a row passes one split, and tell whether it goes right."""
    split = view.table.nodes[node]
    column = int(split["feature"])
    value: Any = float(values[column])
    value_text = None
    needs_exact_cut = False
    if math.isnan(value):
        goes_right = bool(split["categorical"] or split["missing_right"])
        value = None
    elif split["categorical"]:
        goes_right = value not in view.table.members[node]
        value = view.schema.categories[column][int(value)]
    else:
        clipped = np.clip(value, *view.bounds(column))
        goes_right = bool(clipped > view.cuts[node])
        # A value that is finer than those learnt may lie between the cut and its short form.
        needs_exact_cut = goes_right != (clipped > view.short_cut(node))
        value_text = view.formats[column].text(value)
    rule = view.rules(node, TextLimits(), needs_exact_cut)[goes_right]
    return Step(node, feature_key(view.schema, column), value, rule, value_text), goes_right
