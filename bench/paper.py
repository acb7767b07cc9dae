"""Rerun the experiments of Chen and Li (2017): python bench/paper.py [table1 ... figure3]."""

import argparse
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import logsumexp, ndtr

from ppfdt import GaussianNoise, Noise, PPFDTClassifier, UniformNoise, audit
from ppfdt.datasets import make_waveform

IMAGES = Path(__file__).parent.parent / "docs" / "img"
TRAIN_ROWS, TEST_ROWS = 200_000, 100_000
LAWS = {"Gaussian": GaussianNoise, "uniform": UniformNoise}
BEST_THRESHOLDS = {"Gaussian": 0.3, "uniform": 0.5}  # as published
# The published privacy loss, and accuracy on original and on noisy rows. The paper gives no width
# for its uniform noise, so that SNR is our choice.
PUBLISHED = {
    ("Gaussian", 1.7): (0.207, 79.14, 75.09),
    ("Gaussian", 1.3): (0.187, 78.69, 75.14),
    ("Gaussian", 1.0): (0.154, 75.63, 73.41),
    ("Gaussian", 0.5): (0.103, 76.01, 75.03),
    ("uniform", 1.0): (0.25, 79.29, 79.52),
}


@cache
def originals() -> tuple[np.ndarray, np.ndarray]:
    return make_waveform(TRAIN_ROWS + TEST_ROWS, random_state=0)


def noise_for(law: str, snr: float) -> Noise:
    return LAWS[law].from_snr(originals()[0][:TRAIN_ROWS], snr=snr)


def accuracies(model: PPFDTClassifier, W: np.ndarray) -> tuple[float, float]:
    """Learn the first rows of W, and score the rest in %: their originals, then as they are."""
    X, y = originals()
    model.fit(W[:TRAIN_ROWS], y[:TRAIN_ROWS])
    return (
        100 * model.score(X[TRAIN_ROWS:], y[TRAIN_ROWS:]),
        100 * model.score(W[TRAIN_ROWS:], y[TRAIN_ROWS:], perturbed=True),
    )


def bayes_accuracy(W: np.ndarray, noise: Noise | None, steps: int = 24) -> float:
    """Score the test rows with the generator's own density, integrated over the waves' mix."""
    rows, y = W[TRAIN_ROWS:], originals()[1][TRAIN_ROWS:]
    waves = np.maximum(6 - np.abs(np.arange(21) - np.array([[6], [14], [10]])), 0)

    def log_density(mean: np.ndarray) -> np.ndarray:
        if isinstance(noise, UniformNoise):
            gap, half = np.abs(rows - mean), np.array(noise.half_width)
            return np.log(ndtr(half - gap) - ndtr(-half - gap)).sum(axis=1)
        return (rows - mean) ** 2 @ (-0.5 / (np.ones(21) + (noise.variance if noise else 0)))

    mixes = (np.arange(steps) + 0.5) / steps
    likelihoods = [
        logsumexp([log_density(u * waves[a] + (1 - u) * waves[b]) for u in mixes], axis=0)
        for a, b in [(0, 1), (0, 2), (1, 2)]
    ]
    return 100 * float(np.mean(np.argmax(likelihoods, axis=0) == y))


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def pair(values: Iterable[float]) -> str:
    return " / ".join(f"{value:.2f}" for value in values)


def save(name: str, **labels: str) -> None:
    plt.gca().set(**labels)
    plt.gca().spines[["top", "right"]].set_visible(False)
    plt.legend(frameon=False)
    plt.gcf().set_size_inches(6, 3.4)
    IMAGES.mkdir(exist_ok=True)
    plt.savefig(IMAGES / f"paper-{name}.png", dpi=100, bbox_inches="tight")
    plt.close()


def table1() -> None:
    """Privacy loss, 1 - 2^-I(X;W), as a mean over the columns."""

    def row(law: str, snr: float) -> list[str]:
        report = audit(originals()[0], noise_for(law, snr), max_rows=5000, random_state=0)
        measured = np.mean([column.privacy_loss for column in report.columns])
        formula = f"{1 - (1 + snr) ** -0.5:.3f}" if law == "Gaussian" else ""
        return [law, str(snr), str(PUBLISHED[law, snr][0]), f"{measured:.3f}", formula]

    header = ["noise", "SNR", "published", "measured", "formula for Gaussian X"]
    print_table(header, (row(*case) for case in PUBLISHED))


def table2() -> None:
    """Accuracy on original rows and on noisy rows."""
    X = originals()[0]
    limit = bayes_accuracy(X, None)

    def row(law: str, snr: float) -> list[str]:
        noise = noise_for(law, snr)
        W = noise.perturb(X, random_state=0)
        models = [
            PPFDTClassifier.paper(noise),
            PPFDTClassifier.paper(None),
            PPFDTClassifier(noise, random_state=0),
        ]
        found = [PUBLISHED[law, snr][1:], *(accuracies(model, W) for model in models)]
        found.append((limit, bayes_accuracy(W, noise)))
        return [law, str(snr), *map(pair, found)]

    header = ["noise", "SNR", "published", "`.paper`", "noise-blind VFDT", "default", "Bayes limit"]
    print_table(header, (row(*case) for case in PUBLISHED))
    clean = accuracies(PPFDTClassifier.paper(None), X)[0]
    print(f"\nVFDT trained on the originals: {clean:.2f} (published: 81)")


def sweep_thresholds(law: str) -> None:
    noise, thresholds = noise_for(law, 1.0), np.arange(1, 10) / 10
    W = noise.perturb(originals()[0], random_state=0)
    found = np.array([accuracies(PPFDTClassifier.paper(noise, threshold=t), W) for t in thresholds])
    kinds = {"original rows": found[:, 0], "noisy rows": found[:, 1]}
    print_table(
        ["threshold", *map(str, thresholds)],
        ([kind, *(f"{value:.1f}" for value in values)] for kind, values in kinds.items()),
    )
    for kind, values in kinds.items():
        plt.plot(thresholds, values, marker="o", label=kind)
    plt.axvline(BEST_THRESHOLDS[law], color="grey", linestyle=":", label="published best")
    save(law.lower(), xlabel="threshold", ylabel="accuracy, %", title=f"{law} noise, SNR 1")


def figure1() -> None:
    """Accuracy against the threshold under uniform noise."""
    sweep_thresholds("uniform")


def figure2() -> None:
    """Accuracy against the threshold under Gaussian noise."""
    sweep_thresholds("Gaussian")


def figure3() -> None:
    """Build time. Batches do not change a model, so one stream gives the time at every size."""
    noise, sizes = noise_for("uniform", 1.0), np.arange(1, 11) * 100_000
    X, y = make_waveform(sizes[-1], random_state=0)
    batches = list(
        zip(np.split(noise.perturb(X, random_state=0), 10), np.split(y, 10), strict=True)
    )
    models = {"`.paper`": PPFDTClassifier.paper(noise), "default": PPFDTClassifier(noise)}
    rows = []
    for name, model in models.items():
        start, seconds = time.perf_counter(), []
        for batch in batches:
            model.partial_fit(*batch, classes=[0, 1, 2])
            seconds.append(time.perf_counter() - start)
        plt.plot(sizes / 1000, seconds, marker="o", label=name.strip("`"))
        rows.append([name, *(f"{value:.2f}" for value in seconds)])
    print_table(["thousand rows", *map(str, sizes // 1000)], rows)
    save("time", xlabel="thousand rows", ylabel="seconds", title="Build time, one thread")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table1, table2, figure1, figure2, figure3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    for name in names:
        parts[name]()
