"""Several owners, one model: ``python bench/owners.py DATA_FOLDER``."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from suite import SUITE, Task, at_snr, make_task, print_table, read

from ppfdt import GaussianNoise, LaplaceNoise, Noise, PPFDTClassifier, SampledDPNoise

Owner = tuple[np.ndarray, Noise]  # the places of its rows, and its noise
TURN_ROWS = 500


def accuracy(task: Task, owners: list[Owner], draw: int) -> float:
    """Learn the owners' rows in turns, and score original rows."""
    model, classes = PPFDTClassifier(random_state=draw), np.unique(task.train_labels)
    noisy = [noise.perturb(task.train[rows], random_state=draw) for rows, noise in owners]
    turns = sum(map(len, noisy)) // (TURN_ROWS * len(owners)) + 1
    for turn in range(turns):
        for (rows, noise), W in zip(owners, noisy, strict=True):
            own = slice(len(rows) * turn // turns, len(rows) * (turn + 1) // turns)
            model.partial_fit(W[own], task.train_labels[rows[own]], classes, noise=noise)
    return 100 * model.score(task.test, task.test_labels)


def parts(order: np.ndarray, *shares: float) -> list[np.ndarray]:
    ends = (np.cumsum(shares[:-1]) * len(order)).astype(int)
    return [np.sort(own) for own in np.split(order, ends)]


def beside_best(task: Task, draw: int, owners: list[Owner]) -> dict[str, float]:
    alone = [accuracy(task, [owner], draw) for owner in owners]
    return {"joint": accuracy(task, owners, draw), **{f"owner {k}": a for k, a in enumerate(alone)}}


def unequal(task: Task, draw: int) -> dict[str, float]:
    """5%, 25% and 70% of the rows at SNR 16, 1 and 0.25."""
    noises = [at_snr(GaussianNoise, task.train, snr) for snr in (16, 1, 0.25)]
    rows = parts(np.arange(len(task.train)), 0.05, 0.25, 0.7)
    return beside_best(task, draw, list(zip(rows, noises, strict=True)))


def mixed(task: Task, draw: int) -> dict[str, float]:
    """5% clean, 35% under Laplace noise at SNR 2, and 60% sampled at epsilon 4."""
    low, high = np.quantile(task.train, [0.01, 0.99], axis=0)
    sampled = SampledDPNoise(4, (low, np.where(high > low, high, low + 1)))
    noises = [GaussianNoise(0), at_snr(LaplaceNoise, task.train, 2), sampled]
    rows = parts(np.arange(len(task.train)), 0.05, 0.35, 0.6)
    return beside_best(task, draw, list(zip(rows, noises, strict=True)))


def equal(task: Task, draw: int) -> dict[str, float]:
    """Three equal owners, who each ask for SNR 4 on their own rows."""
    rows, one = (
        parts(np.arange(len(task.train)), *[1 / 3] * 3),
        at_snr(GaussianNoise, task.train, 4),
    )
    own = [(each, at_snr(GaussianNoise, task.train[each], 4)) for each in rows]
    shared = accuracy(task, [(each, one) for each in rows], draw)
    return {"joint": accuracy(task, own, draw), "one noise for all": shared}


def populations(task: Task, draw: int) -> dict[str, float]:
    """The lowest 40% of the most telling column at SNR 8, and the rest at SNR 2."""
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(task.train, task.train_labels)
    order = np.argsort(task.train[:, tree.feature_importances_.argmax()], kind="stable")
    noises = [at_snr(GaussianNoise, task.train, snr) for snr in (8, 2)]
    return beside_best(task, draw, list(zip(parts(order, 0.4, 0.6), noises, strict=True)))


CASES: dict[str, Callable[[Task, int], dict[str, float]]] = {
    case.__name__: case for case in (unequal, mixed, equal, populations)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SUITE)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = {name: make_task(*read(options.folder, name), None, 0) for name in options.sets}
    for case in options.cases:
        runs = {
            name: pd.DataFrame(map(partial(CASES[case], task), range(options.draws))).mean()
            for name, task in tasks.items()
        }
        table = pd.DataFrame(runs).T
        table["lead"] = table["joint"] - table.drop(columns="joint").max(axis=1)
        table.loc["mean"] = table.mean()
        print(f"\n{CASES[case].__doc__}", flush=True)
        print_table(case, table, digits=2)


if __name__ == "__main__":
    main()
