"""Test-then-train on two real streams, beside river: ``python bench/prequential.py FOLDER``.

FOLDER holds electricity.csv.gz and weather.csv.gz. Every learner gets the same noisy rows in time
order, and is tested on all of them but the first 100, as original rows and as noisy ones.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from river.tree import HoeffdingAdaptiveTreeClassifier
from suite import as_dicts, at_snr, read

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.evaluation import prequential

CASES = [(name, snr) for name in ("electricity", "weather") for snr in (None, 4, 1)]
STEPS = (1, 100)
UNTESTED = 100
POINTS_JOINED = 4  # of a learning curve, to one that is drawn
PICTURE = Path(__file__).parents[1] / "docs/img/prequential.png"


@dataclass
class Result:
    original: float
    noisy: float
    curve: list[float]  # on original rows


def run_ours(
    noise: GaussianNoise | None, X: np.ndarray, W: np.ndarray, y: np.ndarray, step: int
) -> tuple[Result, list[int]]:
    runs, rest = [], slice(UNTESTED, None)
    for original in (None, X[rest]):
        model = PPFDTClassifier(noise, adapt_to_drift=True, random_state=0)
        model.partial_fit(W[:UNTESTED], y[:UNTESTED], classes=np.unique(y))
        runs.append(prequential(model, W[rest], y[rest], original=original, step=step))
    noisy, run = runs
    curve, ends = ([point[key] for point in run.curve] for key in ("accuracy", "position"))
    return Result(run.accuracy, noisy.accuracy, curve), ends


def run_river(X: np.ndarray, W: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give its right answers on both kinds of row."""
    model, right = HoeffdingAdaptiveTreeClassifier(seed=0), []
    for original, noisy, label in zip(as_dicts(X), as_dicts(W), y.tolist(), strict=True):
        noisy_guess = model.predict_one(noisy)
        guess = model.predict_one(original)
        model.learn_one(noisy, label)
        right.append((guess == label, noisy_guess == label))
    return np.array(right)


def compare(folder: Path, name: str, snr: float | None) -> tuple[dict[str, Result], list[int]]:
    """Give each learner's result, and the stream positions at which the curves' points end."""
    X, y = read(folder, name)
    noise = at_snr(GaussianNoise, X, snr) if snr else None
    W, results = noise.perturb(X, random_state=0) if noise else X, {}
    for step in STEPS:
        results[f"ppfdt, step {step}"], ends = run_ours(noise, X, W, y, step)

    def summarise(right: np.ndarray) -> Result:
        stretches = np.split(right[:, 0], [UNTESTED, *ends[:-1]])[1:]
        return Result(*right[UNTESTED:].mean(axis=0), [part.mean() for part in stretches])

    results["river"] = summarise(run_river(X, W, y))
    results["last label"] = summarise(np.column_stack([y == np.roll(y, 1)] * 2))
    return results, ends


def report(found: dict[tuple[str, int | None], tuple[dict[str, Result], list[int]]]) -> None:
    learners = list(next(iter(found.values()))[0])
    print("| stream | SNR | " + " | ".join(learners) + " |\n" + "|---" * (len(learners) + 2) + "|")
    for (name, snr), (results, _) in found.items():
        cells = [f"{100 * each.original:.1f} / {100 * each.noisy:.1f}" for each in results.values()]
        print(f"| {name} | {snr or 'no noise'} | " + " | ".join(cells) + " |")

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    for axes, ((name, snr), (results, ends)) in zip(
        figure.subplots(2, 3).flat, found.items(), strict=True
    ):
        firsts = np.arange(0, len(ends), POINTS_JOINED)
        rows = np.diff([UNTESTED, *ends])
        for (learner, result), colour in zip(
            results.items(), ("C0", "C9", "C3", "0.6"), strict=True
        ):
            shares = np.add.reduceat(rows * result.curve, firsts) / np.add.reduceat(rows, firsts)
            axes.plot(np.maximum.reduceat(ends, firsts), 100 * shares, color=colour, label=learner)
        axes.set_title(f"{name}, SNR {snr}" if snr else f"{name}, no noise", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("rows learnt", fontsize=10)
    figure.supylabel("accuracy on original rows, %", fontsize=10)
    figure.legend(handles=axes.lines, loc="outside upper center", ncols=4, frameon=False)
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    report({case: compare(folder, *case) for case in CASES})
