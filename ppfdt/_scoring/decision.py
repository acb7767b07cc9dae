"""Decision rules: from probabilities to classes, where a class may have a threshold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppfdt._input.categories import Codes
from ppfdt._input.checks import is_number, require

LEAST_THRESHOLD = 1e-300  # to divide by


def find_positive(classes: list[Any], positive: Any, name: str = "positive") -> int | None:
    """Give the code of the class to set against the rest. Of two, it is the second by default."""
    if positive is None:
        return 1 if len(classes) == 2 else None
    return find_class(classes, positive, name)


def find_class(classes: list[Any], label: Any, name: str) -> int:
    """Give a label's code, or refuse the parameter `name` if the label is no class."""
    code = Codes(classes).find(label) if np.ndim(label) == 0 else None
    listing = ", ".join(map(repr, classes[:10]))
    if len(classes) > 10:
        listing += ", ..."
    require(code is not None, name, f"one of the model's classes ({listing})", label)
    assert code is not None
    return code


def check_threshold(setting: Any) -> None:
    """Refuse a `decision_threshold` that would suit no classes."""
    if setting is None:
        return
    values = list(setting.values()) if isinstance(setting, Mapping) else [setting]
    is_valid = bool(values) and all(is_number(p) and 0 <= p <= 1 for p in values)
    expected = "None, a probability, or a mapping from class to probability"
    require(is_valid, "decision_threshold", expected, setting)


def thresholds_by_label(setting: Any, classes: list[Any]) -> dict[Any, float]:
    """Give a `decision_threshold` as a mapping. A bare one is for the second of two classes."""
    check_threshold(setting)
    if setting is None or isinstance(setting, Mapping):
        return dict(setting or {})
    if len(classes) > 2:
        raise ValueError(
            f"decision_threshold={setting!r} is for the second of two classes, but there are "
            f"{len(classes):,}. Name the class, as in {{{classes[-1]!r}: {setting!r}}}."
        )
    return dict.fromkeys(classes[1:], setting)


def class_thresholds(setting: Any, classes: Any, may_grow: bool = False) -> np.ndarray | None:
    """Give each class's threshold, NaN where it has none. None leaves it to the most probable.

    If the classes `may_grow`, a threshold for one that has not yet come is passed over.
    """
    if setting is None:
        return None
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    thresholds = np.full(len(classes), np.nan)
    codes = Codes(classes)
    for label, probability in thresholds_by_label(setting, classes).items():
        if not may_grow or codes.find(label) is not None:
            thresholds[find_class(classes, label, "Each key of decision_threshold")] = probability
    return None if np.isnan(thresholds).all() else thresholds


def as_listed(thresholds: np.ndarray | None) -> list[float | None]:
    """Give the thresholds in JSON's types. If no class has one, the list is empty."""
    if thresholds is None:
        return []
    return [None if np.isnan(p) else p for p in thresholds.tolist()]


def decide(probabilities: np.ndarray, thresholds: np.ndarray | None) -> np.ndarray:
    """Give each row's class code, from probabilities[row][class].

    Of the classes above their thresholds, that with the largest probability / threshold wins. If
    there is none, the most probable class without a threshold wins.
    """
    if thresholds is None:
        return probabilities.argmax(axis=1)
    scores = probabilities.copy()
    for k in np.flatnonzero(~np.isnan(thresholds)).tolist():
        ratio = probabilities[:, k] / max(thresholds[k], LEAST_THRESHOLD)
        # So that it lies above every probability, or else below.
        scores[:, k] = ratio + np.where(probabilities[:, k] > thresholds[k], 2, -2)
    return scores.argmax(axis=1)


def classes_of(
    scorer: Any, rows: np.ndarray, noisy: bool, thresholds: np.ndarray | None
) -> np.ndarray:
    """Give the codes that a `Scorer` predicts for encoded rows."""
    if thresholds is not None:
        return decide(scorer.probabilities(rows, noisy), thresholds)
    codes = np.empty(len(rows), np.int32)
    scorer.classes(rows, noisy, codes)  # which is faster than the probabilities
    return codes


class Rule(NamedTuple):
    """A decision rule: how probabilities become a class. By default, the most probable wins."""

    positive: int | None = None  # the code of the class that is set against the rest
    thresholds: np.ndarray | None = None  # as `class_thresholds` gives them

    def setting(self, classes: list[Any]) -> dict[Any, float] | None:
        """Give the thresholds as an estimator's `decision_threshold`."""
        if self.thresholds is None:
            return None
        codes = np.flatnonzero(~np.isnan(self.thresholds)).tolist()
        return {classes[code]: float(self.thresholds[code]) for code in codes}
