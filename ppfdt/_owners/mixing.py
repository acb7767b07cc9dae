"""Weigh learners against each other, and learn from made-up rows which of them knows which."""

import math
from collections.abc import Sequence

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import Settings
from ppfdt._learning.weight_scale import LIGHTEST
from ppfdt._owners import tuning
from ppfdt._priors.layout import centre_and_spread
from ppfdt._scoring.importance import reach_of
from ppfdt._scoring.label_correction import class_shares
from ppfdt._scoring.pool import Expert, GateFeatures, Mixing
from ppfdt._scoring.predictor import Predictor
from ppfdt._scoring.typical import typical_rows

NO_INPUTS = GateFeatures(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def learn_mixing(
    members: Sequence[Learner], experts: list[Expert], union: Schema, fading: np.ndarray
) -> Mixing:
    """`fading` is the share of each member's rows that still count."""
    count, classes = len(experts), 1 + max(int(expert.classes.max()) for expert in experts)
    rates = class_rates(members, experts, classes)
    records = [expert.predictor.stream_stats for expert in experts]
    n_rows = np.array([record.rows for record in records])
    row_weights = np.array([record.mean_weight for record in records])
    row_weights = fading * np.maximum(row_weights / row_weights.max(), LIGHTEST)
    sizes = row_weights * n_rows
    # If no expert has compared two classes, the gate must: the answers are a mixture of experts.
    by_experts = has_uncompared_classes(rates * n_rows[:, None])
    if by_experts:
        weights, ratios = sizes, np.ones((count, 1))
    else:
        pairs = zip(members, experts, strict=True)
        weights = row_weights * [weight_of(expert.predictor, own.settings) for own, expert in pairs]
        ratios = rates
    blank = np.zeros((count, 0)), np.zeros(count), NO_INPUTS
    mixing = Mixing(weights / weights.sum(), sizes / sizes.sum(), ratios, *blank, 0)

    each = tuning.GATE_VALUES // (count * (count + union.n_features + classes))
    each, random = min(each, tuning.GATE_ROWS), np.random.default_rng(0)
    made = []
    if count > 1 and each >= tuning.FEWEST_GATE_ROWS:
        made = [made_up(*own, each, random) for own in zip(members, experts, rates, strict=True)]
        rows, labels = map(np.concatenate, zip(*made, strict=True))
        inputs, free = differences(rows, experts, mixing.weights, union)
        if free.size:
            given = np.zeros_like(labels) if by_experts else labels
            mixing = with_gate(mixing._replace(inputs=inputs), inputs.of(rows), given, free)
    if by_experts:
        mixing = mixing._replace(ratios=mixing.ratios * rates.any(axis=0))
    # Only the product of g and r is determined, so r is given a mean of 1.
    ratios = mixing.ratios / np.maximum(mixing.ratios.mean(axis=0), 1e-300)
    means = ratios @ rates.mean(axis=0)
    ratios, intercepts = ratios / means[:, None], np.log(means)
    mixing = mixing._replace(ratios=ratios, intercepts=intercepts)

    says = mixing.weights[:, None] * ratios
    is_asked = (says > tuning.FAINTEST * says.max(axis=0)).any(axis=1)
    for m, (rows, _) in enumerate(made):
        says = mixing.gate(rows) * mixing.weights
        is_asked[m] |= np.mean(says[:, m] / says.max(axis=1)) > 2 * tuning.FAINTEST
    weights = mixing.weights * is_asked
    skew = np.abs(np.log(ratios[is_asked][:, ratios.any(axis=0)] + 1e-9)).max()
    steps = min(1 + math.ceil(4 * skew), tuning.MOST_POOLING_STEPS)
    return mixing._replace(weights=weights / weights.sum(), steps=steps)


def class_rates(members: Sequence[Learner], experts: list[Expert], n_classes: int) -> np.ndarray:
    """Give each expert's base rates, as [expert][the pool's class]."""
    rates = np.zeros((len(experts), n_classes))
    for m, (member, expert) in enumerate(zip(members, experts, strict=True)):
        rates[m, expert.classes] = base_rate_of(expert.predictor, member.settings)
    return rates


def has_uncompared_classes(rows: np.ndarray) -> bool:
    """Tell from [expert][class] whether two common classes have no expert that knows them both."""
    is_common = rows.max(axis=0) >= tuning.COMMON_ROWS
    knows = (rows[:, is_common] >= tuning.SHARED_ROWS).astype(np.float32)
    return not (knows.T @ knows).all()


def unlinked_classes(
    members: Sequence[Learner], experts: list[Expert], n_classes: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Give two sets of classes that no chain of shared classes joins, if there are such.

    A expert knows only how its own classes differ, so nothing could tell those sets apart.
    """
    n_rows = np.array([expert.predictor.stream_stats.rows for expert in experts])
    rows = class_rates(members, experts, n_classes) * n_rows[:, None]
    is_telling = rows.sum(axis=1) >= tuning.TELLING_ROWS  # a shorter stream may yet bring others
    is_linked = np.arange(len(rows)) == rows.sum(axis=1).argmax()
    while (is_telling & ~is_linked).any():
        known = rows[is_linked].sum(axis=0)
        is_joining = ~is_linked & (np.minimum(rows, known).sum(axis=1) >= tuning.SHARED_ROWS)
        if not is_joining.any():
            other = rows[is_telling & ~is_linked][0]
            return np.flatnonzero(known > other), np.flatnonzero(other > known)
        is_linked |= is_joining
    return None


def weight_of(predictor: Predictor, settings: Settings) -> float:
    channel = settings.channel
    signal = channel.signal_share(channel.signal_variance(predictor.stream_stats.spread))
    rows = predictor.stream_stats.rows * settings.label_keep**2
    if channel.counted_bins and predictor.priors:
        signal *= max(predictor.priors.trust**2, 1e-6)
    return rows**tuning.ROWS_POWER * signal**tuning.SIGNAL_POWER


def base_rate_of(predictor: Predictor, settings: Settings) -> np.ndarray:
    """Give the mean of a model's answers: its classes' shares, under its class weights."""
    if predictor.priors:
        rows, factors = predictor.blend.class_priors, predictor.blend.class_factors
        rows = predictor.priors.without_smoothing(rows)
    else:
        rows, factors = np.zeros(settings.classes), predictor.trees[0].arrays().class_weights
        for tree in predictor.trees:
            counts, left = tree.arrays().counts, tree.arrays().nodes["left"]
            reach = reach_of(tree) * (left == np.arange(len(left)))
            rows += (reach / np.maximum(counts.sum(axis=1), 1e-9)) @ counts
    if predictor.flips:
        reported = rows * (predictor.stream_stats.rows / rows.sum())
        rows, factors = class_shares(reported, settings.label_keep), predictor.flips.factors
    shares = rows * factors if (rows * factors).any() else factors
    return shares / shares.sum()


def made_up(
    member: Learner, expert: Expert, rate: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give rows like a member's originals, with classes by its own answers."""
    rows = typical_rows(expert.predictor, member.scoring_schema, count, random)
    chances = (expert.predictor.probabilities(rows, False) + 1e-30) * (rate[expert.classes] > 0)
    below = chances.cumsum(axis=1)
    labels = (below[:, :-1] <= random.random((count, 1)) * below[:, -1:]).sum(axis=1)
    return expert.recoding.undo(rows), expert.classes[labels]


def differences(
    rows: np.ndarray, experts: list[Expert], weights: np.ndarray, union: Schema
) -> tuple[GateFeatures, np.ndarray]:
    """Find the inputs in which some expert's population plainly differs, and mark [expert][input].

    Made-up rows also differ by their models' noise and errors. Noise leaves a mean as it is, so a
    number must differ in that. A category must be one that some expert has never met.
    """
    centre, spread = centre_and_spread(rows)
    found, marks, each = [], [], len(rows) // len(experts)
    for j in np.flatnonzero(spread > 0).tolist():
        values = rows[:, j]
        if j in union.categories:
            lists = [own.recoding.lookups[own.recoding.columns.index(j)].keys for own in experts]
            codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            for code in codes[counts > tuning.GATE_CATEGORY_SHARE * each].tolist():
                if not all(code in keys for keys in lists):
                    found.append((j, code, 0.0))
                    marks.append(np.ones(len(experts), bool))
            continue
        z = np.nan_to_num((values / 2 - centre[j] / 2) / spread[j]).reshape(len(experts), -1)
        gaps = np.abs(z.mean(axis=1) - weights @ z.mean(axis=1)) / (z.std() + 1e-300)
        if (differs := gaps > tuning.GATE_SHIFT + 3 / np.sqrt(each)).any():
            found.append((j, centre[j], spread[j]))
            marks.append(differs)
    columns, centres, scales = np.array(found).reshape(-1, 3).T.copy()
    return GateFeatures(columns.astype(np.int64), centres, scales), np.array(marks).T


def with_gate(mixing: Mixing, design: np.ndarray, labels: np.ndarray, free: np.ndarray) -> Mixing:
    """Fit P(expert | inputs, class) by logistic regression. Each expert has made as many rows.

    `free` marks the slopes that may differ from 0.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    (count, classes), (n, width) = mixing.ratios.shape, design.shape
    design = np.hstack([design, labels[:, None] == np.arange(classes)])
    free = np.hstack([free, free.any(axis=1, keepdims=True).repeat(classes, axis=1)])
    is_own = np.arange(count).repeat(n // count)[:, None] == np.arange(count)
    offsets = np.log(mixing.ratios + 1e-12).T[labels]
    ridge = np.append(np.full(width, tuning.GATE_RIDGE), np.ones(classes))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = flat.reshape(count, -1)
        logs = log_softmax(design @ slopes.T + offsets, axis=1)
        gradient = ((np.exp(logs) - is_own).T @ design + ridge * slopes) * free
        return ((ridge * slopes**2).sum() / 2 - logs[is_own].sum()) / n, gradient.ravel() / n

    options = {"maxiter": tuning.GATE_STEPS}
    found = minimize(loss, np.zeros(free.size), (), "L-BFGS-B", True, options=options).x
    slopes, by_class = np.split(found.reshape(count, -1), [width], axis=1)
    return mixing._replace(ratios=mixing.ratios * np.exp(by_class), slopes=slopes.copy())
