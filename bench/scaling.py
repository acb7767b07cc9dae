"""How time and memory grow with the shape and form of the input: ``python bench/scaling.py``."""

import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppfdt import GaussianNoise, PPFDTClassifier

MB = 2**20
ROWS, FEATURES, CLASSES, MAPPED_ROWS = 500_000, 20, 3, 20_000_000
NOISE = GaussianNoise(1.0)


def blobs(rows: int = ROWS, features: int = FEATURES, classes: int = CLASSES) -> tuple[Any, Any]:
    """Noisy classes whose centres are about as far apart at every width."""
    random = np.random.default_rng(0)
    centres = random.normal(0, 2 / features**0.5, (classes, features)).astype(np.float32)
    y = random.integers(classes, size=rows)
    return centres[y] + 2**0.5 * random.standard_normal((rows, features), np.float32), y


def cases() -> Any:
    X, y = blobs()
    yield f"{ROWS:,} rows, {FEATURES} features, {CLASSES} classes", X, y
    yield "10 x the rows", *blobs(rows=10 * ROWS)
    yield "10 x the features", *blobs(features=10 * FEATURES)
    yield "10 x the classes", *blobs(classes=10 * CLASSES)
    yield "float64", X.astype(np.float64), y
    yield "Fortran order", np.asfortranarray(X), y
    yield "labels in a text array", X, np.array(["first", "second", "third"])[y]
    yield "labels as Python strings", X, np.array(["first", "second", "third"], object)[y]
    yield "1% of values missing", np.where(X * 1000 % 1 < 0.01, np.float32("nan"), X), y


def seconds(action: Callable[[], Any]) -> float:
    return min(timeit.repeat(action, number=1, repeat=3))


def peak(action: Callable[[], Any]) -> tuple[Any, float]:
    """Give the result, and the most MiB that were allocated on the way to it."""
    tracemalloc.start()
    result = action()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, most / MB


def growth() -> None:
    print("| input | train, s | score, s | model, MiB | leaves |\n|---|--:|--:|--:|--:|")
    for name, X, y in cases():
        model = PPFDTClassifier(NOISE, random_state=0)
        train, score = seconds(partial(model.fit, X, y)), seconds(partial(model.predict, X))
        size = model.memory_bytes_ / MB
        print(f"| {name} | {train:.2f} | {score:.3f} | {size:.1f} | {model.n_leaves_} |")


def mapped() -> None:
    X, y = blobs()
    model = PPFDTClassifier(NOISE, random_state=0).fit(X, y)
    print("\n| memory-mapped rows | call | output, MiB | allocated beyond it, MiB |")
    print("|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "rows"), "wb") as file:
            for _ in range(MAPPED_ROWS // ROWS):
                X.tofile(file)
        rows = np.memmap(path, np.float32, "r", shape=(MAPPED_ROWS, FEATURES))
        for n in (MAPPED_ROWS // 10, MAPPED_ROWS):
            for call in (model.predict, model.predict_proba):
                out, most = peak(partial(call, rows[:n]))
                size = out.nbytes / MB
                print(f"| {n:,} | `{call.__name__}` | {size:.0f} | {most - size:.1f} |")


if __name__ == "__main__":
    growth()
    mapped()
