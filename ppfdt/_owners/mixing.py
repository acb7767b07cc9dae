"""Fit the `Mixing` of a pool: each expert's weight, its class ratios r, and the gate g.

`ppfdt._scoring.pool` has the formula that these go into. No training row is at hand, so the gate is
fitted to synthetic rows that each expert makes from its own model.
"""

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
    """Fit the mixing. `fading` is the share of each member's rows that still count."""
    n_experts = len(experts)
    n_classes = 1 + max(int(expert.classes.max()) for expert in experts)
    rates = class_rates(members, experts, n_classes)
    stream_stats = [expert.predictor.stream_stats for expert in experts]
    n_rows = np.array([stats.rows for stats in stream_stats])
    row_weights = np.array([stats.mean_weight for stats in stream_stats])
    row_weights = fading * np.maximum(row_weights / row_weights.max(), LIGHTEST)
    sizes = row_weights * n_rows

    # If no expert has compared two classes, the gate must: the answers are a mixture of experts.
    gate_decides = has_uncompared_classes(rates * n_rows[:, None])
    if gate_decides:
        weights = sizes
        ratios = np.ones((n_experts, 1))
    else:
        weights = row_weights * [
            weight_of(expert.predictor, member.settings)
            for member, expert in zip(members, experts, strict=True)
        ]
        ratios = rates
    mixing = Mixing(
        weights=weights / weights.sum(),
        sizes=sizes / sizes.sum(),
        ratios=ratios,
        slopes=np.zeros((n_experts, 0)),
        intercepts=np.zeros(n_experts),
        inputs=NO_INPUTS,
        steps=0,
    )

    within_memory = tuning.GATE_VALUES // (n_experts * (n_experts + union.n_features + n_classes))
    rows_per_expert = min(within_memory, tuning.GATE_ROWS)
    expert_rows = []
    if n_experts > 1 and rows_per_expert >= tuning.MIN_GATE_ROWS:
        random = np.random.default_rng(0)
        expert_labels = []
        for member, expert, rate in zip(members, experts, rates, strict=True):
            rows, labels = synthetic_batch(member, expert, rate, rows_per_expert, random)
            expert_rows.append(rows)
            expert_labels.append(np.zeros_like(labels) if gate_decides else labels)
        rows = np.concatenate(expert_rows)
        inputs, is_free = gate_inputs(rows, experts, mixing.weights, union)
        if is_free.size:
            mixing = mixing._replace(inputs=inputs)
            mixing = with_gate(mixing, inputs.of(rows), np.concatenate(expert_labels), is_free)
    if gate_decides:  # from one ratio for each expert, to one for each class that has rows
        mixing = mixing._replace(ratios=mixing.ratios * rates.any(axis=0))
    return without_faint_experts(normalised(mixing, rates), expert_rows)


def normalised(mixing: Mixing, rates: np.ndarray) -> Mixing:
    """Give each expert's r a mean of 1, and its scale to g: only their product is determined."""
    ratios = mixing.ratios / np.maximum(mixing.ratios.mean(axis=0), 1e-300)
    means = ratios @ rates.mean(axis=0)
    return mixing._replace(ratios=ratios / means[:, None], intercepts=np.log(means))


def without_faint_experts(mixing: Mixing, expert_rows: list[np.ndarray]) -> Mixing:
    """Take the weight from experts that matter for no class, and not even on rows like their own.

    The pool's iteration then gets more steps, the more the others' class ratios differ from 1.
    """
    ratios = mixing.ratios
    by_class = mixing.weights[:, None] * ratios
    is_asked = (by_class > tuning.FAINTEST * by_class.max(axis=0)).any(axis=1)
    for m, rows in enumerate(expert_rows):
        by_row = mixing.gate(rows) * mixing.weights  # [row][expert]
        is_asked[m] |= np.mean(by_row[:, m] / by_row.max(axis=1)) > 2 * tuning.FAINTEST
    weights = mixing.weights * is_asked
    ratios_in_use = ratios[is_asked][:, ratios.any(axis=0)]
    skew = np.abs(np.log(ratios_in_use + 1e-9)).max()
    steps = min(1 + math.ceil(4 * skew), tuning.MAX_POOLING_STEPS)
    return mixing._replace(weights=weights / weights.sum(), steps=steps)


def class_rates(members: Sequence[Learner], experts: list[Expert], n_classes: int) -> np.ndarray:
    """Give each expert's base rates, as [expert][the pool's class]."""
    rates = np.zeros((len(experts), n_classes))
    for m, (member, expert) in enumerate(zip(members, experts, strict=True)):
        rates[m, expert.classes] = base_rate_of(expert.predictor, member.settings)
    return rates


def has_uncompared_classes(rows: np.ndarray) -> bool:
    """Tell from rows[expert][class] whether no expert knows both of some two common classes."""
    is_common = rows.max(axis=0) >= tuning.COMMON_ROWS
    knows = (rows[:, is_common] >= tuning.SHARED_ROWS).astype(np.float32)
    return not (knows.T @ knows).all()


def unlinked_classes(
    members: Sequence[Learner], experts: list[Expert], n_classes: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Give two sets of classes that no chain of shared classes joins, if there are such.

    An expert knows only how its own classes differ, so nothing could tell those sets apart.
    """
    n_rows = np.array([expert.predictor.stream_stats.rows for expert in experts])
    rows = class_rates(members, experts, n_classes) * n_rows[:, None]
    must_link = rows.sum(axis=1) >= tuning.LINKED_ROWS  # a shorter stream may yet bring others
    # Start from the largest expert, and add those that share enough rows with the ones so far.
    is_linked = np.arange(len(rows)) == rows.sum(axis=1).argmax()
    while (must_link & ~is_linked).any():
        known = rows[is_linked].sum(axis=0)
        is_joining = ~is_linked & (np.minimum(rows, known).sum(axis=1) >= tuning.SHARED_ROWS)
        if not is_joining.any():
            other = rows[must_link & ~is_linked][0]
            return np.flatnonzero(known > other), np.flatnonzero(other > known)
        is_linked |= is_joining
    return None


def weight_of(predictor: Predictor, settings: Settings) -> float:
    """Give an expert's weight: more for more rows, and for less noise in them and their labels."""
    channel = settings.channel
    signal = channel.signal_share(channel.signal_variance(predictor.stream_stats.spread))
    rows = predictor.stream_stats.rows * settings.label_keep**2
    if channel.counted_bins and predictor.priors:
        signal *= max(predictor.priors.trust**2, 1e-6)
    return rows**tuning.ROWS_POWER * signal**tuning.SIGNAL_POWER


def base_rate_of(predictor: Predictor, settings: Settings) -> np.ndarray:
    """Give the mean of a model's answers: its classes' shares, under its class weights."""
    if predictor.priors:
        class_rows = predictor.priors.without_smoothing(predictor.blend.class_priors)
        factors = predictor.blend.class_factors
    else:  # the mean of the leaves' class frequencies, weighted by the rows that reach them
        class_rows = np.zeros(settings.classes)
        factors = predictor.trees[0].arrays().class_weights
        for tree in predictor.trees:
            counts = tree.arrays().counts
            left = tree.arrays().nodes["left"]
            is_leaf = left == np.arange(len(left))
            class_rows += (reach_of(tree) * is_leaf / np.maximum(counts.sum(axis=1), 1e-9)) @ counts
    if predictor.label_correction:
        reported = class_rows * (predictor.stream_stats.rows / class_rows.sum())
        class_rows = class_shares(reported, settings.label_keep)
        factors = predictor.label_correction.factors
    weighted = class_rows * factors
    shares = weighted if weighted.any() else factors
    return shares / shares.sum()


def synthetic_batch(
    member: Learner, expert: Expert, rate: np.ndarray, n_rows: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give rows like a member's originals, labelled by its answers, in the pool's codes."""
    rows = typical_rows(expert.predictor, member.scoring_schema, n_rows, random)
    has_rows = rate[expert.classes] > 0
    probabilities = (expert.predictor.probabilities(rows, False) + 1e-30) * has_rows
    cumulative = probabilities.cumsum(axis=1)
    points = random.random((n_rows, 1)) * cumulative[:, -1:]
    labels = (cumulative[:, :-1] <= points).sum(axis=1)
    return expert.recoding.undo(rows), expert.classes[labels]


def gate_inputs(
    rows: np.ndarray, experts: list[Expert], weights: np.ndarray, union: Schema
) -> tuple[GateFeatures, np.ndarray]:
    """Find the inputs in which some expert's population plainly differs from the others'.

    `rows` has as many synthetic rows from each expert, in turn. The second result marks, as
    [expert][input], who differs in which.

    Synthetic rows also differ by their models' noise and errors. Noise leaves a mean as it is, so a
    number must differ in that. A category must be one that some expert has never met.
    """
    centre, spread = centre_and_spread(rows)
    rows_per_expert = len(rows) // len(experts)
    inputs = []  # (column, centre, scale), as in `GateFeatures`
    who_differs = []
    for j in np.flatnonzero(spread > 0).tolist():
        values = rows[:, j]
        if j in union.categories:
            recodings = [expert.recoding for expert in experts]
            met = [recoding.lookups[recoding.columns.index(j)].keys for recoding in recodings]
            codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            for code in codes[counts > tuning.GATE_CATEGORY_SHARE * rows_per_expert].tolist():
                if not all(code in expert_codes for expert_codes in met):
                    inputs.append((j, code, 0.0))
                    who_differs.append(np.ones(len(experts), bool))
            continue
        # Halved, so that the difference cannot overflow. The scale cancels below.
        z = np.nan_to_num((values / 2 - centre[j] / 2) / spread[j]).reshape(len(experts), -1)
        means = z.mean(axis=1)
        shifts = np.abs(means - weights @ means) / (z.std() + 1e-300)
        differs = shifts > tuning.GATE_SHIFT + 3 / np.sqrt(rows_per_expert)
        if differs.any():
            inputs.append((j, centre[j], spread[j]))
            who_differs.append(differs)
    columns, centres, scales = np.array(inputs).reshape(-1, 3).T.copy()
    return GateFeatures(columns.astype(np.int64), centres, scales), np.array(who_differs).T


def with_gate(
    mixing: Mixing, design: np.ndarray, labels: np.ndarray, is_free: np.ndarray
) -> Mixing:
    """Fit P(expert | inputs, class) by multinomial logistic regression, with a ridge penalty.

    `design` is [row][input], with as many rows from each expert in turn. `is_free` marks the slopes
    that may differ from 0, as [expert][input]. The classes' coefficients correct the ratios.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    n_experts, n_classes = mixing.ratios.shape
    n_rows, n_inputs = design.shape
    design = np.hstack([design, labels[:, None] == np.arange(n_classes)])
    has_slopes = is_free.any(axis=1, keepdims=True)
    is_free = np.hstack([is_free, has_slopes.repeat(n_classes, axis=1)])
    makers = np.arange(n_experts).repeat(n_rows // n_experts)
    targets = makers[:, None] == np.arange(n_experts)  # one-hot
    offsets = np.log(mixing.ratios + 1e-12).T[labels]
    ridge = np.append(np.full(n_inputs, tuning.GATE_RIDGE), np.ones(n_classes))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = flat.reshape(n_experts, -1)
        log_posteriors = log_softmax(design @ slopes.T + offsets, axis=1)
        loss = (ridge * slopes**2).sum() / 2 - log_posteriors[targets].sum()
        gradient = ((np.exp(log_posteriors) - targets).T @ design + ridge * slopes) * is_free
        return loss / n_rows, gradient.ravel() / n_rows

    result = minimize(
        loss_and_gradient,
        np.zeros(is_free.size),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": tuning.GATE_STEPS},
    )
    slopes, by_class = np.split(result.x.reshape(n_experts, -1), [n_inputs], axis=1)
    return mixing._replace(ratios=mixing.ratios * np.exp(by_class), slopes=slopes.copy())
