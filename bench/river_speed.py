"""Row-at-a-time speed beside river's own tree: ``python bench/river_speed.py``."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from river.tree import HoeffdingTreeClassifier

from ppfdt import GaussianNoise
from ppfdt.datasets import make_agrawal, make_waveform
from ppfdt.integrations.river import PPFDTClassifier

TARGET = 0.5  # of river's rate, with method="threshold"
STREAMS = {
    "Waveform, 21 features": (make_waveform, slice(None)),
    "Agrawal 2, 9 features": (partial(make_agrawal, function=2), slice(None)),
    "Waveform, 3 features": (make_waveform, slice(6, 15, 4)),
}


def learn(model: Any, rows: list[dict[str, float]], labels: list[int]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
    model.predict_one(rows[0])  # so that no row is left in a queue


def test_then_train(model: Any, rows: list[dict[str, float]], labels: list[int]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def probabilities_then_train(model: Any, rows: list[dict[str, float]], labels: list[int]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)


LOOPS = {
    "`learn_one`": learn,
    "`predict_one`, `learn_one`": test_then_train,
    "`predict_proba_one`, `learn_one`": probabilities_then_train,
}


def rate(loop: Callable[..., None], model: Any, rows: list[Any], labels: list[int]) -> float:
    start = time.perf_counter()
    loop(model, rows, labels)
    return len(rows) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print('| stream | calls per row | river | `"threshold"` | ratio | `"restore"` |')
    print("|---|---|--:|--:|--:|--:|")
    missed = False
    for stream, (generate, columns) in STREAMS.items():
        X, y = generate(options.rows, random_state=0)
        X = X[:, columns]
        noise = GaussianNoise.from_snr(X, snr=1.0)
        names = [f"x{j}" for j in range(X.shape[1])]
        W = noise.perturb(X, random_state=0)
        data = [dict(zip(names, row, strict=True)) for row in W.tolist()], y.tolist()
        noise = GaussianNoise(dict(zip(names, noise.sigma, strict=True)))
        ours = partial(PPFDTClassifier, noise, perturbed=True, seed=0)
        for calls, loop in LOOPS.items():
            rivals = HoeffdingTreeClassifier, partial(ours, method="threshold")
            rounds = [[rate(loop, new(), *data) for new in rivals] for _ in range(options.repeats)]
            river, threshold = map(max, zip(*rounds, strict=True))
            # Restoration is slow enough by the row that a stretch after its warm-up must do.
            model = ours()
            learn(model, *(part[:20_000] for part in data))
            restore = rate(loop, model, *(part[20_000:28_192] for part in data))
            missed |= threshold < TARGET * river and loop is not probabilities_then_train
            print(
                f"| {stream} | {calls} | {river:,.0f} | {threshold:,.0f} "
                f"| {threshold / river:.2f} | {restore:,.0f} |"
            )
    print(f"\nRows per second. The target of {TARGET} is {'MISSED' if missed else 'met'}.")


if __name__ == "__main__":
    main()
