"""Accuracy under a proved epsilon, beside a peer: ``python bench/epsilon.py FOLDER``.

FOLDER is as for bench/accuracy.py. Each column's 1% and 99% quantiles stand in for public bounds.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import suite
from matplotlib.figure import Figure
from multi_freq_ldpy.pure_frequency_oracles.ADP import ADP_Aggregator_MI, ADP_Client
from scipy.special import softmax
from suite import Task, bounds_of, print_table

from ppfdt import LocalDPNoise, PPFDTClassifier, SampledDPNoise

SETS = [name for name in suite.SUITE if name not in ("letter", "shuttle")]
EPSILONS, DRAWS, SHORT_ROWS = (0.5, 1, 2, 4, 8, 16), 3, 6000  # of which 4,000 train
PEER_BINS = 2, 3, 4, 6, 8, 16
PICTURE = Path(__file__).parents[1] / "docs/img/epsilon.png"


class Case(NamedTuple):
    epsilon: float  # for the whole record
    private_label: bool = False  # it then takes half
    most_rows: int | None = None


SERIES = {
    "label in the clear": [Case(epsilon) for epsilon in EPSILONS],
    "label included": [Case(epsilon, True) for epsilon in EPSILONS[1:]],
    "4,000 rows": [Case(epsilon, False, SHORT_ROWS) for epsilon in EPSILONS[1:]],
}


def our_probabilities(kind: type, clean: Task, case: Case, draw: int) -> np.ndarray:
    y, epsilon, label = clean.train_labels, case.epsilon / (1 + case.private_label), {}
    if case.private_label:
        label = {"label_epsilon": epsilon, "classes": np.unique(y).tolist()}
    noise = kind(epsilon, bounds_of(clean.train), **label)
    y = noise.perturb_labels(y, random_state=draw) if label else y
    W = noise.perturb(clean.train, random_state=draw)
    return PPFDTClassifier(noise, random_state=0).fit(W, y).predict_proba(clean.test)


def peer_probabilities(clean: Task, epsilon: float, bins: int, draw: int) -> np.ndarray:
    """Naive Bayes. Each row reports one column's bin, by the oracle with the least variance."""
    low, high = bounds_of(clean.train)
    train, test = (
        np.clip((X - low) / (high - low) * bins, 0, bins - 1).astype(int)
        for X in (clean.train, clean.test)
    )
    picked = np.random.default_rng(draw).integers(len(low), size=len(train))
    class_rows = np.bincount(clean.train_labels)
    logs = np.tile(np.log(class_rows), (len(test), 1))
    for label, column in np.ndindex(len(class_rows), len(low)):
        values = train[(clean.train_labels == label) & (picked == column), column].tolist()
        reports = [ADP_Client(value, bins, float(epsilon)) for value in values]
        shares = ADP_Aggregator_MI(reports, bins, float(epsilon)) if reports else np.ones(bins)
        # It rounds negative estimates to 0, so add about one standard error.
        shares = shares + 1 / np.sqrt(len(values) + 1) / np.expm1(min(epsilon, 2))
        logs[:, label] += np.log(shares / shares.sum())[test[:, column]]
    return softmax(logs, axis=1)


def answers(clean: Task, case: Case, draw: int) -> Iterator[tuple[str, np.ndarray]]:
    shares = np.bincount(clean.train_labels) / len(clean.train)
    yield "base rate", np.tile(shares, (len(clean.test), 1))
    yield "SampledDPNoise", our_probabilities(SampledDPNoise, clean, case, draw)
    if not case.private_label:
        yield "LocalDPNoise", our_probabilities(LocalDPNoise, clean, case, draw)
        for bins in PEER_BINS:
            yield f"peer {bins}", peer_probabilities(clean, case.epsilon, bins, draw)


def run(folder: Path) -> Iterator[dict]:
    for name in dict.fromkeys(SETS + suite.UNTIDY):
        X, y = suite.read(folder, name)
        for series, cases in SERIES.items():
            rows = np.random.default_rng(1).permutation(len(y))[: cases[0].most_rows]
            rows = rows if cases[0].most_rows else slice(None)
            clean = suite.make_task(X[rows], y[rows], None, 1)
            for case, draw in ((case, draw) for case in cases for draw in range(DRAWS)):
                place = {"series": series, "epsilon": case.epsilon, "set": name}
                for learner, answer in answers(clean, case, draw):
                    yield place | {"learner": learner} | suite.measure(clean, answer, answer)


def report(records: pd.DataFrame) -> None:
    results = records.groupby(["series", "epsilon", "set", "learner"]).mean().unstack()
    accuracy, auc, loss = (results[name].copy() for name in ("original", "auc", "log_loss"))
    for table in (accuracy, auc):  # the peer's best bins for each set and measure, in hindsight
        table["naive Bayes"] = table.filter(like="peer").max(axis=1)
    shown = ["SampledDPNoise", "naive Bayes", "LocalDPNoise"]
    accuracy, auc = (own.loc[:, :, SETS].groupby(level=[0, 1]).mean() for own in (accuracy, auc))
    cells = accuracy[shown].map("{:.1f}".format) + auc[shown].map(" / {:.1f}".format)
    excess = loss["SampledDPNoise"] - loss["base rate"]
    cells["log loss less the base rate's, worst set"] = (
        excess.groupby(level=[0, 1]).max().map("{:+.3f}".format)
    )
    for series in SERIES:
        print_table(f"epsilon, {series}", cells.loc[series].replace("nan / nan", ""))
    by_set = results.loc["label in the clear"].xs("SampledDPNoise", axis=1, level=1)
    by_set = by_set["original"].map("{:.1f}".format) + by_set["auc"].map(" / {:.1f}".format)
    print_table("SampledDPNoise", by_set.unstack(0))

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    lines = [("label in the clear", name, name) for name in shown]
    lines += [(series, shown[0], f"{shown[0]}, {series}") for series in list(SERIES)[1:]]
    styles = "C0.-", "C1.-", "C2.-", "C0.--", "C0.:"
    for axes, means, title in zip(
        figure.subplots(1, 2), (accuracy, auc), ("accuracy", "AUC"), strict=True
    ):
        for (series, learner, label), style in zip(lines, styles, strict=True):
            axes.plot(means.loc[series, learner], style, label=label)
        axes.axhline(means["base rate"].iloc[-1], color="0.6", linewidth=0.8, label="base rate")
        axes.set(xscale="log", xlabel="epsilon of a record", ylabel=f"mean {title}, %")
        axes.set_xticks(EPSILONS, map(str, EPSILONS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[1].legend(frameon=False, fontsize=8, loc=(0.42, 0.08))
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", UserWarning)  # they are meant for a real release
    report(pd.DataFrame(run(parser.parse_args().folder)))
