"""Dask on one worker process and on two: ``python bench/dask_scaling.py trees`` or ``rows``.

``tables FOLDER`` gives the accuracy of split="rows" on the suite, with no cluster.
"""

import argparse
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import suite
from distributed import Client, LocalCluster, wait

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt.datasets import make_waveform
from ppfdt.integrations.dask import fit, perturb, predict

CLASSES = [0, 1, 2]
TABLE_ROWS = 50_000


def seconds(action: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def cluster_of(workers: int) -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        client.run(lambda: fit)  # so that imports are not timed
        yield client


def place(client: Client, array: np.ndarray, partitions: int) -> da.Array:
    """Deal the partitions to the workers in turn."""
    workers, blocks = sorted(client.nthreads()), []
    for number, block in enumerate(np.array_split(array, partitions)):
        [future] = client.scatter([block], [workers[number % len(workers)]], hash=False)
        blocks.append(da.from_delayed(future, block.shape, block.dtype))
    return da.concatenate(blocks)


def bytes_sent(dask_worker: Any) -> np.ndarray:
    """Give what a worker has sent since the last call: to other workers, and to the client."""
    sent, log = np.zeros(2), dask_worker.transfer_outgoing_log
    while log:
        transfer = log.pop()
        sent[int(not transfer["who"])] += transfer["compressed"]
    return sent


def split_trees(options: Any) -> None:
    X, y = make_waveform(options.rows, random_state=0)
    test = make_waveform(100_000, random_state=1)
    noise = GaussianNoise.from_snr(X, snr=1.0)
    W = noise.perturb(X, random_state=0)
    models = [PPFDTForestClassifier(noise, random_state=0) for _ in range(3)]

    def on_cluster(workers: int) -> list[float]:
        with cluster_of(workers) as client:
            rows, noisy, labels = (place(client, own, options.partitions) for own in (X, W, y))
            steps = [
                lambda: wait(perturb(noise, rows).persist()),
                lambda: fit(models[workers], noisy, labels, classes=CLASSES),
                lambda: wait(predict(models[workers], rows).persist()),
            ]
            return [seconds(step, options.repeats) for step in steps]

    steps = [lambda: noise.perturb(X), lambda: models[0].fit(W, y), lambda: models[0].predict(X)]
    times = [[seconds(step, options.repeats) for step in steps], on_cluster(1), on_cluster(2)]

    print("| | no Dask, one thread | one worker | two workers | speed-up |\n|---|--:|--:|--:|--:|")
    for name, *row in zip(["perturb", "fit", "predict"], *times, strict=True):
        cells = " | ".join(f"{each:.2f} s" for each in row)
        print(f"| `{name}` | {cells} | {row[1] / row[2]:.2f} |")
    print("| accuracy |", *(f"{100 * model.score(*test):.2f}% |" for model in models), "|")
    print("| model |", *(f"{len(pickle.dumps(m)) / 2**20:.1f} MiB |" for m in models), "|")


def split_rows(options: Any) -> None:
    # By default a worker hands freed memory back at once, and each temporary array faults anew.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    test, size = make_waveform(100_000, random_state=1), options.rows // options.partitions
    noise = GaussianNoise.from_snr(test[0], snr=1.0)
    W = np.empty((size * options.partitions, test[0].shape[1]), np.float32)
    y = np.empty(len(W), np.int64)
    for start in range(0, len(W), size):
        X, y[start : start + size] = make_waveform(size, random_state=2 + start)
        W[start : start + size] = noise.perturb(X, random_state=3 + start)
    models = [PPFDTClassifier(noise, random_state=0) for _ in range(3)]
    began, traffic = time.process_time(), {}
    took = seconds(lambda: models[0].fit(W, y), options.repeats)
    times = [(took, (time.process_time() - began) / options.repeats)]

    def measure(client: Client, model: PPFDTClassifier, partitions: int) -> tuple[float, float]:
        """Give the time, and the busiest worker's processor time."""
        rows = [place(client, own[: size * partitions], partitions) for own in (W, y)]
        client.run(bytes_sent)
        began = client.run(time.process_time)
        took = seconds(lambda: fit(model, *rows, classes=CLASSES, split="rows"), options.repeats)
        busy = max(now - began[worker] for worker, now in client.run(time.process_time).items())
        sent = sum(client.run(bytes_sent).values()) / options.repeats
        traffic[f"{size * partitions:,}"] = np.append(rows[0].nbytes, sent) / 2**20
        return took, busy / options.repeats

    # Each cluster's first run warms it up. The traffic shown is that of two workers.
    for workers, shares in [(1, (40, 1)), (2, (40, 8, 1))]:
        traffic.clear()
        with cluster_of(workers) as client:
            counts = [max(options.partitions // share, 2) for share in shares]
            times.append([measure(client, models[workers], count) for count in counts][-1])

    print("| | no Dask, one thread | one worker | two workers | speed-up |\n|---|--:|--:|--:|--:|")
    for name, *row in zip(["`fit`", "the busiest process"], *times, strict=True):
        print(f"| {name} |", *(f"{each:.2f} s |" for each in row), f"{row[1] / row[2]:.2f} |")
    print("| accuracy |", *(f"{100 * model.score(*test):.2f}% |" for model in models), "|")
    print("| leaves |", *(f"{model.n_leaves_:,} |" for model in models), "|")
    names = ["table, MiB", "between the workers, MiB", "to the client, MiB"]
    suite.print_table("rows", pd.DataFrame(traffic, names).T, 2)


def on_table(task: suite.Task, order: np.ndarray, lanes: int, partitions: int) -> float:
    """Give the accuracy on originals. With no lanes it is that of `model.fit`."""
    model = PPFDTClassifier(task.noise, shuffle=False, random_state=0)
    size = -(-len(order) // partitions)
    W, y = task.train[order], task.train_labels[order]
    if lanes:
        fit(
            model, da.from_array(W, (size, -1)), da.from_array(y, size), n_lanes=lanes, split="rows"
        )
    else:
        model.fit(W, y)
    return 100 * model.score(task.test, task.test_labels)


def tables(options: Any) -> None:
    warnings.simplefilter("ignore", UserWarning)  # of outliers, and of sorted rows
    dask.config.set(scheduler="sync")
    by_lanes, by_order = {}, {}
    for name in suite.SUITE:
        task = suite.make_task(*suite.read(options.folder, name), "gaussian", 4.0)
        W, y = task.train[:TABLE_ROWS], task.train_labels[:TABLE_ROWS]
        row = [on_table(task, np.arange(len(y)), lanes, max(lanes, 1)) for lanes in (0, 2, 8)]
        by_lanes[f"{name}, {len(y):,}"] = row
        by_order[name] = [
            on_table(task, np.argsort(key, kind="stable"), *shape)
            for key in (y, W[:, 0])
            for shape in ((0, 1), (4, 4), (4, 32))
        ]
    table = pd.DataFrame(by_lanes, ["`model.fit`", "2 lanes", "8 lanes"])
    suite.print_table("set, rows", table.assign(mean=table.mean(axis=1)).T)
    means = np.mean(list(by_order.values()), axis=0).reshape(2, 3)
    names = ["`model.fit`, in that order", "4 lanes, 4 partitions", "4 lanes, 32 partitions"]
    suite.print_table("sorted by", pd.DataFrame(means, ["class", "the first column"], names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    sizes = [("trees", split_trees, 1_000_000, 10), ("rows", split_rows, 20_000_000, 80)]
    for name, run, rows, partitions in sizes:
        command = commands.add_parser(name)
        command.add_argument("--rows", type=int, default=rows)
        command.add_argument("--partitions", type=int, default=partitions)
        command.add_argument("--repeats", type=int, default=1)
        command.set_defaults(run=run)
    command = commands.add_parser("tables")
    command.add_argument("folder", type=Path)
    command.set_defaults(run=tables)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
