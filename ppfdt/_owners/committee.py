"""`Committee`: one model made of several learners. Also what applies to either kind of `Model`.

A committee has a member for each group of like noises in a stream, or for each merged model. A
batch goes to the member whose noise is most like its own, or starts a new one. To score, the
members' predictors are combined in a `Pool`.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from ppfdt._input.blocks import as_row_indexable, blocks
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
from ppfdt._learning.scoring_mixin import ScoringMixin
from ppfdt._learning.settings import channel_for, infer_schema
from ppfdt._output.display import warn_caller
from ppfdt._owners import grouping, tuning
from ppfdt._owners.mixing import learn_mixing, unlinked_classes
from ppfdt._scoring.foreign import TREE_TRUST
from ppfdt._scoring.pool import Expert, Mixing, Pool, Scorer
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

Result = TypeVar("Result")

MAX_GROUPS = 64  # of noises, and so of members that learn
MAX_CACHED_NOISES = 1024
RECOGNISED_ROWS = 256  # at the start of a table, that show whether it holds sampled reports


@dataclass(eq=False)
class Committee(ScoringMixin[Pool]):
    """Several learners behind the interface of one. Each has its own noise, codes and priors."""

    given: Mapping[str, Any]  # the estimator's parameters
    members: list[Learner]
    latest: list[int]  # [member]: the committee's `n_seen` just after that member's last row
    scoring_only: bool = False
    is_full: bool = False  # the memory cap has had no room for a new member

    def __post_init__(self) -> None:
        self.labels = self._all_classes()
        self._lock = SharedLock()
        self._pool: Pool | None = None  # valid until a member learns a row
        self._unlinked_classes: tuple[np.ndarray, np.ndarray] | None = None  # of that pool
        # Caches. The first is by a noise's fingerprint. The second has its inputs, then its result.
        self._member_of_noise: dict[str, int] = {}
        self._last_union: tuple[list[Schema], Schema, list[Recoding]] | None = None

    @classmethod
    def around(cls, given: Mapping[str, Any], first: Learner) -> Self:
        """Give a committee whose only member is this learner."""
        return cls(dict(given), [first], [first.n_seen], first.scoring_only)

    @classmethod
    def merged(cls, given: Mapping[str, Any], learners: Sequence[Learner]) -> Self:
        """Give a committee for scoring only, of learners that have finished."""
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
        union, _ = self._united()
        return union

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
        """Give a table with this noise to the member for that noise, which may be a new one."""
        self._lock.write(self._learn, X, y, threads, classes, selection, noise)

    def read(self, action: Callable[[Pool], Result], threads: int = 1) -> Result:
        """Call `action` on a pool that has learnt every row. No thread learns meanwhile."""

        def is_stale() -> bool:
            if not self._pool:
                return True
            current = [id(member.predictor) for member in self.members]
            return current != [id(expert.predictor) for expert in self._pool.experts]

        def act(_: object) -> Result:
            assert self._pool
            return action(self._pool)

        # A thread may still be training the first member by itself, so its lock is taken too.
        act_under_both_locks = partial(self.members[0].read, act, threads)
        return self._lock.read(
            is_stale, partial(self.build_pool, None, threads), act_under_both_locks
        )

    def build_pool(self, mixing: Mixing | None, threads: int = 1) -> None:
        """Build the pool of the members as they are now, with a saved mixing or else a new one."""
        class_codes = Codes(self.labels.classes.tolist())
        union, recodings = self._united()
        experts = []
        for member, recoding in zip(self.members, recodings, strict=True):
            predictor = member.read(lambda predictor: predictor, threads)
            codes = np.array([class_codes.find(label) for label in member.labels.classes.tolist()])
            experts.append(Expert(predictor, recoding, codes))
        fading = np.ones(len(self.members))
        if self.given["adapt_to_drift"]:  # a member that has had no rows for long counts for less
            silent_rows = max(self.latest) - np.array(self.latest)
            fading = np.exp(-np.minimum(silent_rows / tuning.SILENT_ROWS, 30))
        self._pool = Pool(experts, mixing or learn_mixing(self.members, experts, union, fading))
        self._unlinked_classes = unlinked_classes(self.members, experts, len(self.labels.classes))

    def for_noise(self, pool: Pool, noisy: bool | Noise) -> Pool:
        """Adapt the pool that `read` gave to rows with this noise. True is the estimator's."""
        self._refuse_unlinked_classes()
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
        channel = channel_for(noise, self.schema)
        experts = []
        signal_shares = []  # [member]: of the variance of these noisy rows
        for member, expert in zip(self.members, pool.experts, strict=True):
            member_channel = channel.of_columns(expert.recoding.columns)
            adapted = member.for_noise(expert.predictor, noise, member_channel)
            experts.append(expert._replace(predictor=adapted))
            signal = member.settings.channel.signal_variance(expert.predictor.stream_stats.spread)
            signal_shares.append(member_channel.signal_share(signal))

        # An expert without priors takes a noisy row for its original, and so does the pool's gate.
        # Both are trusted less, the more noise there is.
        mixing = pool.mixing
        lacks_priors = [not expert.predictor.priors for expert in experts]
        trust = np.array(signal_shares) ** TREE_TRUST * (1e-6 if channel.sampling else 1)
        weights = mixing.weights * np.where(lacks_priors, trust, 1)
        slopes = mixing.slopes * (mixing.weights @ signal_shares)
        return Pool(experts, mixing._replace(weights=weights / weights.sum(), slopes=slopes))

    def memory_bytes(self) -> int:
        def total() -> int:
            return sum(member.memory_bytes() for member in self.members)

        return self._lock.read(lambda: False, lambda: None, total)

    def check(self) -> None:
        """Refuse members that do not belong together, as a damaged file may have."""
        refuse_text_beside_numbers([member.schema for member in self.members])
        if self.scoring_only:
            return
        is_capped = self.given["max_memory_mb"] is not None
        for member in self.members:
            has_all_classes = len(member.labels.classes) == len(self.labels.classes)
            classes_agree = member.labels.is_open or has_all_classes
            caps_agree = (member.given["max_memory_mb"] is not None) == is_capped
            if member.scoring_only or not classes_agree or not caps_agree:
                raise ValueError("a member cannot learn with the others.")

    def _refuse_unlinked_classes(self) -> None:
        if not self._unlinked_classes:
            return
        first, second = (self.labels.classes[codes][:10] for codes in self._unlinked_classes)
        raise ValueError(
            f"The classes {first.tolist()} and {second.tolist()} were learnt apart, with next to "
            "no rows of a class in common, so nothing tells one from the other. Give those owners "
            "one noise and one model, or add rows of a class that they share."
        )

    def _all_classes(self) -> Labels:
        """Give the union of the members' classes. It is closed once any member's are declared."""
        by_member = [member.labels for member in self.members]
        is_open = all(labels.is_open for labels in by_member)
        return Labels(unite_classes(by_member).classes, is_open)

    def _united(self) -> tuple[Schema, list[Recoding]]:
        """Give the union of the members' columns, and the recoding from it to each member's."""
        schemas = [member.scoring_schema for member in self.members]
        if self._last_union:
            last_schemas, union, recodings = self._last_union
            if list(map(id, schemas)) == list(map(id, last_schemas)):
                return union, recodings
        union = unite_columns(schemas)
        recodings = [Recoding.between(union, schema) for schema in schemas]
        self._last_union = schemas, union, recodings
        return union, recodings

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
        fingerprint = noise.fingerprint if noise else ""
        index = self._member_of_noise.get(fingerprint)
        if index is None:
            index = self._like_member(noise)
        is_unlike_all = index is None
        if index is None:
            if self._start_member(X, y, threads, labels, selection, noise):
                return
            index = self._nearest_member(noise)

        member = self.members[index]
        n_before = self.n_seen
        old_labels = member.labels
        old_empty = member.schema.empty
        if old_empty:
            self._refuse_other_kinds(member.schema, X, old_empty)
        try:
            declared = labels.classes if old_labels.is_open and not labels.is_open else None
            member.learn(X, y, threads, declared, selection, self._channel_of(noise, member))
        except CapTooSmall as error:
            raise self._for_whole_cap(error) from None
        finally:
            if self.n_seen > n_before:  # a batch that is refused leaves no trace
                if len(self._member_of_noise) > MAX_CACHED_NOISES:
                    self._member_of_noise.clear()
                self._member_of_noise[fingerprint] = index
                self.latest[index] = self.n_seen
                self.is_full |= is_unlike_all
            if member.labels is not old_labels:
                self.labels = self._all_classes()
            if member.schema.empty != old_empty:  # which may change what its noise is like
                self._member_of_noise.clear()

    def _for_whole_cap(self, error: CapTooSmall, n_joining: int = 0) -> ValueError:
        """Restate a member's error for the caller's memory cap, and not its own share of that."""
        cap = self.given["max_memory_mb"]
        classes = error.settings.classes
        groups = len(self.members) + n_joining
        widened = [replace(member.settings, classes=classes) for member in self.members]
        share = max(least_cap(settings, cap / groups) for settings in (error.settings, *widened))
        needed = math.ceil(100 * share * groups + 1) / 100
        return ValueError(
            f"max_memory_mb={cap:g} is too small for {classes:,} classes in {groups} groups of "
            f"noises: it needs at least {needed} MB."
        )

    def _channel_of(self, noise: Noise | None, member: Learner) -> Channel:
        """Give a batch's own channel, by which its rows are checked."""
        if noise is member.given["noise"] or noise == member.given["noise"]:
            return member.settings.channel
        return channel_for(noise, member.schema)

    def _refuse_other_kinds(self, schema: Schema, X: Any, empty: Set[int]) -> None:
        """Refuse text in an `empty` column where a member has numbers, or the reverse."""
        for _, block in blocks(as_row_indexable(X)):
            schema, rows = schema.extend(block)
            empty = {j for j, first in first_values(rows, empty).items() if first == len(rows)}
        others = [member.schema for member in self.members]
        refuse_text_beside_numbers([*others, schema.with_empty(empty)])

    def _mismatches(self, noise: Noise | None) -> np.ndarray:
        """Give the `grouping.mismatch` of a noise with each member's."""
        mismatches = np.full(len(self.members), np.inf)
        for index, member in enumerate(self.members):
            try:
                channel = channel_for(noise, member.schema)
            except ValueError:  # it takes some column for the other kind, or it fits no model
                continue
            if not channel.labels or len(channel.labels[0]) == member.settings.classes:
                mismatches[index] = grouping.mismatch(member.settings.channel, channel)
        return mismatches

    def _like_member(self, noise: Noise | None) -> int | None:
        """Give the index of the member whose noise is most like this, if it is like enough."""
        mismatches = self._mismatches(noise)
        n_comparable = int(np.isfinite(mismatches).sum())
        is_alike = mismatches.min() <= grouping.tolerance(n_comparable)
        return int(mismatches.argmin()) if is_alike else None

    def _nearest_member(self, noise: Noise | None) -> int:
        """Choose a member, with a warning, for an unlike noise that there is no room for."""
        cause = f"max_memory_mb={self.given['max_memory_mb']} has no room for another"
        if len(self.members) == MAX_GROUPS:
            cause = "that is the limit"
        problem = (
            f"This noise is unlike the model's {len(self.members)} groups of noises, and {cause}"
        )
        mismatches = self._mismatches(noise)
        if mismatches.min() == np.inf:
            raise ValueError(f"{problem}. Learn these rows in a model of their own, and merge.")
        warn_caller(f"{problem}. Its rows are learnt as if they had the nearest group's noise.")
        return int(mismatches.argmin())

    def _start_member(
        self,
        X: Any,
        y: Any,
        threads: int,
        labels: Labels,
        selection: RowSelection,
        noise: Noise | None,
    ) -> bool:
        """Start a new member on this batch. Return False if there is no room for one."""
        schema = self._schema_for(X, noise)
        if self.is_full or len(self.members) == MAX_GROUPS:
            return False
        caps = self._shares_of_cap()
        seed = self.members[0].settings.seed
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
                    for old, cap in zip(self.members, caps[:-1], strict=True):
                        old.lower_cap(cap)
                    self.latest.append(self.n_seen + member.n_seen)
                    self.members.append(member)
                    self.labels = self._all_classes()
                    self._member_of_noise.clear()
        return True

    def _shares_of_cap(self) -> list[float | None]:
        """Give memory caps for the members and a new last one, as even as the members can bear."""
        cap = self.given["max_memory_mb"]
        n_members = len(self.members) + 1
        if cap is None:
            return [None] * n_members
        kept = [member.cap_near(cap / n_members) for member in self.members]
        return [*kept, max(cap - sum(kept), 1e-6)]

    def _schema_for(self, X: Any, noise: Noise | None) -> Schema:
        """Give a new member's schema: the model's columns, with this noise's public categories."""
        union = self.schema
        _, block = next(blocks(as_row_indexable(X)))
        if isinstance(block, Records):
            block = block.with_columns(union.keys or range(union.n_features))
        inferred = infer_schema(block, noise, self.given["categorical_features"])
        positions = union.positions_in(block)  # [the model's column]: its position in X
        public = noise._response_columns(union.keys) if noise else {}
        text_columns = {j for j, values in union.categories.items() if any(map(is_text, values))}
        categories = {
            j: ()
            for j, position in enumerate(positions)
            if position in inferred.categories or j in text_columns
        }
        schema = replace(union, categories=categories, empty=frozenset()).with_public(public)
        unsettled = set(range(schema.n_features)) - schema.public - set(categories)
        schema = schema.with_empty(unsettled & union.empty)
        self._refuse_other_kinds(schema, X, unsettled | (text_columns - schema.public))
        return schema


Model = Learner | Committee


def experts_of(model: Model, scorer: Scorer) -> list[tuple[Learner, Expert, float]]:
    """Give each learner of a model being read, with its expert and weight, heaviest first."""
    if isinstance(model, Committee) and isinstance(scorer, Pool):
        weights = scorer.mixing.weights.tolist()
        return [(model.members[m], scorer.experts[m], weights[m]) for m in scorer.ranking]
    assert isinstance(model, Learner)
    assert not isinstance(scorer, Pool)
    same_columns = Recoding(list(range(model.schema.n_features)), {})
    same_classes = np.arange(model.settings.classes)
    return [(model, Expert(scorer, same_columns, same_classes), 1.0)]


def refuse_other_class_list(model: Model, noise: Noise) -> None:
    """Refuse a noise that draws private labels from another list of classes than the model's."""
    listed = set(noise.classes or ())
    known = set(model.labels.classes.tolist())
    agrees = known <= listed if model.labels.is_open else known == listed
    if listed and not agrees:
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
            member_rows = rows
            if member is not model:
                member_rows = Recoding.between(model.schema, member.schema).apply(rows)
            if gate.are_sampled_reports(member_rows, member.settings.channel):
                return member.given["noise"]
    return None


def read_as(model: Model, noisy: bool | Noise, action: Callable[[Scorer], Result]) -> Result:
    """As `model.read`, with the predictor or pool adapted to rows that have this noise."""
    either: ScoringMixin[Any] = model
    return either.read(lambda scorer: action(either.for_noise(scorer, noisy)))
