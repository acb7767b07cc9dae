"""The tree without noise, beside its peers: ``python bench/plain.py DATA_FOLDER``."""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from lightgbm import LGBMClassifier
from sklearn.datasets import make_hastie_10_2

from ppfdt import PPFDTClassifier


def ours(task: suite.Task, **options: object) -> np.ndarray:
    model = PPFDTClassifier(**options).fit(task.train, task.train_labels)
    return model.predict_proba(task.test)


def measured(task: suite.Task, measure: str, coded: bool = False) -> dict[str, float]:
    """With `coded`, every column is a category."""
    columns = list(range(task.train.shape[1])) if coded else None
    booster = LGBMClassifier(n_estimators=60, reg_lambda=5, min_child_weight=1, verbose=-1)
    booster.fit(task.train, task.train_labels, categorical_feature=columns or "auto")
    answers = {
        "river": suite.river_probabilities(replace(task, noisy_test=task.test[:1]), columns)[0],
        "LightGBM": booster.predict_proba(task.test),
        "tree": ours(task, categorical_features=columns),
    }
    return {name: suite.measure(task, own, own)[measure] for name, own in answers.items()}


def hastie(rows: int) -> suite.Task:
    X, y = make_hastie_10_2(rows + 10_000, random_state=0)
    y = (y > 0) * 1
    return suite.Task(None, X[:rows], y[:rows], X[rows:], X[rows:], y[rows:])


def leaves_on_chance(share: float, features: int, seed: int) -> int:
    random = np.random.default_rng(seed)
    X = random.normal(size=(200_000, features))
    return PPFDTClassifier().fit(X, random.random(len(X)) < share).n_leaves_


def parity(bits: int, rows: int) -> float:
    X = np.random.default_rng(0).integers(2, size=(rows + 10_000, bits + 2)).astype(float)
    y = X[:, :bits].sum(axis=1) % 2
    return 100 * PPFDTClassifier().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")

    def task(name: str) -> suite.Task:
        return suite.make_task(*suite.read(folder, name), None, 0)

    found = {name: measured(task(name), "original") for name in suite.SUITE}
    found["mean of the suite"] = pd.DataFrame(found).mean(axis=1).to_dict()
    found["covertype"] = measured(task("covertype"), "original")
    found["Amazon, AUC"] = measured(task("amazon"), "auc", coded=True)
    for rows in (500, 2000, 10_000):
        found[f"Hastie, {rows:,} rows"] = measured(hastie(rows), "original")
    suite.print_table("accuracy", pd.DataFrame(found).T)
    most = {
        f"{share:.1%}": max(leaves_on_chance(share, d, seed) for d in (2, 20) for seed in range(5))
        for share in (0.5, 0.1, 0.01, 0.001)
    }
    suite.print_table("rarer class", pd.DataFrame({"most leaves on chance labels": most}).T, 0)
    lengths = 2000, 20_000, 200_000
    table = {f"{n:,} rows": {f"{k} flags": parity(k, n) for k in (2, 3, 4)} for n in lengths}
    suite.print_table("parity, beside two idle flags", pd.DataFrame(table))


if __name__ == "__main__":
    main()
