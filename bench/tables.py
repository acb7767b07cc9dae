"""The tables of the main benchmark: real ones from the folder PPFDT_DATA, or else look-alikes."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ppfdt import GaussianNoise

FOLDER = os.environ.get("PPFDT_DATA")
LONG_ROWS, SCORED_ROWS, SNR = 1_000_000, 200_000, 4
# Rows, number columns, categorical columns and classes, which the look-alikes copy.
SHAPES = {
    "magic": (19_020, 10, 0, 2),
    "electricity": (45_312, 8, 0, 2),
    "letter": (20_000, 16, 0, 26),
    "credit": (30_000, 23, 0, 2),
    "cardio": (70_000, 11, 0, 2),
    "covertype": (92_962, 54, 0, 7),
    "adult": (48_842, 6, 8, 2),
}
NUMERIC = [name for name, shape in SHAPES.items() if not shape[2]]


@dataclass
class Task:
    """Float32 rows, with categories as codes: noisy ones to learn, and originals to score."""

    noise: GaussianNoise
    coded: list[int]
    train: np.ndarray
    train_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray


def look_alike(name: str) -> pd.DataFrame:
    """Make correlated clusters, and bend the columns into tails, piles, flags and categories."""
    rows, numbers, categories, classes = SHAPES[name]
    random = np.random.default_rng(rows)
    shares = random.dirichlet(np.full(4 * classes, 2))
    cluster = random.choice(len(shares), rows, p=shares)
    factors = random.normal(size=(len(shares), 6))[cluster] + 0.7 * random.normal(size=(rows, 6))
    values = factors @ random.normal(size=(6, numbers + categories))
    values = values / values.std(axis=0) + 0.4 * random.normal(size=values.shape)
    bends = [np.positive, np.exp, lambda z: z.clip(0), np.round, lambda z: (z > 1) * 1.0]
    table = {f"x{j}": bends[j % len(bends)](values[:, j]) for j in range(numbers)}
    for j in range(numbers, numbers + categories):
        codes = pd.Series(np.round(values[:, j] * (j - numbers + 1))).astype(str)
        table[f"x{j}"] = codes.mask(random.random(rows) < 0.02)
    return pd.DataFrame(table).assign(label=cluster % classes)


@cache
def task(name: str, is_long: bool = False) -> Task:
    """Train on two thirds of the table, or on a million rows resampled from those."""
    table = pd.read_csv(Path(FOLDER, f"{name}.csv.gz")) if FOLDER else look_alike(name)
    table = table.sample(frac=1, random_state=0)
    y = table.pop("label").factorize()[0]
    if name in NUMERIC:
        table = table.select_dtypes("number")
    is_number = table.columns.isin(table.select_dtypes("number").columns)
    for column in table.columns[~is_number]:
        table[column] = np.where(table[column].isna(), np.nan, table[column].factorize()[0])
    X = np.ascontiguousarray(table, np.float32)

    random, cut = np.random.default_rng(0), len(y) * 2 // 3
    sigma = np.nanstd(X[:cut], axis=0) / np.sqrt(SNR, dtype=np.float32) * is_number
    trained = random.integers(cut, size=LONG_ROWS) if is_long else np.arange(cut)
    W = X[trained] + sigma * random.standard_normal((len(trained), len(sigma)), np.float32)
    tested = cut + np.arange(SCORED_ROWS) % (len(y) - cut)
    coded = np.flatnonzero(~is_number).tolist()
    return Task(GaussianNoise(sigma.astype(float)), coded, W, y[trained], X[tested], y[tested])
