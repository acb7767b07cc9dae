"""Accuracy and exposure across noises, by simulation on an owner's sample."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ppfdt._audit import AuditReport, audit
from ppfdt._audit._trial import take_rows
from ppfdt._classifier import PPFDTClassifier
from ppfdt._input import tables
from ppfdt._input.checks import draw_seed, is_number, is_whole, require
from ppfdt._input.labels import Labels
from ppfdt.evaluation._prequential import check_model
from ppfdt.evaluation._tradeoff_result import Level, Spread, Tradeoff
from ppfdt.noise import CountDPNoise, Noise, SampledDPNoise
from ppfdt.noise._counter import RowCounter
from ppfdt.noise._keystream import key_from_seed
from ppfdt.noise._owner_table import match_list, public_array


class Outcome(NamedTuple):
    """What one noise gave on one split."""

    accuracy: float
    noisy_accuracy: float | None = None  # None for counts, as is the next: no row leaves
    report: AuditReport | None = None


@dataclass
class Repeat:
    """One split of the sample, which every noise is tried on."""

    model: Any
    table: tables.Table
    y: np.ndarray
    classes: np.ndarray
    train: np.ndarray  # the positions of the rows that are learnt
    test: np.ndarray  # and of those that are held out
    seed: int

    def learn(self, noise: Noise | None, table: tables.Table) -> Any:
        """Give a new model of the training rows of `table`, which carries `noise` already."""
        model = clone(self.model).set_params(noise=noise, random_state=self.seed)
        y = self.y[self.train]
        if noise is not None and noise.classes:
            y = noise._simulate_labels(y, key_from_seed(self.seed))
        return model.partial_fit(take_rows(table, self.train), y, self.classes)

    def learn_counts(self, noise: CountDPNoise) -> Any:
        """Give a new model of the training rows' noisy counts."""
        counter = RowCounter(noise)
        rows = take_rows(self.table, self.train)
        counter.add(rows, self.y[self.train], self.model.categorical_features)
        model = clone(self.model).set_params(noise=noise, random_state=self.seed)
        return model.partial_fit(counter.simulate(key_from_seed(self.seed)))

    def with_classes(self, public: tuple) -> "Repeat":
        """Give this split with its labels spelt as a noise's public classes are."""
        codes = match_list(self.y, public).codes
        classes = public_array(public)
        if (codes < 0).any():
            raise ValueError(
                f"The labels hold {self.y[codes < 0].tolist()[0]!r}, which is not among the "
                f"noise's classes {list(public)!r}."
            )
        return replace(self, y=classes[codes], classes=classes)

    def score(self, model: Any, table: tables.Table, noisy: bool = False) -> float:
        return model.score(take_rows(table, self.test), self.y[self.test], perturbed=noisy)

    def majority(self) -> float:
        """Give the accuracy of always answering the commonest class of the training rows."""
        classes, counts = np.unique(self.y[self.train], return_counts=True)
        return float(np.mean(self.y[self.test] == classes[counts.argmax()]))

    def try_noise(self, noise: Noise, audit_rows: int) -> Outcome:
        """Perturb the sample, learn from it, score the model and attack the noisy rows."""
        X = take_rows(self.table, slice(None))
        noise = copy.copy(noise)  # using a noise may fix its number of columns
        if isinstance(noise, CountDPNoise):
            split = self.with_classes(noise.classes)
            return Outcome(split.score(split.learn_counts(noise), self.table))
        options = {"categorical_features": self.model.categorical_features}
        report = audit(X, noise, y=self.y, max_rows=audit_rows, random_state=self.seed, **options)
        noisy = tables.as_table(noise._simulate(X, key_from_seed(self.seed), **options))
        split = self.with_classes(noise.classes) if noise.classes else self
        model = split.learn(noise, noisy)
        accuracy = split.score(model, self.table)
        return Outcome(accuracy, split.score(model, noisy, noisy=True), report)


def tradeoff(
    X: Any,
    y: Any,
    noises: Iterable[Noise] | Mapping[Any, Noise],
    *,
    model: Any = None,
    repeats: int = 3,
    test_size: float = 1 / 3,
    audit_rows: int = 2000,
    random_state: Any = None,
) -> Tradeoff:
    """Measure accuracy and exposure under each of several noises, to help choose one.

    Each repeat shuffles the rows, holds some out and draws fresh noise. The result is computed
    from the original rows, so it is for their owner alone.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        Original rows, at least 20. Accuracy grows with their number, above all under strong noise.
    y : array-like of shape (n_samples,)
    noises : list of Noise, or mapping from label to Noise
        Those in a list are labelled by their total epsilon or their measured SNR. One with a
        `label_epsilon` randomises the labels that are learnt. Accuracy is against the true ones.
        Under `CountDPNoise` one owner counts all the rows, and there is no row to attack.
    model : PPFDTClassifier or PPFDTForestClassifier, default=None
        Its parameters are used, `categorical_features` for the noise too, but not its `noise` or
        `random_state`. It is not changed. None is ``PPFDTClassifier()``.
    repeats : int, default=3
    test_size : float, default=1/3
        The share of the rows that is held out.
    audit_rows : int, default=2000
        The `max_rows` of each `audit`. Fewer rows are linked in a larger pool.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Tradeoff

    Examples
    --------
    >>> from ppfdt import GaussianNoise
    >>> from ppfdt.datasets import make_waveform
    >>> X, y = make_waveform(600, random_state=0)
    >>> noises = {snr: GaussianNoise.from_snr(X, snr=snr) for snr in (4, 0.25)}
    >>> weak, strong = tradeoff(X, y, noises, repeats=1, random_state=0).levels
    >>> weak.linked.mean > 0.9, strong.linked.mean < 0.2
    (True, True)
    """
    model = PPFDTClassifier() if model is None else model
    check_model(model)
    given_labels, noises = list_noises(noises)
    require(is_whole(repeats, 1), "repeats", "a whole number of at least 1", repeats)
    require(is_whole(audit_rows, 20), "audit_rows", "a whole number of at least 20", audit_rows)
    valid = is_number(test_size) and 0 < test_size < 1
    require(valid, "test_size", "a share above 0 and below 1", test_size)
    table = tables.as_table(X)
    labels = Labels.infer(y)
    y = labels.classes[labels.encode(y, len(table))]
    n_test = min(max(round(test_size * len(y)), 1), len(y) - 1)

    random = np.random.default_rng(draw_seed(random_state))
    outcomes: list[list[Outcome]] = [[] for _ in noises]  # [noise][repeat]
    no_noise = []
    majority = []
    for _ in range(repeats):
        test, train = np.split(random.permutation(len(y)), [n_test])
        repeat = Repeat(model, table, y, labels.classes, train, test, draw_seed(random))
        for noise, of_noise in zip(noises, outcomes, strict=True):
            of_noise.append(repeat.try_noise(noise, audit_rows))
        no_noise.append(repeat.score(repeat.learn(None, table), table))
        majority.append(repeat.majority())
    level_labels = given_labels or default_labels(noises, outcomes)
    audits = [of_noise[0].report for of_noise in outcomes if of_noise[0].report]
    return Tradeoff(
        levels=list(map(summarise, level_labels, noises, outcomes)),
        no_noise=Spread.of(no_noise),
        majority=Spread.of(majority),
        n_train=len(y) - n_test,
        n_test=n_test,
        pool_size=audits[0].linkage.pool_size if audits else 0,
    )


def list_noises(noises: Any) -> tuple[list[str], list[Noise]]:
    """Check the argument `noises`, and give its labels, if it has any, and its noises."""
    labels = []
    listed = []
    if isinstance(noises, Mapping):
        labels = list(map(str, noises))
        listed = list(noises.values())
    elif isinstance(noises, Iterable):
        listed = list(noises)
    valid = listed and all(isinstance(noise, Noise) for noise in listed)
    require(valid, "noises", "a list of noises, such as [GaussianNoise(1.0)], or a mapping", noises)
    return labels, listed


def summarise(label: str, noise: Noise, outcomes: list[Outcome]) -> Level:
    """Gather one noise's figures over the repeats."""
    accuracy = Spread.of(outcome.accuracy for outcome in outcomes)
    if isinstance(noise, CountDPNoise):
        return Level(label, noise.epsilon, [], accuracy, None, None, None, None, delta=noise.delta)
    reports = [outcome.report for outcome in outcomes if outcome.report]
    explained = [share for share in map(variance_explained, reports) if share is not None]
    return Level(
        label=label,
        epsilon=reports[0].epsilon,
        unprotected=reports[0].unprotected,
        accuracy=accuracy,
        noisy_accuracy=Spread.of(outcome.noisy_accuracy or 0.0 for outcome in outcomes),
        explained=Spread.of(explained) if explained else None,
        linked=Spread.of(report.linkage.overall for report in reports),
        extreme_linked=Spread.of(report.linkage.extreme for report in reports),
        label_epsilon=reports[0].label_epsilon,
        n_reported=reports[0].n_reported,
    )


def variance_explained(report: AuditReport) -> float | None:
    """Give the better attack's figure. Guessing each column's mean is an attack that scores 0."""
    if not report.row:
        return None
    by_attack = report.row.linear.variance_explained, report.row.restoration.variance_explained
    shares = [share for share in by_attack if share is not None]
    return max(0.0, *shares) if shares else None


def default_labels(noises: list[Noise], by_noise: list[list[Outcome]]) -> list[str]:
    """Label each noise. A sampled one is told from another noise of the same epsilon."""
    labels = list(map(default_label, noises, by_noise))
    return [
        f"{label}, sampled"
        if isinstance(noise, SampledDPNoise) and labels.count(label) > 1
        else label
        for label, noise in zip(labels, noises, strict=True)
    ]


def default_label(noise: Noise, outcomes: list[Outcome]) -> str:
    if isinstance(noise, CountDPNoise):
        return f"epsilon {noise.epsilon:g}, counts"
    reports = [outcome.report for outcome in outcomes if outcome.report]
    if reports[0].epsilon is not None:
        return f"epsilon {reports[0].epsilon:g}"
    ratios = [report.row.snr for report in reports if report.row]
    if not ratios:
        return reports[0].noise
    rounded = float(f"{np.mean(ratios):.2g}")  # and written again, so that 120 is not 1.2e+02
    return f"SNR {rounded:g}"
