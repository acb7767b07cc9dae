"""The figures of `evaluate`, gathered batch by batch in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np

from ppfdt._input.labels import MAX_CLASSES
from ppfdt._output.display import printable, table_text
from ppfdt._scoring.decision import Rule, decide
from ppfdt.evaluation._decisions import calibration_table, cell, figure, plain, point, span
from ppfdt.evaluation._questions import THRESHOLDS
from ppfdt.evaluation._ranking import CONFIDENCE, Ranking, Z, wilson
from ppfdt.evaluation._shares import Estimate
from ppfdt.noise import Noise

_LEAST_PROBABILITY = 1e-15
_LOGIT_RANGE = 35.0  # that of the least probability
_MOST_BINS, _MOST_CELLS = 2**16, 2**22
_SMALL_LEAD = 0.02  # in accuracy, which a reader might take for a useless model
_WIDEST_MATRIX = 30  # classes, beyond which only --json gives the confusion matrix
_MOST_CURVES = 10  # as many as there are colours
_BAND_EDGES = (0.0, *THRESHOLDS, 1.0)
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
    """Running totals. AUC and average precision come from fine histograms of each class's log-odds.

    `noise` is that of the rows. If it randomises labels, the figures are for the labels reported.
    """

    def __init__(
        self, n_classes: int, noise: Noise | None = None, rule: Rule | None = None
    ) -> None:
        self.n_rows = 0
        self._rule = rule or Rule(1 if n_classes == 2 else None)
        response = None if noise is None else noise._label_response()
        self._keep = None if response is None else response[1]
        self._loss = np.zeros(2)  # the sum, and the sum of squares
        self._bands = np.zeros((3, len(_BAND_EDGES) - 1))  # rows, their scores and their hits
        self._pairs: Counter[int] = Counter()
        bins = min(_MOST_BINS, _MOST_CELLS // n_classes)
        self._histograms = np.zeros((n_classes, 2, bins), np.int64)  # of other rows, and its own

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """Count rows by their class codes. A code past the model's classes is always missed."""
        n_classes, _, bins = self._histograms.shape
        own = truth[:, None] == np.arange(n_classes)
        pairs, counts = np.unique(
            truth * MAX_CLASSES + decide(probabilities, self._rule.thresholds), return_counts=True
        )
        self._pairs.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        self.n_rows += len(truth)
        chances = self._as_reported((probabilities * own).sum(1)) * own.any(axis=1)
        losses = -np.log(np.maximum(chances, _LEAST_PROBABILITY))
        self._loss += losses.sum(), losses @ losses

        named = probabilities.argmax(axis=1) if self._rule.positive is None else self._rule.positive
        scores = probabilities[np.arange(len(truth)), named]
        bands = np.searchsorted(THRESHOLDS, scores)
        for total, weights in zip(self._bands, (None, scores, truth == named), strict=True):
            total += np.bincount(bands, weights, len(total))

        clipped = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        places = (np.log(clipped / (1 - clipped)) + _LOGIT_RANGE) * (bins / (2 * _LOGIT_RANGE))
        cells = (2 * np.arange(n_classes) + own) * bins + places.astype(np.intp)
        np.add.at(self._histograms.reshape(-1), cells.reshape(-1), 1)

    def threshold_for(self, figure: str, least: float) -> float:
        """Give the highest threshold with this "recall", or the lowest with this "precision"."""
        counts = self._histograms[self._rule.positive]
        filled = np.flatnonzero(counts.any(axis=0))[::-1]  # from the highest score down
        false, true = counts[:, filled].cumsum(axis=1)
        if not true[-1]:
            raise ValueError(f"--{figure} needs rows of the positive class, and there are none.")
        reached = true / (true[-1] if figure == "recall" else true + false)
        if not len(enough := np.flatnonzero(reached >= least)):
            raise ValueError(
                f"No threshold gives a precision of {least:g}. The best is {reached.max():.3g}."
            )
        # Of the thresholds that catch the most rows of the class, the highest.
        last = enough[0] if figure == "recall" else enough[true[enough].argmax()]
        if last == len(filled) - 1:
            return 0.0
        # Any probability between that bin and the next one that holds rows will do.
        places = np.array([filled[last + 1] + 0.999, filled[last] - 1e-6])
        logits = places * (2 * _LOGIT_RANGE / counts.shape[1]) - _LOGIT_RANGE
        return _shortest_between(*(1 / (1 + np.exp(-logits))).tolist())

    def _as_reported(self, chances: Any) -> Any:
        """Turn the model's probabilities, which are of true classes, into those of labels."""
        keep = 1 if self._keep is None else self._keep
        return keep * chances + (1 - keep) / len(self._histograms)

    def result(self, labels: list[Any], perturbed: bool) -> dict[str, Any]:
        """Give the figures with JSON's types. `labels` names every code that was counted."""
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        confusion[np.divmod(list(self._pairs), MAX_CLASSES)] = list(self._pairs.values())
        rows, right = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
        unknown = [None] * (len(labels) - len(self._histograms))
        aucs = [Ranking(counts).auc() for counts in self._histograms]
        known = [auc for auc in aucs if auc]
        averages = [Ranking(counts).average_precision() for counts in self._histograms]
        figures = {
            "accuracy": wilson(sum(right), self.n_rows),
            "majority_baseline": wilson(max(rows), self.n_rows),
            "log_loss": self._log_loss(),
            # The classes' errors are taken to go together, which can only widen the interval.
            "auc": Estimate(*np.mean(known, axis=0).tolist()) if known else None,
            "precision": list(map(wilson, right, confusion.sum(axis=0).tolist())),
            "recall": list(map(wilson, right, rows)),
            "average_precision": averages + unknown,
            "class_auc": aucs + unknown,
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
            **{name: _estimates(each) for name, each in figures.items()},
            "confusion_matrix": confusion.tolist(),
            "intervals": plain(figures),
            "calibration": plain(self._calibration()),
        } | self._for_true_labels(sum(right) / self.n_rows)

    def plot(self, result: dict[str, Any]) -> Any:
        """Draw the positive class's curves, or else those of the commonest classes."""
        rows, positive = self._histograms[:, 1].sum(axis=1), self._rule.positive
        drawn = np.argsort(-rows, kind="stable")[:_MOST_CURVES] if positive is None else [positive]
        names = {code: printable(result["classes"][code]) for code in sorted(drawn)}
        curves = {name: Ranking(self._histograms[code]).curve() for code, name in names.items()}
        if positive is None:
            subject = "Classes against the rest, and the reliability of the most probable one"
        else:
            subject = f"Class {names[positive]} against the rest"
        return figure(
            f"{subject}. {_heading(result)}",
            {name: curve for name, curve in curves.items() if curve},
            result["calibration"],
            None if positive is None else rows[positive] / self.n_rows,
        )

    def _log_loss(self) -> Estimate:
        mean, square = (self._loss / self.n_rows).tolist()
        reach = Z * (max(square - mean**2, 0) / self.n_rows) ** 0.5
        return Estimate(mean, max(mean - reach, 0.0), mean + reach)

    def _calibration(self) -> list[dict[str, Any]]:
        return [
            {
                "from": _BAND_EDGES[band],
                "to": _BAND_EDGES[band + 1],
                "share": wilson(rows, self.n_rows),
                "predicted": Estimate(*[self._as_reported(scores / rows)] * 3),
                "observed": wilson(hits, rows),
            }
            for band, (rows, scores, hits) in enumerate(self._bands.T.tolist())
            if rows
        ]

    def _for_true_labels(self, accuracy: float) -> dict[str, Any]:
        """A label that is not kept matches any prediction once in `n_classes` times."""
        if self._keep is None:
            return {}
        estimate = (accuracy - (1 - self._keep) / len(self._histograms)) / self._keep
        # Two rows more on each side keep a few rows that all agree from looking exact.
        share = (accuracy * self.n_rows + 2) / (self.n_rows + 4)
        error = np.sqrt(share * (1 - share) / self.n_rows) / self._keep
        found = {"estimate": min(max(estimate, 0.0), 1.0), "standard_error": float(error)}
        return {"true_label_accuracy": found}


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
    """Lay out a tally's result for a reader."""
    heading, positive = _heading(result, adjective), result["positive"]
    if result["perturbed"]:
        heading += " (original rows usually score higher)"
    if (threshold := result["threshold"]) is not None:
        by_class = threshold if isinstance(threshold, dict) else {positive: threshold}
        rules = [f"{label!r} above {own:.12g}" for label, own in by_class.items()]
        heading += f", predicting {' and '.join(rules)}"
    intervals, labels = result["intervals"], result["classes"]
    figures = [["", "estimate", f"{CONFIDENCE:.0%} interval"]] + [
        [title, point(result[name], form), span(intervals[name], form)]
        for name, (title, form) in _OVERALL.items()
    ]
    parts = [f"{heading}:", table_text(figures)]
    true, confusion = result.get("true_label_accuracy"), result["confusion_matrix"]
    if len(labels) <= _WIDEST_MATRIX:
        matrix = [[f"{'reported' if true else 'true'} \\ predicted", *labels]]
        matrix += [[label, *map("{:,}".format, confusion[k])] for k, label in enumerate(labels)]
        parts.append(table_text(matrix))
    per_class = [
        [label, f"{sum(confusion[k]):,}", *(cell(intervals[name][k]) for name in _BY_CLASS)]
        for k, label in enumerate(labels)
    ]
    parts.append(table_text([["class", "rows", *_BY_CLASS.values()], *per_class]))
    subject = "the most probable class" if positive is None else repr(positive)
    parts.append(f"Calibration of {subject}:\n{calibration_table(result['calibration'])}")
    if result["perturbed"] and result["accuracy"] - result["majority_baseline"] < _SMALL_LEAD:
        parts.append(
            "Noisy rows cannot tell whether the model beats the majority on original ones. Their "
            "owners can: see `ppfdt report`."
        )
    if true:
        parts.append(
            f"Against the true labels, the accuracy is estimated at {true['estimate']:.1%}, with "
            f"a standard error of {100 * true['standard_error']:.1f} points."
        )
    return "\n\n".join(parts)
