"""Accuracy under `LocalDPNoise`, by epsilon and stream length: ``python bench/local_dp.py``.

Each run is one pass over 10 million Waveform rows, scored on original rows along the way.
"""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ppfdt import LocalDPNoise, PPFDTClassifier
from ppfdt.datasets import make_waveform

BOUNDS = (-1.5, 5.5)
CHECKPOINTS = (10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
TARGET_EPSILON, TARGET = 8, 83.0
RUNS = [(2, 0), (4, 0), (8, 0), (8, 1), (8, 2), (16, 0), (32, 0)]  # epsilon and seed
BATCH_ROWS = TEST_ROWS = 100_000
BAYES_LIMIT = 86.7
PICTURE = Path(__file__).parents[1] / "docs/img/local_dp.png"


def learning_curve(epsilon: float, seed: int) -> list[float]:
    """Give the accuracy in % at each checkpoint."""
    noise, random = LocalDPNoise(epsilon, BOUNDS), np.random.default_rng(seed)
    model, curve = PPFDTClassifier(noise, random_state=seed), []
    test = make_waveform(TEST_ROWS, random_state=random)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A seed is for simulation")
        for first, last in pairwise((0, *CHECKPOINTS)):
            for start in range(first, last, BATCH_ROWS):
                X, y = make_waveform(min(BATCH_ROWS, last - start), random_state=random)
                model.partial_fit(noise.perturb(X, random_state=random), y, classes=[0, 1, 2])
            curve.append(100 * model.score(*test))
    return curve


def report(found: dict[tuple[int, int], list[float]]) -> None:
    runs = {e: np.array([c for (own, _), c in found.items() if own == e]) for e, _ in found}
    means = {epsilon: curves.mean(axis=0) for epsilon, curves in runs.items()}
    print("| epsilon | " + " | ".join(f"{rows:,}" for rows in CHECKPOINTS) + " |")
    print("|---" * (len(CHECKPOINTS) + 1) + "|")
    for epsilon, curve in means.items():
        print(f"| {epsilon} | " + " | ".join(f"{share:.1f}" for share in curve) + " |")
    finals = runs[TARGET_EPSILON][:, -1]
    print(
        f"\nEpsilon {TARGET_EPSILON} ends at {', '.join(f'{share:.1f}' for share in finals)}: "
        f"{(finals >= TARGET).sum()} of {len(finals)} runs reach the target of {TARGET:g}%."
    )

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    by_rows, by_epsilon = figure.subplots(1, 2, sharey=True)
    for epsilon, curve in means.items():
        [line] = by_rows.plot(CHECKPOINTS, curve, ".-", label=f"epsilon {epsilon}")
        ends = runs[epsilon].min(axis=0), runs[epsilon].max(axis=0)
        by_rows.fill_between(CHECKPOINTS, *ends, color=line.get_color(), alpha=0.2, linewidth=0)
    for k, shade in zip((0, 2, 4, 6), ("0.75", "0.55", "0.3", "0"), strict=True):
        shares = [curve[k] for curve in means.values()]
        by_epsilon.plot(list(means), shares, ".-", color=shade, label=f"{CHECKPOINTS[k]:,} rows")
    by_rows.set(xscale="log", xlabel="rows learnt", ylabel="accuracy on original rows, %")
    by_epsilon.set(xscale="log", xlabel="epsilon")
    by_epsilon.set_xticks(list(means), map(str, means))
    by_epsilon.minorticks_off()
    for axes in (by_rows, by_epsilon):
        axes.axhline(BAYES_LIMIT, color="0.5", linestyle=":", label="Bayes limit")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8, loc="lower right")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=80)


if __name__ == "__main__":
    report({run: learning_curve(*run) for run in RUNS})
