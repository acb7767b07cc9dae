"""The state of a model in a few lines."""

import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ppfdt._learning.budget import MB
from ppfdt._learning.learner import Learner
from ppfdt._output.display import (
    SHORT_STREAM_NOTE,
    WEAK_COUNTS_NOTE,
    Printed,
    counted,
    shortened,
    table,
)
from ppfdt._owners.committee import Model, experts_of
from ppfdt._priors.frozen import NAMES
from ppfdt._scoring.decision import as_listed, class_thresholds
from ppfdt._scoring.pool import Scorer
from ppfdt.explain._rules import TextLimits, feature_key, feature_name
from ppfdt.explain._stalls import Stall, find_stalls
from ppfdt.explain._terms import largest_first
from ppfdt.explain._view import NodeTable, learner_of, percent, threshold_notes

SHOWN = 10  # classes, and features, in the text
LINE_CHARACTERS = 80


@dataclass(frozen=True)
class Importance:
    """One feature's entry in `feature_importances_`."""

    feature: str | int
    importance: float


@dataclass(frozen=True)
class Part:
    """One merged model, or one group of like noises."""

    noise: str | None
    n_rows: int
    n_trees: int
    weight: float


@dataclass(frozen=True, repr=False)
class Summary(Printed):
    """What a model has learnt, and why its leaves have not split. Print it to read it.

    Attributes
    ----------
    n_rows, n_features, n_trees, n_leaves, depth : int
    classes : list
    noise : str or None
        The name of the noise's class.
    method : {"restore", "threshold", "counts", "plain"}
        "plain" if there is no noise to allow for.
    linear_leaves : int
        The leaves that answer with their linear model. The others use their majority.
    mixture_votes : bool
        Whether a mixture has a part in predictions for original rows.
    memory_bytes : int
    drift_events : int or None
        The length of `drift_events_`, or None if the model does not watch for drift.
    warm_up : int or None
        The number of rows at which the model stops being provisional, or None once it has.
    scoring_only : bool
    importances : list
        Each `feature` that has an `importance`, the largest first.
    stalls : list
        Per `reason` for not splitting: the number of `leaves`, the `share` of rows that reach
        them, and a `detail` on the busiest one. docs/explain.md lists the reasons.
    priors : dict
        The share of the draws that comes from "gaussian" and from "histogram", and the "flat"
        share that leaves a report as it is. It is empty if the model does not restore its rows.
    votes : dict
        For "original" and for "noisy" rows without missing values, the weights of "trees",
        "gaussian" and "histogram" in the answer. It is empty likewise.
    too_short : bool
        Whether the stream is too short for its noise to show what the features say, so that
        answers stay near the base rate.
    parts : list
        For a model that was merged or has learnt unlike noises, each part's `noise`, `n_rows`,
        `n_trees` and `weight`, the heaviest first. Trees are numbered in that order, and `noise`,
        `method`, `warm_up`, `stalls`, `priors` and `votes` are the first part's. Otherwise empty.
    decision_thresholds : list
        Each class's, or None. It is empty if the most probable class is predicted.
    """

    n_rows: int
    n_features: int
    n_trees: int
    n_leaves: int
    depth: int
    classes: list[Any]
    noise: str | None
    method: str
    linear_leaves: int
    mixture_votes: bool
    memory_bytes: int
    drift_events: int | None
    warm_up: int | None
    scoring_only: bool
    importances: list[Importance]
    stalls: list[Stall]
    priors: dict[str, float] = field(default_factory=dict)
    votes: dict[str, dict[str, float]] = field(default_factory=dict)
    too_short: bool = False
    parts: list[Part] = field(default_factory=list)
    decision_thresholds: list[float | None] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes as nested dicts and lists.

        Returns
        -------
        dict
        """
        return asdict(self)

    def __str__(self) -> str:
        lines = self._overview()
        if self.parts:
            lines += ["", *self._part_table()]
        if self.importances:
            lines += ["", *self._importance_table()]
        if self.stalls:
            lines += ["", *self._stall_lines()]
        return "\n".join(lines)

    def _part_table(self) -> list[str]:
        heading = f"Of {len(self.parts):,} parts, the first is described above"
        rows = [[heading, "rows", "trees", "weight"]]
        for part in self.parts[:SHOWN]:
            noise = part.noise or "no noise"
            rows.append([noise, f"{part.n_rows:,}", str(part.n_trees), f"{part.weight:.0%}"])
        return table(rows)

    def _importance_table(self) -> list[str]:
        rows = [["Feature", "importance"]]
        for entry in self.importances[:SHOWN]:
            rows.append([shortened(feature_name(entry.feature), 60), f"{entry.importance:.3f}"])
        return table(rows)

    def _stall_lines(self) -> list[str]:
        if self.n_leaves > self.n_trees:
            lines = ["Why the leaves have not split, and the busiest of each kind:"]
        else:
            lines = ["Why there is no split yet:"]
        for stall in self.stalls:
            leaves = counted(stall.leaves, "leaf", "leaves")
            lines.append(f"  {stall.reason}: {leaves}, {percent(stall.share)} of rows")
            lines += ["    " + line for line in textwrap.wrap(stall.detail, LINE_CHARACTERS - 4)]
        return lines

    def _overview(self) -> list[str]:
        lines = [
            f"{counted(self.n_trees, 'tree')} with {counted(self.n_leaves, 'leaf', 'leaves')}, "
            f"depth {self.depth}, in {self.memory_bytes / MB:.2f} MiB",
            f"Learnt from {counted(self.n_rows, 'row')} of {counted(self.n_features, 'feature')}",
            f"Classes: {TextLimits(characters=40, categories=SHOWN).listing(self.classes)}",
            f"Noise: {self.noise or 'none'}. Method: {self.method}.",
            f"Leaves that answer by linear model: {self.linear_leaves:,}. "
            f"By majority: {self.n_leaves - self.linear_leaves:,}.",
        ]
        lines += threshold_notes(self.classes, self.decision_thresholds)
        if self.priors:
            lines.append(f"Priors: {list_shares(self.priors)}.")
        for kind, weights in self.votes.items():
            lines.append(f"Votes on {kind} rows: {list_shares(weights)}.")
        if self.too_short:
            warning = WEAK_COUNTS_NOTE if self.method == "counts" else SHORT_STREAM_NOTE
            lines += textwrap.wrap(warning, LINE_CHARACTERS)
        if self.drift_events is not None:
            lines.append(f"Drift events: {self.drift_events:,}")
        if self.warm_up is not None:
            lines.append(
                f"Warm-up: the model is provisional, and is rebuilt at row {self.warm_up:,}."
            )
        if self.scoring_only:
            lines.append("Saved for scoring only: it has no counters, and will not split again.")
        return lines


def list_shares(weights: dict[str, float]) -> str:
    return ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items() if weight)


def summary(model: Any) -> Summary:
    """Describe a model, and say why its leaves have not split.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier

    Returns
    -------
    Summary

    Examples
    --------
    >>> from ppfdt import PPFDTClassifier
    >>> model = PPFDTClassifier().fit([[1.0], [2.0]] * 20, ["a", "b"] * 20)
    >>> summary(model).stalls[0].detail
    'It has counted 40 rows, and is checked at 200 (grace_period=200).'
    """
    learnt = learner_of(model)
    memory_bytes = int(learnt.memory_bytes())
    heaviest, _, _ = learnt.read(lambda scorer: experts_of(learnt, scorer)[0])
    stalls = [] if heaviest.scoring_only else heaviest.inspect(find_stalls)
    result = learnt.read(lambda scorer: build_summary(learnt, scorer, memory_bytes, stalls))
    thresholds = class_thresholds(model.decision_threshold, result.classes, may_grow=True)
    return replace(result, decision_thresholds=as_listed(thresholds))


def noise_name(learner: Learner) -> str | None:
    noise = learner.given["noise"]
    return None if noise is None else type(noise).__name__


def build_summary(model: Model, scorer: Scorer, memory_bytes: int, stalls: list[Stall]) -> Summary:
    """Describe a model that is being read. Of a merged one, settings are the heaviest part's."""
    experts = experts_of(model, scorer)
    learner, heaviest, _ = experts[0]
    predictor = heaviest.predictor
    settings = learner.settings
    trees = [NodeTable(tree) for tree in scorer.trees]
    importances = scorer.importances()
    parts = [
        Part(noise_name(member), int(member.n_seen), len(expert.predictor.trees), weight)
        for member, expert, weight in experts
    ]
    priors = {}
    votes = {}
    if predictor.priors:
        priors = dict(zip(NAMES, map(float, predictor.priors.shares), strict=True))
        voters = ("trees", *NAMES[:2])
        for kind, weights in zip(("original", "noisy"), predictor.blend.weights, strict=True):
            on_complete_rows = weights[0].tolist()
            votes[kind] = dict(zip(voters, on_complete_rows, strict=True))
    method = learner.given["method"] if settings.channel.is_noisy else "plain"
    if settings.channel.counted_bins:  # no row is restored, and none is noisy
        method = "counts"
        priors = {}
        del votes["noisy"]
    return Summary(
        n_rows=int(model.n_seen),
        n_features=model.schema.n_features,
        n_trees=len(trees),
        n_leaves=scorer.n_leaves(),
        depth=max(int(tree.history["depth"].max()) for tree in trees),
        classes=model.labels.classes.tolist(),
        noise=noise_name(learner),
        method=method,
        linear_leaves=sum(int(tree.is_linear.sum()) for tree in trees),
        mixture_votes=scorer.mixture_votes,
        memory_bytes=memory_bytes,
        drift_events=len(scorer.stream_stats.events) if settings.adapt_to_drift else None,
        warm_up=learner.budget.warm_up if learner.n_held else None,
        scoring_only=model.scoring_only,
        importances=[
            Importance(feature_key(model.schema, column), float(importances[column]))
            for column in largest_first(importances)
            if importances[column] > 0
        ],
        stalls=stalls,
        priors=priors,
        votes=votes,
        too_short=scorer.is_doubtful,
        parts=parts if len(parts) > 1 else [],
    )
