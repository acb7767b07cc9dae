"""The accuracy suite: its data sets, its protocol and the peers that we compare with."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from ppfdt.datasets import make_agrawal, make_waveform
from ppfdt.noise import GaussianNoise, LaplaceNoise, Noise, UniformNoise

MAX_ROWS = 150_000
GENERATED = {
    "waveform": lambda: make_waveform(MAX_ROWS, random_state=0),
    "agrawal1": lambda: make_agrawal(MAX_ROWS, function=1, random_state=0),
    "agrawal2": lambda: make_agrawal(MAX_ROWS, function=2, random_state=0),
}
PUBLISHED = ["magic", "electricity", "weather", "skin", "letter", "shuttle", "adult", "bank"]
SUITE = [*GENERATED, *PUBLISHED]
UNTIDY = ["cardio", "credit", "adult", "bank"]
LAWS = {"gaussian": GaussianNoise, "uniform": UniformNoise, "laplace": LaplaceNoise}


@dataclass
class Task:
    """One data set under one noise: noisy rows to learn, and both kinds of row to score."""

    noise: Noise | None
    train: np.ndarray
    train_labels: np.ndarray
    test: np.ndarray
    noisy_test: np.ndarray
    test_labels: np.ndarray


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read the numeric, non-constant columns of NAME.csv.gz and its class codes, in file order."""
    if name in GENERATED:
        return GENERATED[name]()
    table = pd.read_csv(folder / f"{name}.csv.gz")
    labels = np.unique(table.pop("label"), return_inverse=True)[1]
    table = table.select_dtypes("number")
    return table.loc[:, table.nunique() > 1].to_numpy(float), labels


def at_snr(law: type, X: np.ndarray, snr: float) -> Noise:
    """Scale a noise by each column's plain variance, with none of `from_snr`'s care for privacy."""
    deviations = np.array([column[~np.isnan(column)].std() for column in X.T])
    return law(deviations / np.sqrt(snr * law(1.0).variance))


def make_task(X: np.ndarray, y: np.ndarray, law: str | None, snr: float, draw: int = 0) -> Task:
    """Shuffle, keep at most 150,000 rows, and train on two thirds of them."""
    order = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    X, y, cut = X[order], y[order], len(order) * 2 // 3
    noise = at_snr(LAWS[law], X[:cut], snr) if law else None
    W = noise.perturb(X, random_state=draw) if noise else X
    return Task(noise, W[:cut], y[:cut], X[cut:], W[cut:], y[cut:])


def bounds_of(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Let each column's 1% and 99% quantiles stand in for public bounds."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0)
    return np.where(low < high, low, X.min(axis=0)), np.where(low < high, high, X.max(axis=0))


def as_dicts(X: np.ndarray) -> Iterator[dict[int, float]]:
    return (dict(enumerate(row)) for row in X.tolist())


def river_probabilities(task: Task, coded: list[int] | None = None) -> tuple[np.ndarray, ...]:
    from river.tree import HoeffdingTreeClassifier

    model = HoeffdingTreeClassifier(nominal_attributes=coded)
    for row, label in zip(as_dicts(task.train), task.train_labels.tolist(), strict=True):
        model.learn_one(row, label)
    classes = np.unique(task.train_labels).tolist()

    def score(X: np.ndarray) -> np.ndarray:
        answers = map(model.predict_proba_one, as_dicts(X))
        return np.array([[answer.get(k, 0.0) for k in classes] for answer in answers])

    return score(task.test), score(task.noisy_test)


def lightgbm_probabilities(task: Task) -> tuple[np.ndarray, np.ndarray]:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=60, reg_lambda=5, min_child_weight=1, n_jobs=1, verbose=-1)
    model.fit(task.train, task.train_labels)
    return model.predict_proba(task.test), model.predict_proba(task.noisy_test)


def logistic_probabilities(task: Task) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    model.fit(task.train, task.train_labels)
    return model.predict_proba(task.test), model.predict_proba(task.noisy_test)


def measure(task: Task, original: np.ndarray, noisy: np.ndarray) -> dict[str, float]:
    """Accuracy in % on both kinds of row; log loss and one-against-rest AUC on originals."""
    classes = np.unique(task.train_labels)
    truth = classes == task.test_labels[:, None]
    met = truth.any(axis=0)
    return {
        "original": 100 * float(np.mean(classes[original.argmax(1)] == task.test_labels)),
        "noisy": 100 * float(np.mean(classes[noisy.argmax(1)] == task.test_labels)),
        "log_loss": float(-np.log(np.maximum((original * truth).sum(1), 1e-15)).mean()),
        "auc": 100 * float(roc_auc_score(truth[:, met], original[:, met])),
    }


def print_table(title: str, table: pd.DataFrame, digits: int = 1) -> None:
    print(f"\n| {title} | {' | '.join(map(str, table.columns))} |")
    print("|---" + "|--:" * table.shape[1] + "|")
    for name, row in table.iterrows():
        cells = (cell if isinstance(cell, str) else f"{cell:z.{digits}f}" for cell in row)
        print(f"| {name} | {' | '.join(cells)} |")
