"""Recovery from change on Waveform at SNR 1: ``python bench/drift.py``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ppfdt import GaussianNoise, PPFDTClassifier
from ppfdt.datasets import make_waveform

ROWS, CHANGE, RAMP, STEP, SEEDS = 400_000, 200_000, 100_000, 5_000, 3
AFTER = (10_000, 30_000, 100_000, 200_000)
PICTURE = Path(__file__).parents[1] / "docs/img/drift.png"
# The chance that a row's label is rotated, given its position and its original values.
STREAMS = {
    "no change": lambda at, X: 0,
    "abrupt": lambda at, X: at >= CHANGE,
    "gradual": lambda at, X: (at - CHANGE) / RAMP,
    "one region": lambda at, X: (at >= CHANGE) & (X[:, 6] > 4),
}


def curve(stream: str, adapt: bool, seed: int) -> tuple[list[float], int]:
    """Give the accuracy on original rows of the current concept after each step, and the events."""
    random = np.random.default_rng(seed)

    def draw(rows: int, at: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X, y = make_waveform(rows, random_state=random)
        return X, (y + (random.random(rows) < STREAMS[stream](at, X))) % 3

    X, y = draw(ROWS, np.arange(ROWS))
    noise = GaussianNoise.from_snr(X, snr=1.0)
    W = noise.perturb(X, random_state=random)
    model, found = PPFDTClassifier(noise, adapt_to_drift=adapt, random_state=seed), []
    for at in range(0, ROWS, STEP):
        model.partial_fit(W[at : at + STEP], y[at : at + STEP], classes=[0, 1, 2])
        found.append(100 * model.score(*draw(20_000, at + STEP - 1)))
    return found, len(model.drift_events_)


def main() -> None:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    print("| stream | adapting | " + " | ".join(f"+{rows:,}" for rows in AFTER), end="")
    print(" | mean throughout | events |\n|---|---" + "|--:" * (len(AFTER) + 2) + "|")
    for stream, axes in zip(STREAMS, figure.subplots(1, len(STREAMS), sharey=True), strict=True):
        for adapt in (False, True):
            curves, events = zip(*(curve(stream, adapt, s) for s in range(SEEDS)), strict=True)
            mean = np.mean(curves, axis=0)
            cells = [mean[(CHANGE + rows) // STEP - 1] for rows in AFTER] + [mean.mean()]
            print(f"| {stream} | {'yes' if adapt else 'no'} | ", end="")
            print(" | ".join(f"{cell:.1f}" for cell in [*cells, np.mean(events)]) + " |")
            positions, label = np.arange(STEP, ROWS + 1, STEP) / 1000, f"adapt_to_drift={adapt}"
            axes.plot(positions, mean, color="C0" if adapt else "0.6", label=label)
        axes.set(title=stream, xlabel="thousand rows")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("accuracy on original rows, %")
    figure.axes[0].legend(frameon=False, fontsize=8, loc="lower left")
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    main()
