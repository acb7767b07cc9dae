"""How often the intervals of `judge` hold the truth, and how wide they are.

    python bench/judging.py FOLDER [--trials 200]

FOLDER holds the suite's NAME.csv.gz files. A model learns two thirds of a table under Gaussian
noise at SNR 4, and the rest are the owners' rows. The truth is scikit-learn's figure on those rows,
with no bins.
"""

import argparse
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
from ppfdt.evaluation._shares import Estimate

RECALL = 0.8


class Case(NamedTuple):
    table: str
    epsilons: tuple[float, ...]  # of owners with equal numbers of rows
    rows: int | None = None
    thresholds: tuple[float, ...] | None = None


CASES = {
    **{
        table: Case(table, (1,), 5000)
        for table in ("credit", "cardio", "bank", "adult", "magic", "electricity", "skin")
    },
    "covertype (7 classes)": Case("covertype", (1,), 5000),
    "letter (26 classes)": Case("letter", (1,), 5000),
    "credit, thresholds 0.05 and 0.1": Case("credit", (1,), 5000, (0.05, 0.1)),
    "credit, three owners": Case("credit", (0.5, 1, 2), 5000),
    "credit, small epsilon": Case("credit", (0.25,), 5000),
    "credit, large epsilon": Case("credit", (8,), 5000),
    "credit, few rows": Case("credit", (1,), 300),
    "credit, 1,000 owners": Case("credit", (2,) * 1000, 5000),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    rows = {}
    for name, case in CASES.items():
        owners = Owners(options.folder, case.table, case.rows)
        about = {
            "rows": f"{len(owners.y):,}",
            "epsilon": ", ".join(map(str, sorted(set(case.epsilons)))),
        }
        trials = options.trials // (5 if len(case.epsilons) > 100 else 1)
        rows[name] = about | summary(owners, partial(owners.judged, case), trials)
    print_table("coverage, % / width, points", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
