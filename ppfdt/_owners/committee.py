"""One model from several learners: one for each group of like noises, or each merged model."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._input.blocks import blocks, by_rows
from ppfdt._input.categories import Codes, is_text
from ppfdt._input.labels import Labels
from ppfdt._input.records import Records
from ppfdt._input.schema import Schema
from ppfdt._input.selection import RowSelection
from ppfdt._input.union import Recoding, refuse_text_beside_numbers, unite_classes, unite_columns
from ppfdt._kernels.signals import HeldSignals
from ppfdt._kernels.threads import SharedLock
from ppfdt._learning import gate
from ppfdt._learning.late import first_values
from ppfdt._learning.learner import NO_NOISY_ROWS, Learner
from ppfdt._learning.plan import CapTooSmall, least_cap
from ppfdt._learning.settings import column_noise, infer_schema
from ppfdt._output.display import warn_caller
from ppfdt._owners import grouping, tuning
from ppfdt._owners.mixing import learn_mixing, unlinked_classes
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.foreign import TREE_TRUST
from ppfdt._scoring.pool import Expert, Mixing, Pool, Scorer
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")

MOST_GROUPS = 64
RECOGNISED_ROWS = 256  # at the start of a table, that show whether it holds sampled reports


@dataclass(eq=False)
class Committee:
    """Stands where a `Learner` does. Each member has its own noise, columns' codes and priors."""

    given: Mapping[str, Any]  # the estimator's parameters
    members: list[Learner]
    latest: list[int]  # [member]: the rows that all had seen, after its last one
    scoring_only: bool = False
    is_full: bool = False  # the memory cap has had no room for a new member

    def __post_init__(self) -> None:
        self.labels = self._all_classes()
        self._lock = SharedLock()
        self._pool: Pool | None = None  # until a member learns a row
        self._apart: tuple[np.ndarray, np.ndarray] | None = None  # the pool's `unlinked_classes`
        self._joined: dict[str, int] = {}  # by a noise's fingerprint; only to save time
        self._union: tuple[list[Schema], Schema, list[Recoding]] | None = None

    @classmethod
    def around(cls, given: Mapping[str, Any], first: Learner) -> Self:
        return cls(dict(given), [first], [first.n_seen], first.scoring_only)

    @classmethod
    def merged(cls, given: Mapping[str, Any], learners: Sequence[Learner]) -> Self:
        """Take over learners that have finished."""
        rows = sum(learner.n_seen for learner in learners)
        committee = cls(dict(given), list(learners), [rows] * len(learners), scoring_only=True)
        committee.check()
        read_as(committee, False, lambda _: None)  # which refuses members that share no class
        return committee

    @property
    def n_seen(self) -> int:
        return sum(member.n_seen for member in self.members)

    @property
    def schema(self) -> Schema:
        """The members' columns together, as they are scored."""
        return self._united()[0]

    @property
    def scoring_schema(self) -> Schema:
        return self.schema

    def learn(
        self,
        X: Any,
        y: Any,
        threads: int,
        classes: Any,
        selection: RowSelection,
        noise: Noise | None,
    ) -> None:
        self._lock.write(self._learn, X, y, threads, classes, selection, noise)

    def read(self, action: Callable[[Pool], Result], threads: int = 1) -> Result:
        """Call `action` on a pool that has learnt every row, and stays still meanwhile."""

        def is_stale() -> bool:
            now = [id(member.predictor) for member in self.members]
            return not self._pool or now != [id(expert.predictor) for expert in self._pool.experts]

        def act(_: object) -> Result:
            assert self._pool
            return action(self._pool)

        # A thread may still be training the first member by itself, so that is held too.
        held = partial(self.members[0].read, act, threads)
        return self._lock.read(is_stale, partial(self.convene, None, threads), held)

    def convene(self, mixing: Mixing | None, threads: int = 1) -> None:
        """Pool the members as they are now, by a saved mixing or else by a new one."""
        known = Codes(self.labels.classes.tolist())
        (union, recodings), experts = self._united(), []
        for member, recoding in zip(self.members, recodings, strict=True):
            codes = np.array([known.find(label) for label in member.labels.classes.tolist()])
            experts.append(Expert(member.read(lambda own: own, threads), recoding, codes))
        silence = (max(self.latest) - np.array(self.latest)) * self.given["adapt_to_drift"]
        fading = np.exp(-np.minimum(silence / tuning.SILENT_ROWS, 30))
        self._pool = Pool(experts, mixing or learn_mixing(self.members, experts, union, fading))
        self._apart = unlinked_classes(self.members, experts, len(self.labels.classes))

    def score(
        self,
        method: Callable[[ScoringJob, Scorer], Result],
        X: Any,
        noisy: bool | Noise,
        threads: int,
    ) -> Result:
        def run(pool: Pool) -> Result:
            job = ScoringJob(X, bool(noisy), threads, self.schema, self.labels.classes)
            return method(job, self.facing(pool, noisy))

        return self.read(run, threads)

    def facing(self, pool: Pool, noisy: bool | Noise) -> Pool:
        """Give the pool for rows with this noise. True is the estimator's."""
        if self._apart:
            first, second = (self.labels.classes[own][:10].tolist() for own in self._apart)
            raise ValueError(
                f"The classes {first} and {second} were learnt apart, with next to no rows of a "
                "class in common, so nothing tells one from the other. Give those owners one "
                "noise and one model, or add rows of a class that they share."
            )
        if not noisy:
            return pool
        noise = self.given["noise"] if noisy is True else noisy
        if noise and noise._is_for_counts:
            raise ValueError(NO_NOISY_ROWS)
        if noise is None and any(member.given["noise"] for member in self.members):
            warn_caller(
                "The model has no one noise, so perturbed=True takes the rows for originals. "
                "Pass their noise as perturbed."
            )
        channel, experts, shares = column_noise(noise, self.schema), [], []
        for member, expert in zip(self.members, pool.experts, strict=True):
            own = channel.of_columns(expert.recoding.columns)
            experts.append(expert._replace(predictor=member.facing(expert.predictor, noise, own)))
            signal = member.settings.channel.signal_variance(expert.predictor.stream_stats.spread)
            shares.append(own.signal_share(signal))
        # Without priors a report is taken for its original. The gate takes it so too.
        mixing, is_blind = pool.mixing, [not expert.predictor.priors for expert in experts]
        trust = np.array(shares) ** TREE_TRUST * (1e-6 if channel.sampling else 1)
        weights = mixing.weights * np.where(is_blind, trust, 1)
        slopes = mixing.slopes * (mixing.weights @ shares)
        return Pool(experts, mixing._replace(weights=weights / weights.sum(), slopes=slopes))

    def memory_bytes(self) -> int:
        def total() -> int:
            return sum(member.memory_bytes() for member in self.members)

        return self._lock.read(lambda: False, lambda: None, total)

    def check(self) -> None:
        """Refuse members that do not belong together."""
        refuse_text_beside_numbers([member.schema for member in self.members])
        for member in self.members:
            is_capped = member.given["max_memory_mb"] is not None
            fits = member.labels.is_open or len(member.labels.classes) == len(self.labels.classes)
            fits = fits and is_capped == (self.given["max_memory_mb"] is not None)
            if not self.scoring_only and (member.scoring_only or not fits):
                raise ValueError("a member cannot learn with the others.")

    def _all_classes(self) -> Labels:
        """A member adds a class when it meets one. They are declared once any member's are."""
        own = [member.labels for member in self.members]
        return Labels(unite_classes(own).classes, all(labels.is_open for labels in own))

    def _united(self) -> tuple[Schema, list[Recoding]]:
        schemas, known = [member.scoring_schema for member in self.members], self._union
        if not known or list(map(id, schemas)) != list(map(id, known[0])):
            union = unite_columns(schemas)
            self._union = known = schemas, union, [Recoding.between(union, own) for own in schemas]
        return known[1:]

    def _learn(
        self,
        X: Any,
        y: Any,
        threads: int,
        classes: Any,
        selection: RowSelection,
        noise: Noise | None,
    ) -> None:
        labels = self.labels if classes is None else self.labels.declaring(classes)
        name = noise.fingerprint if noise else ""
        index = self._joined[name] if name in self._joined else self._group_of(noise)
        has_no_group = index is None
        if index is None:
            if self._learn_apart(X, y, threads, labels, selection, noise):
                return
            index = self._nearest(noise)
        member, before = self.members[index], self.n_seen
        known, empty = member.labels, member.schema.empty
        if empty:
            self._refuse_other_kinds(member.schema, X, empty)
        try:
            declared = labels.classes if known.is_open > labels.is_open else None
            member.learn(X, y, threads, declared, selection, self._channel_of(noise, member))
        except CapTooSmall as error:
            raise self._for_whole_cap(error) from None
        finally:
            if self.n_seen > before:  # a batch that is refused leaves no trace
                if len(self._joined) > 1024:
                    self._joined.clear()
                self._joined[name] = index
                self.latest[index] = self.n_seen
                self.is_full |= has_no_group
            if member.labels is not known:
                self.labels = self._all_classes()
            if member.schema.empty != empty:
                self._joined.clear()

    def _for_whole_cap(self, error: CapTooSmall, n_joining: int = 0) -> ValueError:
        """Speak of the caller's cap, and not of one member's share of it."""
        cap, classes = self.given["max_memory_mb"], error.settings.classes
        groups = len(self.members) + n_joining
        widened = [replace(member.settings, classes=classes) for member in self.members]
        each = max(least_cap(own, cap / groups) for own in (error.settings, *widened))
        return ValueError(
            f"max_memory_mb={cap:g} is too small for {classes:,} classes in {groups} groups of "
            f"noises: it needs at least {math.ceil(100 * each * groups + 1) / 100} MB."
        )

    def _channel_of(self, noise: Noise | None, member: Learner) -> Channel:
        """Give a batch's own channel, by which its reports are checked."""
        is_own = noise is member.given["noise"] or noise == member.given["noise"]
        return member.settings.channel if is_own else column_noise(noise, member.schema)

    def _refuse_other_kinds(self, schema: Schema, X: Any, empty: Set[int]) -> None:
        """Refuse text in a column where a member has numbers, or the reverse."""
        for _, block in blocks(by_rows(X)):
            schema, rows = schema.extend(block)
            empty = {j for j, at in first_values(rows, empty).items() if at == len(rows)}
        others = [member.schema for member in self.members]
        refuse_text_beside_numbers([*others, schema.with_empty(empty)])

    def _mismatches(self, noise: Noise | None) -> np.ndarray:
        found = np.full(len(self.members), np.inf)
        for index, member in enumerate(self.members):
            try:
                channel = column_noise(noise, member.schema)
            except ValueError:  # it takes some column for the other kind, or it fits no model
                continue
            if not channel.labels or len(channel.labels[0]) == member.settings.classes:
                found[index] = grouping.mismatch(member.settings.channel, channel)
        return found

    def _group_of(self, noise: Noise | None) -> int | None:
        found = self._mismatches(noise)
        is_alike = found.min() <= grouping.tolerance(int(np.isfinite(found).sum()))
        return int(found.argmin()) if is_alike else None

    def _nearest(self, noise: Noise | None) -> int:
        """Find a group for a noise that there is no room to learn apart."""
        cause = f"max_memory_mb={self.given['max_memory_mb']} has no room for another"
        if len(self.members) == MOST_GROUPS:
            cause = "that is the limit"
        problem = (
            f"This noise is unlike the model's {len(self.members)} groups of noises, and {cause}"
        )
        found = self._mismatches(noise)
        if found.min() == np.inf:
            raise ValueError(f"{problem}. Learn these rows in a model of their own, and merge.")
        warn_caller(f"{problem}. Its rows are learnt as if they had the nearest group's noise.")
        return int(found.argmin())

    def _learn_apart(
        self,
        X: Any,
        y: Any,
        threads: int,
        labels: Labels,
        selection: RowSelection,
        noise: Noise | None,
    ) -> bool:
        """Begin a new member with this batch, unless there is no room."""
        schema = self._schema_for(X, noise)
        if self.is_full or len(self.members) == MOST_GROUPS:
            return False
        caps, seed = self._shares_of_cap(), self.members[0].settings.seed
        given = {**self.given, "noise": copy.copy(noise), "max_memory_mb": caps[-1]}
        try:
            member = Learner.create(given, schema, labels, seed)
        except CapTooSmall:
            return False
        try:
            member.learn(X, y, threads, None, selection)
        except CapTooSmall as error:
            raise self._for_whole_cap(error, n_joining=1) from None
        finally:
            if member.n_seen:  # after an interrupt too
                with HeldSignals():
                    for old, cap in zip(self.members, caps, strict=False):
                        old.lower_cap(cap)
                    self.latest.append(self.n_seen + member.n_seen)
                    self.members.append(member)
                    self.labels = self._all_classes()
                    self._joined.clear()
        return True

    def _shares_of_cap(self) -> list[float | None]:
        """Share the cap evenly with one more member, as far as the present ones can shrink."""
        if (cap := self.given["max_memory_mb"]) is None:
            return [None] * (len(self.members) + 1)
        kept = [member.cap_near(cap / (len(self.members) + 1)) for member in self.members]
        return [*kept, max(cap - sum(kept), 1e-6)]

    def _schema_for(self, X: Any, noise: Noise | None) -> Schema:
        """Give the model's columns in its order, with this noise's public categories."""
        union, first = self.schema, next(blocks(by_rows(X)))[1]
        if isinstance(first, Records):
            first = first.with_columns(union.keys or range(union.n_features))
        found = infer_schema(first, noise, self.given["categorical_features"])
        places = union.positions_in(first)
        public = noise._response_columns(union.keys) if noise else {}
        text = {j for j, own in union.categories.items() if any(map(is_text, own))}
        categories = {j: () for j, at in enumerate(places) if at in found.categories or j in text}
        schema = replace(union, categories=categories, empty=frozenset()).with_public(public)
        unsettled = set(range(schema.n_features)) - schema.public - set(categories)
        schema = schema.with_empty(unsettled & union.empty)
        self._refuse_other_kinds(schema, X, unsettled | text - schema.public)
        return schema


Model = Learner | Committee


def experts_of(model: Model, scorer: Scorer) -> list[tuple[Learner, Expert, float]]:
    """Give each learner of a model being read, with its expert and weight, heaviest first."""
    if isinstance(model, Committee) and isinstance(scorer, Pool):
        weights = scorer.mixing.weights.tolist()
        return [(model.members[m], scorer.experts[m], weights[m]) for m in scorer.ranking]
    assert isinstance(model, Learner)
    assert not isinstance(scorer, Pool)
    same, codes = Recoding([*range(model.schema.n_features)], {}), np.arange(model.settings.classes)
    return [(model, Expert(scorer, same, codes), 1.0)]


def refuse_other_list(model: Model, noise: Noise) -> None:
    """A private label is drawn from its noise's list, so all owners must have the same one."""
    listed, known = set(noise.classes or ()), set(model.labels.classes.tolist())
    if listed and (not known <= listed if model.labels.is_open else known != listed):
        raise ValueError(
            f"This noise lists the classes {sorted(listed)[:10]}, but the model has "
            f"{sorted(known)[:10]}. Owners whose labels are private all need one list of classes."
        )


def has_learnt_counts(model: Model) -> bool:
    return any(member.settings.channel.counted_bins for member in model.members)


def has_sampled_noise(model: Model) -> bool:
    return any(member.settings.channel.sampling for member in model.members)


def noise_that_sent(model: Model, rows: np.ndarray) -> Noise | None:
    """Give the sampled noise, of those that a model has learnt, whose reports these rows are."""
    for member in model.members:
        if member.settings.channel.sampling:
            own = rows
            if member is not model:
                own = Recoding.between(model.schema, member.schema).apply(rows)
            if gate.are_sampled_reports(own, member.settings.channel):
                return member.given["noise"]
    return None


def read_as(model: Model, noisy: bool | Noise, action: Callable[[Scorer], Result]) -> Result:
    """As `read`, with what scores rows that have this noise."""
    own: Any = model
    return own.read(lambda scorer: action(own.facing(scorer, noisy)))
