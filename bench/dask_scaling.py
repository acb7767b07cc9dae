"""Dask on one worker process and on two: ``python bench/dask_scaling.py``."""

import argparse
import pickle
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from ppfdt import GaussianNoise, PPFDTForestClassifier
from ppfdt.datasets import make_waveform
from ppfdt.integrations.dask import fit, perturb, predict


def seconds(action: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def on_cluster(
    workers: int, model: PPFDTForestClassifier, data: list[np.ndarray], options: Any
) -> list[float]:
    """Time each step on rows that are on the workers already. This fits `model`."""
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:

        def place(array: np.ndarray) -> da.Array:
            blocks = np.array_split(array, options.partitions)
            pairs = zip(client.scatter(blocks, hash=False), blocks, strict=True)
            return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in pairs])

        X, W, y = map(place, data)
        client.run(lambda: fit)  # so that imports are not timed
        steps = [
            lambda: wait(perturb(model.noise, X).persist()),
            lambda: fit(model, W, y, classes=[0, 1, 2]),
            lambda: wait(predict(model, X).persist()),
        ]
        return [seconds(step, options.repeats) for step in steps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--partitions", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    X, y = make_waveform(options.rows, random_state=0)
    test = make_waveform(100_000, random_state=1)
    noise = GaussianNoise.from_snr(X, snr=1.0)
    W = noise.perturb(X, random_state=0)
    models = [PPFDTForestClassifier(noise, random_state=0) for _ in range(3)]
    steps = [lambda: noise.perturb(X), lambda: models[0].fit(W, y), lambda: models[0].predict(X)]
    times = [[seconds(step, options.repeats) for step in steps]]
    times += [on_cluster(n, models[n], [X, W, y], options) for n in (1, 2)]

    print("| | no Dask, one thread | one worker | two workers | speed-up |\n|---|--:|--:|--:|--:|")
    for name, *row in zip(["perturb", "fit", "predict"], *times, strict=True):
        cells = " | ".join(f"{each:.2f} s" for each in row)
        print(f"| `{name}` | {cells} | {row[1] / row[2]:.2f} |")
    print("| accuracy |", *(f"{100 * model.score(*test):.2f}% |" for model in models), "|")
    print("| model |", *(f"{len(pickle.dumps(m)) / 2**20:.1f} MiB |" for m in models), "|")


if __name__ == "__main__":
    main()
