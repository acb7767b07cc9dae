"""The figures of `evaluate`, gathered batch by batch in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np

from ppfdt._input.labels import MAX_CLASSES
from ppfdt._output.display import printable, table_text
from ppfdt._scoring.decision import Rule, decide
from ppfdt.evaluation._decisions import (
    calibration_table,
    estimate_text,
    interval_text,
    percent_text,
    plain,
    plot_curves,
)
from ppfdt.evaluation._questions import THRESHOLDS
from ppfdt.evaluation._ranking import CONFIDENCE, Ranking, Z, wilson
from ppfdt.evaluation._shares import Estimate
from ppfdt.noise import Noise

_LEAST_PROBABILITY = 1e-15
_LOGIT_RANGE = 35.0  # that of the least probability
_MAX_BINS = 2**16  # of a class's log-odds
_MAX_CELLS = 2**22  # of all the classes' bins together
_SMALL_LEAD = 0.02  # in accuracy, which a reader might take for a useless model
_WIDEST_MATRIX = 30  # classes, beyond which only --json gives the confusion matrix
_MAX_CURVES = 10  # as many as there are colours
_BAND_EDGES = (0.0, *THRESHOLDS, 1.0)
# The title and the format of each figure in the first table.
_OVERALL = {
    "accuracy": ("accuracy", ".2%"),
    "majority_baseline": ("majority baseline", ".2%"),
    "log_loss": ("log loss", ".4f"),
    "auc": ("AUC", ".4f"),
}
_BY_CLASS = {
    "precision": "precision, %",
    "recall": "recall, %",
    "average_precision": "average precision, %",
    "class_auc": "AUC, %",
}


class Metrics:
    """Running totals of a model's predictions against labels, from which its figures follow.

    AUC and average precision come from fine histograms of each class's log-odds. `noise` is that
    of the rows. If it randomises labels, the figures are for the labels reported.
    """

    def __init__(
        self, n_classes: int, noise: Noise | None = None, rule: Rule | None = None
    ) -> None:
        self.n_rows = 0
        self._n_classes = n_classes
        self._rule = rule or Rule(1 if n_classes == 2 else None)
        response = None if noise is None else noise._label_response()
        self._keep = None if response is None else response[1]  # the chance that a label is kept
        self._loss = np.zeros(2)  # the sum, and the sum of squares
        self._bands = np.zeros((3, len(_BAND_EDGES) - 1))  # [rows, their scores, their hits][band]
        self._pairs: Counter[int] = Counter()  # rows, by label * MAX_CLASSES + prediction
        self._n_bins = min(_MAX_BINS, _MAX_CELLS // n_classes)
        # [class][rows of other classes, rows of this one][bin]
        self._histograms = np.zeros((n_classes, 2, self._n_bins), np.int64)

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """Count rows by their class codes. A code past the model's classes is always missed."""
        is_class = truth[:, None] == np.arange(self._n_classes)  # [row][class]
        self.n_rows += len(truth)
        self._add_to_confusion(truth, probabilities)
        self._add_to_loss(is_class, probabilities)
        self._add_to_bands(truth, probabilities)
        self._add_to_histograms(is_class, probabilities)

    def _add_to_confusion(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        predicted = decide(probabilities, self._rule.thresholds)
        pairs, counts = np.unique(truth * MAX_CLASSES + predicted, return_counts=True)
        self._pairs.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))

    def _add_to_loss(self, is_class: np.ndarray, probabilities: np.ndarray) -> None:
        of_label = self._as_reported((probabilities * is_class).sum(axis=1)) * is_class.any(axis=1)
        losses = -np.log(np.maximum(of_label, _LEAST_PROBABILITY))
        self._loss += losses.sum(), losses @ losses

    def _add_to_bands(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """Count for the calibration of the positive class, or else of the most probable one."""
        positive = self._rule.positive
        judged = probabilities.argmax(axis=1) if positive is None else positive
        scores = probabilities[np.arange(len(truth)), judged]
        bands = np.searchsorted(THRESHOLDS, scores)
        for total, weights in zip(self._bands, (None, scores, truth == judged), strict=True):
            total += np.bincount(bands, weights, len(total))

    def _add_to_histograms(self, is_class: np.ndarray, probabilities: np.ndarray) -> None:
        clipped = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        logits = np.log(clipped / (1 - clipped))
        bins = ((logits + _LOGIT_RANGE) * (self._n_bins / (2 * _LOGIT_RANGE))).astype(np.intp)
        cells = (2 * np.arange(self._n_classes) + is_class) * self._n_bins + bins
        np.add.at(self._histograms.reshape(-1), cells.reshape(-1), 1)

    def threshold_for(self, figure: str, least: float) -> float:
        """Give the highest threshold with this "recall", or the lowest with this "precision"."""
        counts = self._histograms[self._rule.positive]
        filled = np.flatnonzero(counts.any(axis=0))[::-1]  # the bins, from the highest score down
        false_positives, true_positives = counts[:, filled].cumsum(axis=1)
        if not true_positives[-1]:
            raise ValueError(f"--{figure} needs rows of the positive class, and there are none.")
        if figure == "recall":
            reached = true_positives / true_positives[-1]
        else:
            reached = true_positives / (true_positives + false_positives)
        enough = np.flatnonzero(reached >= least)
        if not len(enough):
            raise ValueError(
                f"No threshold gives a precision of {least:g}. The best is {reached.max():.3g}."
            )
        # For precision: of the thresholds that catch the most rows of the class, the highest.
        last = enough[0] if figure == "recall" else enough[true_positives[enough].argmax()]
        if last == len(filled) - 1:
            return 0.0
        # Any probability between that bin and the next one that holds rows will do.
        ends_in_bins = np.array([filled[last + 1] + 0.999, filled[last] - 1e-6])
        logits = ends_in_bins * (2 * _LOGIT_RANGE / self._n_bins) - _LOGIT_RANGE
        low, high = (1 / (1 + np.exp(-logits))).tolist()
        return _shortest_between(low, high)

    def _as_reported(self, probabilities: Any) -> Any:
        """Turn the model's probabilities, which are of true classes, into those of labels."""
        keep = 1 if self._keep is None else self._keep
        return keep * probabilities + (1 - keep) / self._n_classes

    def result(self, labels: list[Any], perturbed: bool) -> dict[str, Any]:
        """Give the figures with JSON's types. `labels` names every code that was counted."""
        confusion = np.zeros((len(labels), len(labels)), np.int64)  # [label][prediction]
        confusion[np.divmod(list(self._pairs), MAX_CLASSES)] = list(self._pairs.values())
        n_labelled = confusion.sum(axis=1).tolist()
        n_predicted = confusion.sum(axis=0).tolist()
        n_right = confusion.diagonal().tolist()
        rankings = [Ranking(counts) for counts in self._histograms]
        aucs = [ranking.auc() for ranking in rankings]
        known_aucs = [auc for auc in aucs if auc]
        unscored = [None] * (len(labels) - self._n_classes)  # the classes that the model lacks
        figures = {
            "accuracy": wilson(sum(n_right), self.n_rows),
            "majority_baseline": wilson(max(n_labelled), self.n_rows),
            "log_loss": self._log_loss(),
            # The classes' errors are taken to go together, which can only widen the interval.
            "auc": Estimate(*np.mean(known_aucs, axis=0).tolist()) if known_aucs else None,
            "precision": list(map(wilson, n_right, n_predicted)),
            "recall": list(map(wilson, n_right, n_labelled)),
            "average_precision": [ranking.average_precision() for ranking in rankings] + unscored,
            "class_auc": aucs + unscored,
        }
        positive = self._rule.positive
        threshold: Any = self._rule.setting(labels)
        if threshold and positive is not None and list(threshold) == [labels[positive]]:
            threshold = threshold[labels[positive]]
        return {
            "rows": self.n_rows,
            "perturbed": perturbed,
            "classes": labels,
            "positive": None if positive is None else labels[positive],
            "threshold": threshold,
            **{name: _estimates(figure) for name, figure in figures.items()},
            "confusion_matrix": confusion.tolist(),
            "intervals": plain(figures),
            "calibration": plain(self._calibration()),
            **self._for_true_labels(sum(n_right) / self.n_rows),
        }

    def plot(self, result: dict[str, Any]) -> Any:
        """Draw the positive class's curves, or else those of the commonest classes."""
        class_rows = self._histograms[:, 1].sum(axis=1)
        positive = self._rule.positive
        if positive is None:
            drawn = sorted(np.argsort(-class_rows, kind="stable")[:_MAX_CURVES].tolist())
            subject = "Classes against the rest, and the reliability of the most probable one"
            prevalence = None
        else:
            drawn = [positive]
            subject = f"Class {printable(result['classes'][positive])} against the rest"
            prevalence = class_rows[positive] / self.n_rows
        curves = {}
        for code in drawn:
            curve = Ranking(self._histograms[code]).curve()
            if curve:
                curves[printable(result["classes"][code])] = curve
        title = f"{subject}. {_heading(result)}"
        return plot_curves(title, curves, result["calibration"], prevalence)

    def _log_loss(self) -> Estimate:
        mean, mean_square = (self._loss / self.n_rows).tolist()
        margin = Z * (max(mean_square - mean**2, 0) / self.n_rows) ** 0.5
        return Estimate(mean, max(mean - margin, 0.0), mean + margin)

    def _calibration(self) -> list[dict[str, Any]]:
        bands = []
        for band, (n_rows, total_score, n_hits) in enumerate(self._bands.T.tolist()):
            if not n_rows:
                continue
            predicted = self._as_reported(total_score / n_rows)
            bands.append(
                {
                    "from": _BAND_EDGES[band],
                    "to": _BAND_EDGES[band + 1],
                    "share": wilson(n_rows, self.n_rows),
                    "predicted": Estimate(predicted, predicted, predicted),
                    "observed": wilson(n_hits, n_rows),
                }
            )
        return bands

    def _for_true_labels(self, accuracy: float) -> dict[str, Any]:
        """Give the entry "true_label_accuracy", if the labels are randomised.

        A label that is not kept matches any prediction once in `n_classes` times.
        """
        if self._keep is None:
            return {}
        estimate = (accuracy - (1 - self._keep) / self._n_classes) / self._keep
        estimate = min(max(estimate, 0.0), 1.0)
        # Two rows more on each side keep a few rows that all agree from looking exact.
        share = (accuracy * self.n_rows + 2) / (self.n_rows + 4)
        error = np.sqrt(share * (1 - share) / self.n_rows) / self._keep
        return {"true_label_accuracy": {"estimate": estimate, "standard_error": float(error)}}


def _shortest_between(low: float, high: float) -> float:
    """Give a number between two others that takes few digits to write."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next(number for number in rounded if low <= number <= high)


def _estimates(figures: Any) -> Any:
    """Give a figure, or a list of them, without the intervals."""
    if isinstance(figures, list):
        return list(map(_estimates, figures))
    return None if figures is None else figures.estimate


def _heading(result: dict[str, Any], adjective: str = "") -> str:
    kind = "noisy" if result["perturbed"] else "original"
    heading = f"On {result['rows']:,} {adjective}{kind} rows"
    if "true_label_accuracy" in result:
        heading += ", against their randomised labels and not the true ones"
    return heading


def describe(result: dict[str, Any], adjective: str = "") -> str:
    """Lay out a `Metrics.result` as text. `adjective`, with its space, describes the rows."""
    positive = result["positive"]
    heading = _heading(result, adjective)
    if result["perturbed"]:
        heading += " (original rows usually score higher)"
    threshold = result["threshold"]
    if threshold is not None:
        by_class = threshold if isinstance(threshold, dict) else {positive: threshold}
        rules = [f"{label!r} above {value:.12g}" for label, value in by_class.items()]
        heading += f", predicting {' and '.join(rules)}"

    parts = [f"{heading}:", _overall_table(result)]
    if len(result["classes"]) <= _WIDEST_MATRIX:
        parts.append(_confusion_table(result))
    parts.append(_class_table(result))
    subject = "the most probable class" if positive is None else repr(positive)
    parts.append(f"Calibration of {subject}:\n{calibration_table(result['calibration'])}")
    if result["perturbed"] and result["accuracy"] - result["majority_baseline"] < _SMALL_LEAD:
        parts.append(
            "Noisy rows cannot tell whether the model beats the majority on original ones. Their "
            "owners can: see `ppfdt report`."
        )
    if "true_label_accuracy" in result:
        accuracy = result["true_label_accuracy"]
        parts.append(
            f"Against the true labels, the accuracy is estimated at {accuracy['estimate']:.1%}, "
            f"with a standard error of {100 * accuracy['standard_error']:.1f} points."
        )
    return "\n\n".join(parts)


def _overall_table(result: dict[str, Any]) -> str:
    rows = [["", "estimate", f"{CONFIDENCE:.0%} interval"]]
    for name, (title, spec) in _OVERALL.items():
        interval = interval_text(result["intervals"][name], spec)
        rows.append([title, estimate_text(result[name], spec), interval])
    return table_text(rows)


def _confusion_table(result: dict[str, Any]) -> str:
    kind = "reported" if "true_label_accuracy" in result else "true"
    rows = [[f"{kind} \\ predicted", *result["classes"]]]
    for label, counts in zip(result["classes"], result["confusion_matrix"], strict=True):
        rows.append([label, *(f"{count:,}" for count in counts)])
    return table_text(rows)


def _class_table(result: dict[str, Any]) -> str:
    rows = [["class", "rows", *_BY_CLASS.values()]]
    for code, label in enumerate(result["classes"]):
        figures = [percent_text(result["intervals"][name][code]) for name in _BY_CLASS]
        rows.append([label, f"{sum(result['confusion_matrix'][code]):,}", *figures])
    return table_text(rows)
