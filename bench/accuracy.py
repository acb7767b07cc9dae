"""Accuracy on the suite, beside three peers: ``python bench/accuracy.py FOLDER``.

FOLDER holds NAME.csv.gz for each published set, with a header and the class in a column `label`.
docs/accuracy.md says where the sets are published.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import recall_score
from suite import print_table

from ppfdt import PPFDTClassifier, PPFDTForestClassifier

SNRS, DRAWS = (0.25, 0.5, 1, 2, 4, 16), 3
SHORT_ROWS = 4500  # of which 3,000 train
# The law, the SNR and the most rows.
CASES = {f"Gaussian, SNR {snr}": ("gaussian", snr, None) for snr in SNRS} | {
    "uniform, SNR 1": ("uniform", 1, None),
    "Laplace, SNR 1": ("laplace", 1, None),
    "no noise": (None, 1, None),
    "Gaussian, SNR 1, 3,000 rows": ("gaussian", 1, SHORT_ROWS),
}
UNTIDY_CASES = {f"Gaussian, SNR {snr}": ("gaussian", snr, None) for snr in (100, 4, 1)}
MAIN = "Gaussian, SNR 1"
PICTURES = Path(__file__).parents[1] / "docs/img"


def our_probabilities(kind: type, told: bool, task: suite.Task) -> tuple[np.ndarray, np.ndarray]:
    model = kind(task.noise if told else None, random_state=0).fit(task.train, task.train_labels)
    return model.predict_proba(task.test), model.predict_proba(task.noisy_test, perturbed=True)


LEARNERS = {
    "river": suite.river_probabilities,
    "logistic": suite.logistic_probabilities,
    "LightGBM": suite.lightgbm_probabilities,
    "noise=None": partial(our_probabilities, PPFDTClassifier, False),
    "tree": partial(our_probabilities, PPFDTClassifier, True),
    "forest": partial(our_probabilities, PPFDTForestClassifier, True),
}
STYLES = {"river": "C1.-", "logistic": "C4.-", "LightGBM": "C2.-", "tree": "C0.-"}


def run(folder: Path, learners: list[str]) -> Iterator[dict]:
    for name in dict.fromkeys(suite.SUITE + suite.UNTIDY):
        X, y = suite.read(folder, name)
        cases = (CASES if name in suite.SUITE else {}) | (
            UNTIDY_CASES if name in suite.UNTIDY else {}
        )
        for case, (law, snr, most) in cases.items():
            rows = np.random.default_rng(1).permutation(len(y))[:most] if most else slice(None)
            for draw in range(DRAWS if law else 1):
                task = suite.make_task(X[rows], y[rows], law, snr, draw)
                for learner in learners:
                    found = suite.measure(task, *LEARNERS[learner](task))
                    yield {"case": case, "set": name, "learner": learner} | found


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


def report(records: pd.DataFrame) -> None:
    results = records.groupby(["case", "set", "learner"]).mean().unstack()
    results = results.reindex(columns=list(LEARNERS), level=1)
    main = results.loc[list(CASES), suite.SUITE, :]
    means, original = main.groupby(level=0).mean().loc[list(CASES)], main["original"]
    print_table("original rows", means["original"])
    print_table("noisy rows", means["noisy"].drop("no noise"))
    print_table("AUC, original rows", means["auc"])
    print_table("log loss, original rows", means["log_loss"], 3)
    for case in (MAIN, "Gaussian, SNR 4", "Laplace, SNR 1"):
        print_table(case, original.loc[case].loc[suite.SUITE, ["river", "LightGBM", "tree"]].T)
    untidy = {}
    for case in UNTIDY_CASES:
        own = results.loc[case].loc[suite.UNTIDY]
        own.loc["mean"] = own.mean()
        for name, row in own.iterrows():
            cells = row["log_loss"].map("{:.3f}".format) + row["auc"].map(" / {:.1f}".format)
            untidy[f"{name}, {case.removeprefix('Gaussian, ')}"] = cells.drop(["river", "forest"])
    print_table("log loss / AUC", pd.DataFrame(untidy).T)

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, rows in zip(figure.subplots(1, 2, sharey=True), ("original", "noisy"), strict=True):
        for learner, style in STYLES.items():
            axes.plot(SNRS, means[rows][learner].iloc[: len(SNRS)], style, label=learner)
        axes.set(xscale="log", xlabel="SNR of the Gaussian noise", title=f"scoring {rows} rows")
        axes.set_xticks(SNRS, map(str, SNRS))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("mean accuracy over the suite, %")
    figure.axes[0].legend(frameon=False)
    figure.savefig(PICTURES / "accuracy.png", dpi=90)


def plot_reliability(folder: Path) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for row, snr in zip(figure.subplots(2, len(suite.UNTIDY)), (100, 1), strict=True):
        for axes, name in zip(row, suite.UNTIDY, strict=True):
            task = suite.make_task(*suite.read(folder, name), "gaussian", snr)
            for learner in ("LightGBM", "tree"):
                scores = LEARNERS[learner](task)[0][:, 1]
                true, said = calibration_curve(
                    task.test_labels, scores, n_bins=10, strategy="quantile"
                )
                axes.plot(said, true, STYLES[learner], label=learner)
            axes.axline((0, 0), slope=1, color="0.6", linewidth=0.8, zorder=0)
            axes.set_title(f"{name}, SNR {snr}", fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("predicted probability, by tenth of the original rows", fontsize=10)
    figure.supylabel("share that are of the class", fontsize=10)
    figure.axes[0].legend(frameon=False)
    figure.savefig(PICTURES / "reliability.png", dpi=85)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", UserWarning)  # they are meant for a real release
    report(pd.DataFrame(run(folder, list(LEARNERS))))
    plot_reliability(folder)
    print_table("class_weight, Gaussian SNR 4", recall_table(folder))
