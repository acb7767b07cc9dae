"""Accuracy on the suite, beside river and LightGBM: ``python bench/accuracy.py FOLDER``.

FOLDER holds NAME.csv.gz for each published set, with a header and the class in a column `label`.
docs/accuracy.md says where the sets are published.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from matplotlib.figure import Figure
from sklearn.metrics import recall_score

from ppfdt import PPFDTClassifier, PPFDTForestClassifier

SNRS = (0.25, 0.5, 1, 2, 4, 16)
SHORT_ROWS = 4500  # of which 3,000 train
# The law, the SNR and the most rows.
CASES = {f"Gaussian, SNR {snr}": ("gaussian", snr, None) for snr in SNRS} | {
    "uniform, SNR 1": ("uniform", 1, None),
    "Laplace, SNR 1": ("laplace", 1, None),
    "no noise": (None, 1, None),
    "Gaussian, SNR 1, 3,000 rows": ("gaussian", 1, SHORT_ROWS),
}
MAIN = "Gaussian, SNR 1"
PICTURE = Path(__file__).parents[1] / "docs/img/accuracy.png"


def our_probabilities(kind: type, task: suite.Task) -> tuple[np.ndarray, np.ndarray]:
    model = kind(task.noise, random_state=0).fit(task.train, task.train_labels)
    return model.predict_proba(task.test), model.predict_proba(task.noisy_test, perturbed=True)


LEARNERS = {
    "river": suite.river_probabilities,
    "LightGBM": suite.lightgbm_probabilities,
    "tree": partial(our_probabilities, PPFDTClassifier),
    "forest": partial(our_probabilities, PPFDTForestClassifier),
}


def run(folder: Path) -> pd.DataFrame:
    found = {}
    for name in [*suite.GENERATED, *suite.PUBLISHED]:
        X, y = suite.read(folder, name)
        for case, (law, snr, most) in CASES.items():
            rows = np.random.default_rng(1).permutation(len(y))[:most] if most else slice(None)
            task = suite.make_task(X[rows], y[rows], law, snr)
            for learner, probabilities in LEARNERS.items():
                found[case, name, learner] = suite.measure(task, *probabilities(task))
    table = pd.DataFrame(found.values(), pd.MultiIndex.from_tuples(found))
    return table.unstack(sort=False).sort_index(level=0, sort_remaining=False, kind="stable")


def print_table(title: str, table: pd.DataFrame, digits: int = 1) -> None:
    print(
        f"\n| {title} | " + " | ".join(table.columns) + " |\n|---" + "|--:" * table.shape[1] + "|"
    )
    for name, row in table.iterrows():
        print(f"| {name} | " + " | ".join(f"{value:.{digits}f}" for value in row) + " |")


def recall_table(folder: Path) -> pd.DataFrame:
    found = {}
    for name in ("bank", "shuttle"):
        task = suite.make_task(*suite.read(folder, name), "gaussian", 4)
        classes, counts = np.unique(task.test_labels, return_counts=True)
        for weight in (None, "balanced"):
            model = PPFDTClassifier(task.noise, class_weight=weight, random_state=0)
            predicted = model.fit(task.train, task.train_labels).predict(task.test)
            recall = 100 * recall_score(task.test_labels, predicted, labels=classes, average=None)
            found[f"{name}, {weight}"] = {
                "accuracy": 100 * np.mean(predicted == task.test_labels),
                "mean recall": recall.mean(),
                "recall of the commonest class": recall[counts.argmax()],
                "mean recall of the others": np.delete(recall, counts.argmax()).mean(),
            }
    return pd.DataFrame(found).T


def report(results: pd.DataFrame) -> None:
    means = results.groupby(level=0).mean().loc[list(CASES)]
    original = results["original"]
    worst = (original["tree"] - original["river"]).groupby(level=0).min()
    print_table("original rows", means["original"].assign(**{"tree - river, worst set": worst}))
    print_table("noisy rows", means["noisy"].drop("no noise"))
    for case in (MAIN, "Gaussian, SNR 4", "Laplace, SNR 1"):
        print_table(case, original.loc[case].T)
    print_table(f"log loss, {MAIN}", results["log_loss"].loc[MAIN].T, 3)

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, rows in zip(figure.subplots(1, 2, sharey=True), ("original", "noisy"), strict=True):
        for learner, style in zip(LEARNERS, ("C1.-", "C2.-", "C0.-", "C0:"), strict=True):
            axes.plot(SNRS, means[rows][learner].iloc[: len(SNRS)], style, label=learner)
        axes.set(xscale="log", xlabel="SNR of the Gaussian noise", title=f"scoring {rows} rows")
        axes.set_xticks(SNRS, map(str, SNRS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("mean accuracy over the suite, %")
    figure.axes[0].legend(frameon=False)
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.filterwarnings("ignore", "A seed is for simulation")
    warnings.filterwarnings("ignore", "Outliers inflate")  # the protocol sets the noise by variance
    report(run(folder))
    print_table("class_weight, Gaussian SNR 4", recall_table(folder))
