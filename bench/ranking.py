"""AUC and log loss without noise, on rare classes too: ``python bench/ranking.py FOLDER``."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score

from ppfdt import PPFDTClassifier

SPLITS = 5
RARE_SHARE = 0.02
LENGTHS = 5_000, 20_000, 100_000, 1_000_000


def read_whole(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Give every column, text included, and whether each row is of the rarer class."""
    table = pd.read_csv(folder / f"{name}.csv.gz")
    labels = table.pop("label")
    text = table.select_dtypes(exclude="number").columns
    is_rarer = labels == labels.value_counts().idxmin()
    return table.astype(dict.fromkeys(text, "category")), is_rarer.to_numpy()


def compare(X: pd.DataFrame, y: np.ndarray, share: float | None, seed: int) -> dict[str, float]:
    """Train on two thirds, after thinning the rarer class to this share of the rows."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(y))
    if share:
        kept = share / (1 - share) * (1 - y.mean()) / y.mean()
        rows = rows[~y[rows] | (random.random(len(y)) < kept)]
    train, test = np.split(rows, [len(rows) * 2 // 3])
    booster = LGBMClassifier(n_estimators=60, reg_lambda=5, min_child_weight=1, verbose=-1)
    found = {}
    for name, model in {"LightGBM": booster, "tree": PPFDTClassifier()}.items():
        scores = model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
        found[f"AUC, {name}"] = 100 * roc_auc_score(y[test], scores)
        found[f"log loss in %, {name}"] = 100 * log_loss(y[test], scores)
    return dict(sorted(found.items()))


def auc_by_length(offset: float, seed: int) -> dict[str, float]:
    """One of ten columns tells, and a higher offset makes the class rarer."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(LENGTHS[-1] + 300_000, 10))
    y = random.logistic(size=len(X)) < X[:, 0] - offset
    test, model, found = slice(LENGTHS[-1], None), PPFDTClassifier(), {}
    for start, stop in zip((0, *LENGTHS), LENGTHS, strict=False):
        model.partial_fit(X[start:stop], y[start:stop])
        found[f"{stop:,}"] = 100 * roc_auc_score(y[test], model.predict_proba(X[test])[:, 1])
    return found | {"the best possible": 100 * roc_auc_score(y[test], X[test, 0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tables = {name: read_whole(folder, name) for name in suite.UNTIDY}
    found = {}
    for share in (None, RARE_SHARE):
        means = {
            name: pd.DataFrame(compare(X, y, share, seed) for seed in range(SPLITS)).mean()
            for name, (X, y) in tables.items()
        }
        means["mean"] = pd.DataFrame(means).mean(axis=1)
        found |= {f"{name}, {share:.0%}" if share else name: own for name, own in means.items()}
    suite.print_table("set, and share of the rarer class", pd.DataFrame(found).T)
    lengths = {
        name: pd.DataFrame(auc_by_length(offset, seed) for seed in range(SPLITS)).mean()
        for name, offset in {"7%": 3, "1%": 5}.items()
    }
    suite.print_table("AUC by rows learnt, for a class of", pd.DataFrame(lengths).T)


if __name__ == "__main__":
    main()
