"""Accuracy from noisy counts, beside a peer: ``python bench/counts.py FOLDER``.

FOLDER is as for bench/accuracy.py, and the bounds are those of bench/epsilon.py. The peer is
InterpretML's DPExplainableBoostingClassifier, which takes two classes only. It is given the same
epsilon, delta and bounds. For several owners, each fits its own and their log odds are averaged.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import suite
from interpret.privacy import DPExplainableBoostingClassifier
from scipy.special import expit
from suite import Task, bounds_of, print_table

from ppfdt import CountDPNoise, PPFDTClassifier

SETS = [name for name in suite.SUITE if name not in ("letter", "shuttle")]
WITH_TEXT = ["adult with categories", "bank with categories"]
OTHERS = ["cardio", "credit", *WITH_TEXT, "shuttle", "covertype", "letter"]
DELTA, DRAWS = 1e-6, 3


class Case(NamedTuple):
    epsilon: float
    owners: int = 1
    rows: int | None = None  # that they have in all

    def __str__(self) -> str:
        owners = f", {self.owners} owners" * (self.owners > 1)
        return f"{self.epsilon:g}{owners}" + (f", {self.rows:,} rows" if self.rows else "")


CASES = [Case(0.1), Case(0.25), Case(1), Case(4), Case(1, owners=10), Case(1, rows=4000)]


def read(folder: Path, name: str) -> tuple[Task, dict[int, list[int]]]:
    """Give a task, and the codes of each of its categorical columns."""
    if name not in WITH_TEXT:
        return suite.make_task(*suite.read(folder, name), None, 1), {}
    table = pd.read_csv(folder / f"{name.split()[0]}.csv.gz")
    labels, categories = np.unique(table.pop("label"), return_inverse=True)[1], {}
    for j, column in enumerate(table):
        if not pd.api.types.is_numeric_dtype(table[column]):
            table[column], values = pd.factorize(table[column], use_na_sentinel=False)
            categories[j] = list(range(len(values)))
    return suite.make_task(table.to_numpy(float), labels, None, 1), categories


def owners_of(task: Task, case: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    parts = np.array_split(np.arange(len(task.train))[: case.rows], case.owners)
    return [(task.train[part], task.train_labels[part]) for part in parts]


def ours(task: Task, categories: dict, case: Case, draw: int) -> np.ndarray:
    public = {"classes": np.unique(task.train_labels).tolist(), "categories": categories}
    noise = CountDPNoise(case.epsilon, bounds_of(task.train), delta=DELTA, **public)
    counts = [noise.perturb_counts(X, y, random_state=draw) for X, y in owners_of(task, case)]
    return PPFDTClassifier().fit(counts).predict_proba(task.test)


def peer(task: Task, categories: dict, case: Case, draw: int, **tuned: float) -> np.ndarray:
    low, high = bounds_of(task.train)
    kinds = ["nominal" if j in categories else "continuous" for j in range(len(low))]
    bounds = {j: (low[j], high[j]) for j in range(len(low)) if j not in categories}
    log_odds = []
    for owner, (X, y) in enumerate(owners_of(task, case)):
        model = DPExplainableBoostingClassifier(
            feature_types=kinds,
            privacy_bounds=bounds,
            epsilon=case.epsilon,
            delta=DELTA,
            n_jobs=1,
            **tuned,
            random_state=100 * draw + owner,
        )
        log_odds.append(model.fit(X, y).decision_function(task.test))
    second = expit(np.mean(log_odds, axis=0))
    return np.column_stack([1 - second, second])


def tuned_peer(task: Task, categories: dict, case: Case, draw: int) -> np.ndarray:
    """With its default rate of 0.01 it ranks well, but stops far short of the right odds."""
    return peer(task, categories, case, draw, learning_rate=0.1)


def run(folder: Path) -> Iterator[dict]:
    for name in SETS + OTHERS:
        task, categories = read(folder, name)
        shares = np.bincount(task.train_labels) / len(task.train)
        base_rate = np.tile(shares, (len(task.test), 1))
        base_loss = suite.measure(task, base_rate, base_rate)["log_loss"]
        for case in CASES:
            for learner in (ours, peer, tuned_peer) if len(shares) == 2 else (ours,):
                for draw in range(DRAWS):
                    start = time.perf_counter()
                    answer = learner(task, categories, case, draw)
                    found = {"seconds": time.perf_counter() - start}
                    found |= suite.measure(task, answer, answer)
                    found["excess"] = found["log_loss"] - base_loss
                    yield {"case": str(case), "set": name, "learner": learner.__name__} | found


def report(records: pd.DataFrame) -> None:
    def cells(rows: pd.DataFrame, by: str) -> pd.Series:
        means = rows.groupby(by, sort=False)[["original", "auc"]].mean()
        return means["original"].map("{:.1f}".format) + means["auc"].map(" / {:.1f}".format)

    names = "ours", "tuned_peer", "peer"
    own, other, untuned = (records[records.learner == name] for name in names)
    in_suite, is_shared = own.set.isin(SETS), own.set.isin(other.set)
    columns = {
        "ppfdt, 9 sets": cells(own[in_suite], "case"),
        f"ppfdt, {other.set.nunique()} sets of two classes": cells(own[is_shared], "case"),
        "DP-EBM, tuned": cells(other, "case"),
        "DP-EBM, defaults": cells(untuned, "case"),
    }
    print_table("epsilon", pd.DataFrame(columns))
    columns = {
        f"{name} at {case}": cells(rows[rows.case == case], "set")
        for case in ("0.25", "1")
        for name, rows in (("ppfdt", own), ("DP-EBM", other))
    }
    print_table("set", pd.DataFrame(columns).reindex(SETS + OTHERS).fillna(""))
    excess = own.groupby(["set", "case"], sort=False).excess.max().unstack(sort=False)
    print_table("log loss less the base rate's, worst draw", excess, 3)
    seconds = records[records.case == "1"].groupby(["set", "learner"], sort=False).seconds.median()
    print_table("seconds to count, fit and score", seconds.unstack(sort=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", UserWarning)  # they are meant for a real release
    report(pd.DataFrame(run(parser.parse_args().folder)))
