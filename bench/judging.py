"""How often the intervals of `judge` hold the truth, and how wide they are.

    python bench/judging.py FOLDER [--trials 100]

FOLDER holds the suite's NAME.csv.gz files. A model learns two thirds of a table under Gaussian
noise at SNR 4, and the rest are the owners' rows. The truth is scikit-learn's figure on those rows,
with no bins. The second table puts other local mechanisms through the same intervals.
"""

import argparse
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from suite import make_task, print_table, read

from ppfdt import PPFDTClassifier
from ppfdt.evaluation import Judgement, judge, report
from ppfdt.evaluation._questions import THRESHOLDS
from ppfdt.evaluation._shares import Estimate, Shares

RECALL = 0.8


class Case(NamedTuple):
    table: str
    epsilons: tuple[float, ...]  # of owners with equal numbers of rows
    rows: int | None = None
    thresholds: tuple[float, ...] | None = None


CASES = {
    "credit": Case("credit", (2,)),
    "credit, thresholds 0.05 and 0.1": Case("credit", (2,), thresholds=(0.05, 0.1)),
    "credit, three owners": Case("credit", (1, 2, 4)),
    "credit, few rows": Case("credit", (2,), 300),
    "credit, small epsilon": Case("credit", (0.5,)),
    "credit, large epsilon": Case("credit", (8,)),
    "cardio": Case("cardio", (2,)),
    "bank (12% positive)": Case("bank", (2,)),
    "skin": Case("skin", (2,)),
    "covertype (7 classes)": Case("covertype", (2,)),
    "letter (26 classes)": Case("letter", (4,)),
}


class Owners:
    """A model, the rows that it is judged on, and the true figures. Class 1 is the positive one."""

    def __init__(self, folder: Path, table: str, rows: int | None = None) -> None:
        with warnings.catch_warnings(action="ignore"):  # advice on the noise's design
            task = make_task(*read(folder, table), "gaussian", 4)
        self.model = PPFDTClassifier(task.noise, random_state=0).fit(task.train, task.train_labels)
        self.X, self.y = task.test[:rows], task.test_labels[:rows]
        self.scores, self.own = self.model.predict_proba(self.X)[:, 1], self.y == 1
        self.accuracy = self.model.score(self.X, self.y)
        self.auc = metrics.roc_auc_score(self.own, self.scores)

    def judged(self, case: Case, trial: int) -> Judgement:
        # Sorted by label, so that the owners are as unlike as they can be.
        parts = np.array_split(np.argsort(self.y, kind="stable"), len(case.epsilons))
        given = {"positive": 1, "thresholds": case.thresholds}
        given["random_state"] = np.random.default_rng(trial)
        return judge(
            report(self.model, self.X[part], self.y[part], epsilon=epsilon, **given)
            for part, epsilon in zip(parts, case.epsilons, strict=True)
        )

    def checks(self, found: Judgement) -> Iterator[tuple[str, Any, Estimate, float]]:
        """Give each interval's kind and place, the interval and the truth."""
        yield "accuracy", 0, found.accuracy, self.accuracy
        yield "lead", 0, found.lead, self.accuracy - np.bincount(self.y).max() / len(self.y)
        yield "AUC", 0, found.auc, self.auc
        for row in found.by_threshold:
            above = self.scores > row["threshold"]
            if row["threshold"] != 0.5 or len(found.by_threshold) > 3:  # not asked for otherwise
                yield "recall", row["threshold"], row["recall"], above[self.own].mean()
                if above.any():
                    yield "precision", row["threshold"], row["precision"], self.own[above].mean()
        for band in found.calibration:
            inside = (self.scores > (band["from"] or -1)) & (self.scores <= band["to"])
            if inside.any():  # the bands differ between trials, so they count as one place
                yield "calibration", 0, band["observed"], self.own[inside].mean()
        truth = np.quantile(self.scores[self.own], 1 - RECALL, method="inverted_cdf")
        yield "threshold", 0, found.threshold_for(recall=RECALL), truth


def summary(owners: Owners, trial: Callable[[int], Judgement], trials: int) -> dict[str, str]:
    """Give each kind's coverage at its worst place, and its median width in points."""
    held: dict[str, dict[Any, list[bool]]] = defaultdict(lambda: defaultdict(list))
    widths = defaultdict(list)
    for found in map(trial, range(trials)):
        for kind, place, (_, low, high), truth in owners.checks(found):
            held[kind][place].append(low <= truth <= high)
            widths[kind].append(100 * (high - low))
    worst = {kind: min(map(np.mean, places.values())) for kind, places in held.items()}
    return {kind: f"{100 * worst[kind]:.0f} / {np.median(widths[kind]):.1f}" for kind in held}


def whole_cell_response(mechanism: str, cells: np.ndarray, epsilon: float, seed: int) -> Shares:
    """Estimate the shares from one report per row of its whole (label, bin)."""
    rng, odds = np.random.default_rng(seed), math.exp(epsilon)
    n, size = len(cells), 2 * len(THRESHOLDS) + 3
    own = cells[:, None] == np.arange(size)
    if mechanism == "unary encoding":  # optimised: Wang, Blocki, Li and Jha, 2017
        hit, stray = 0.5, 1 / (odds + 1)
        bits = rng.random(own.shape) < np.where(own, hit, stray)
    else:  # randomised response sends a subset of one
        count = max(1, round(size / (odds + 1))) if mechanism == "subset selection" else 1
        hit = count * odds / (count * odds + size - count)
        stray = (count - hit) / (size - 1)
        order = np.where(own, np.where(rng.random((n, 1)) < hit, -1, 2), rng.random(own.shape))
        bits = order <= np.sort(order, axis=1)[:, [count - 1]]
    each = (bits - stray) / (hit - stray)
    each += (1 - each.sum(axis=1, keepdims=True)) / size  # the shares are known to add up to 1
    return Shares(each.mean(axis=0), np.cov(each.T) / n)


def compare(owners: Owners, epsilon: float, trials: int) -> dict[str, dict[str, str]]:
    cells = np.searchsorted(THRESHOLDS, owners.scores) + (len(THRESHOLDS) + 1) * owners.own
    heading = [report(owners.model, owners.X, owners.y, epsilon=epsilon)]
    rows = {"ppfdt": summary(owners, lambda t: owners.judged(Case("", (epsilon,)), t), trials)}
    for name in ("randomised response", "unary encoding", "subset selection"):

        def trial(seed: int, name: str = name) -> Judgement:
            shares = whole_cell_response(name, cells, epsilon, seed)
            return Judgement(heading, {"scores": shares}, 0.95)

        rows[name] = summary(owners, trial, trials)
    return {f"{name}, epsilon {epsilon}": row for name, row in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    rows = {}
    for name, case in CASES.items():
        owners = Owners(options.folder, case.table, case.rows)
        about = {"rows": f"{len(owners.y):,}", "epsilon": ", ".join(map(str, case.epsilons))}
        rows[name] = about | summary(owners, partial(owners.judged, case), options.trials)
    print_table("coverage, % / width, points", pd.DataFrame(rows).T)
    owners, rows = Owners(options.folder, "credit"), {}
    for epsilon in (1, 2, 4):
        rows |= compare(owners, epsilon, options.trials)
    print_table("mechanisms, on credit", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
