"""Accuracy under the two private noises, by stream length: ``python bench/local_dp.py``.

Each run is one pass over 10 million Waveform rows, scored on original rows along the way.
"""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ppfdt import LocalDPNoise, PPFDTClassifier, SampledDPNoise
from ppfdt.datasets import make_waveform

BOUNDS = (-1.5, 5.5)
CHECKPOINTS = (10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
EPSILONS, SEEDS = {SampledDPNoise: (1, 2, 4, 8), LocalDPNoise: (4, 8, 32)}, range(3)
BATCH_ROWS = TEST_ROWS = 100_000
BAYES_LIMIT = 86.7
PICTURE = Path(__file__).parents[1] / "docs/img/local_dp.png"


def learning_curve(kind: type, epsilon: float, seed: int) -> list[float]:
    """Give the accuracy in % at each checkpoint."""
    noise, random = kind(epsilon, BOUNDS), np.random.default_rng(seed)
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


def report(runs: dict[tuple[type, int], np.ndarray]) -> None:
    print("| noise | epsilon | " + " | ".join(f"{rows:,}" for rows in CHECKPOINTS) + " |")
    print("|---" + "|--:" * (len(CHECKPOINTS) + 1) + "|")
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = dict(zip(EPSILONS, figure.subplots(1, 2, sharey=True), strict=True))
    colours = sorted({epsilon for _, epsilon in runs})
    for (kind, epsilon), curves in runs.items():
        means, colour = curves.mean(axis=0), f"C{colours.index(epsilon)}"
        print(f"| `{kind.__name__}` | {epsilon} | " + " | ".join(f"{m:.1f}" for m in means) + " |")
        panels[kind].plot(CHECKPOINTS, means, ".-", color=colour, label=f"epsilon {epsilon}")
        ends = curves.min(axis=0), curves.max(axis=0)
        panels[kind].fill_between(CHECKPOINTS, *ends, color=colour, alpha=0.2, linewidth=0)
    for kind, axes in panels.items():
        axes.axhline(BAYES_LIMIT, color="0.5", linestyle=":", label="Bayes limit")
        axes.set(xscale="log", xlabel="rows learnt", title=kind.__name__)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8, loc="lower right")
    figure.axes[0].set_ylabel("accuracy on original rows, %")
    figure.savefig(PICTURE, dpi=80)


if __name__ == "__main__":
    cases = [(kind, epsilon) for kind, epsilons in EPSILONS.items() for epsilon in epsilons]
    report({case: np.array([learning_curve(*case, seed) for seed in SEEDS]) for case in cases})
