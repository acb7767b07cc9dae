"""Accuracy, recall, log loss and AUC, gathered batch by batch in bounded memory."""

from collections import Counter
from typing import Any

import numpy as np

from .._input.labels import MAX_CLASSES
from ..noise import Noise
from . import _terminal

_LEAST_PROBABILITY = 1e-15
_LOGIT_RANGE = 35.0  # that of the least probability
_MOST_BINS, _MOST_CELLS = 2**16, 2**22
_SMALL_LEAD = 0.02  # in accuracy, which a reader might take for a useless model
_WIDEST_MATRIX = 30  # classes, beyond which only --json gives the confusion matrix


class Tally:
    """Running totals. The AUC comes from fine histograms of each class's log-odds.

    `noise` is that of the rows. If it randomises labels, the figures are for the labels reported.
    """

    def __init__(self, n_classes: int, noise: Noise | None = None) -> None:
        self.n_rows = 0
        response = None if noise is None else noise._label_response()
        self._keep = None if response is None else response[1]
        self._loss = 0.0
        self._pairs: Counter[int] = Counter()
        bins = min(_MOST_BINS, _MOST_CELLS // n_classes)
        self._histograms = np.zeros((n_classes, 2, bins), np.int64)  # of other rows, and its own

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """Count rows by their class codes. A code past the model's classes is always missed."""
        n_classes, _, bins = self._histograms.shape
        own = truth[:, None] == np.arange(n_classes)
        pairs, counts = np.unique(
            truth * MAX_CLASSES + probabilities.argmax(axis=1), return_counts=True
        )
        self._pairs.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        self.n_rows += len(truth)
        chances = (probabilities * own).sum(1)
        if self._keep is not None:  # the model's probabilities are those of the true classes
            chances = self._keep * chances + (1 - self._keep) / n_classes * own.any(axis=1)
        self._loss -= np.log(np.maximum(chances, _LEAST_PROBABILITY)).sum()

        clipped = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        places = (np.log(clipped / (1 - clipped)) + _LOGIT_RANGE) * (bins / (2 * _LOGIT_RANGE))
        cells = (2 * np.arange(n_classes) + own) * bins + places.astype(np.intp)
        np.add.at(self._histograms.reshape(-1), cells.reshape(-1), 1)

    def result(self, labels: list[Any], perturbed: bool) -> dict[str, Any]:
        """Give the figures with JSON's types. `labels` names every code that was counted."""
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        confusion[np.divmod(list(self._pairs), MAX_CLASSES)] = list(self._pairs.values())
        rows, right = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
        return {
            "rows": self.n_rows,
            "perturbed": perturbed,
            "accuracy": sum(right) / self.n_rows,
            "majority_baseline": max(rows) / self.n_rows,
            "log_loss": float(self._loss) / self.n_rows,
            "auc": self._auc(),
            "classes": labels,
            "recall": [hits / n if n else None for hits, n in zip(right, rows, strict=True)],
            "confusion_matrix": confusion.tolist(),
        } | self._for_true_labels(sum(right) / self.n_rows)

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

    def _auc(self) -> float | None:
        """Average each class's AUC against the rest, over the classes that have one."""
        others, own = self._histograms.astype(float).swapaxes(0, 1)
        wins = (own * (others.cumsum(axis=1) - others / 2)).sum(axis=1)
        pairs = own.sum(axis=1) * others.sum(axis=1)
        return float((wins[pairs > 0] / pairs[pairs > 0]).mean()) if pairs.any() else None


def describe(result: dict[str, Any], adjective: str = "") -> str:
    """Lay out a tally's result for a reader."""
    kind = "noisy" if result["perturbed"] else "original"
    heading = f"On {result['rows']:,} {adjective}{kind} rows"
    true = result.get("true_label_accuracy")
    if true:
        heading += ", against their randomised labels and not the true ones"
    if result["perturbed"]:
        heading += " (original rows usually score higher)"
    figures = [
        ["accuracy", f"{result['accuracy']:.2%}"],
        ["majority baseline", f"{result['majority_baseline']:.2%}"],
        ["log loss", f"{result['log_loss']:.4f}"],
        ["AUC", "-" if result["auc"] is None else f"{result['auc']:.4f}"],
    ]
    labels = result["classes"]
    width = len(labels) if len(labels) <= _WIDEST_MATRIX else 0
    corner = f"{'reported' if true else 'true'} \\ predicted"
    matrix = [[corner if width else "class", *labels[:width], "rows", "recall"]]
    for label, counts, recall in zip(
        labels, result["confusion_matrix"], result["recall"], strict=True
    ):
        cells = [f"{count:,}" for count in (*counts[:width], sum(counts))]
        matrix.append([label, *cells, "-" if recall is None else f"{recall:.1%}"])
    parts = [f"{heading}:", _terminal.table(figures), _terminal.table(matrix)]
    if result["perturbed"] and result["accuracy"] < result["majority_baseline"] + _SMALL_LEAD:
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
