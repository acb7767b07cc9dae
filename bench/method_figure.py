"""Draw the figure of docs/method.md: ``python bench/method_figure.py``."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ppfdt import GaussianNoise
from ppfdt._input.schema import Schema
from ppfdt._restoring import learn_priors, prepare

ROWS, SHOWN = 30_000, 3000
PICTURE = Path(__file__).parents[1] / "docs/img/restoration.png"


def originals(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An age, and a debt that is exactly 0 for half of the people."""
    age = random.uniform(20, 70, ROWS)
    debt = random.gamma(6, 3, ROWS) * (random.random(ROWS) < 0.5)
    return np.column_stack([age, debt]), (debt > 0) & (age < 45)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    X, y = originals(np.random.default_rng(0))
    noise = GaussianNoise.from_snr(X, snr=4.0)
    W = noise.perturb(X, random_state=0)
    learner, batch = prepare(W, y, Schema.infer(W), noise, 0)
    priors = learn_priors(learner.settings, batch)
    panels = {"originals": X, "reports, at SNR 4": W}
    for name, shares in (("Gaussian", (1, 0, 0)), ("histogram", (0, 1, 0))):
        alone = replace(priors, shares=shares)
        panels[f"draws: {name} mixture"] = alone.draw(batch, 0, 0)
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    for axes, name in zip(figure.subplots(1, 4, sharex=True, sharey=True), panels, strict=True):
        colours = np.where(y[:SHOWN], "C1", "C0")
        axes.scatter(*panels[name][:SHOWN].T, s=3, c=colours, alpha=0.5, linewidths=0)
        axes.set(title=name, xlabel="age")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("debt")
    figure.savefig(PICTURE, dpi=90)
