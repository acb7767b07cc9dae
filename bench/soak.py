"""Long streams under a memory cap: ``python bench/soak.py FOLDER``, which holds letter.csv.gz."""

import argparse
from pathlib import Path

import numpy as np
import psutil
import suite

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.datasets import make_waveform

MB = 2**20
BATCH_ROWS, REPORTS = 250_000, 10
MODELS = {
    "defaults": {},
    # This tree has cheap nodes and splits far more often, so it lives at the cap.
    "majority leaves": {"method": "threshold", "leaf_prediction": "majority"},
}


def soak(name: str, rows: int) -> None:
    """Stream a pool of original rows again and again, with fresh noise each time."""
    X, y = make_waveform(16 * BATCH_ROWS, random_state=0)
    noise, test = GaussianNoise.from_snr(X, snr=1.0), make_waveform(100_000, random_state=1)
    X, sigma = X.astype(np.float32), np.sqrt(noise.variance).astype(np.float32)
    model = PPFDTClassifier(noise, max_memory_mb=64, random_state=0, **MODELS[name])
    random, process = np.random.default_rng(0), psutil.Process()
    W, batches = np.zeros((BATCH_ROWS, X.shape[1]), np.float32), rows // REPORTS // BATCH_ROWS
    W += 1  # so that its pages count as resident from the start
    before = process.memory_info().rss
    print(f"\n| {name}: million rows | model, MiB | growth in resident MiB | leaves | accuracy |")
    print("|--:" * 5 + "|")
    for report in range(REPORTS):
        for batch in range(report * batches, (report + 1) * batches):
            part = slice(at := batch * BATCH_ROWS % len(y), at + BATCH_ROWS)
            random.standard_normal(dtype=np.float32, out=W)
            W *= sigma
            W += X[part]
            model.partial_fit(W, y[part], classes=[0, 1, 2])
        print(
            f"| {model.n_samples_seen_ / 1e6:g} "
            f"| {model.memory_bytes_ / MB:.1f} | {(process.memory_info().rss - before) / MB:.0f} "
            f"| {model.n_leaves_:,} | {100 * model.score(*test):.1f} |",
            flush=True,
        )


def letter(folder: Path) -> None:
    X, y = suite.read(folder, "letter")
    cut, random = len(y) * 2 // 3, np.random.default_rng(0)
    noise = GaussianNoise.from_snr(X[:cut], snr=4.0)
    model, most = PPFDTClassifier(noise, max_memory_mb=16, random_state=0), 0
    for _ in range(200):
        model.partial_fit(noise.perturb(X[:cut], random_state=random), y[:cut], classes=range(26))
        most = max(most, model.memory_bytes_)
    print(
        f"Letter at SNR 4, 200 times, 16 MiB: {100 * model.score(X[cut:], y[cut:]):.1f}% "
        f"{model.n_leaves_} leaves, at most {most / MB:.1f} MiB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=500_000_000)
    parser.add_argument("--model", choices=MODELS, default="defaults")
    options = parser.parse_args()
    soak(options.model, options.rows)
    letter(options.folder)
