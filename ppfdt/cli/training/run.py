"""What every run of `train` does: make or resume a model, match it to the input, and save it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ppfdt
from ppfdt._input.categories import spelling
from ppfdt._model_file import Saved, checksum_of
from ppfdt._output.display import SHORT_STREAM_NOTE, WEAK_COUNTS_NOTE
from ppfdt._owners.committee import has_learnt_counts, read_as
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli._outputs import unused_path, write_model
from ppfdt.cli.formats.reader import file_index
from ppfdt.cli.reading.cells import model_input
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.follow import FollowOptions
from ppfdt.cli.reading.inputs import Inputs
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.noise_file import columns_of_noise
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.report_check import ReportCheck
from ppfdt.cli.reading.values import Check, Request
from ppfdt.cli.scoring.models import learnt_features
from ppfdt.cli.training.checkpoint import (
    Checkpoint,
    find_checkpoints,
    replacement_marker,
    replacing,
)
from ppfdt.cli.training.options import Estimator, ModelOptions, new_features
from ppfdt.cli.training.pairing import Pairing, class_noise, distinct
from ppfdt.cli.training.weights import Weights
from ppfdt.noise import GaussianNoise, Noise


class Superseded(ValueError):
    """The error that another run has taken the output. This one's model is under another name."""


class Run:
    """One run of `train`, on files, a pipe or counts.

    Making it checks the output and the options, and loads any model to resume. For rows, the calls
    are then `open`, `features`, `start`, `request`, `learn` for each batch, `save` and `report`.
    """

    def __init__(
        self,
        output: Path,
        options: ModelOptions,
        label: str,  # empty for counts
        weights: Weights,
        pairing: Pairing,
        *,
        resume: bool,
        force: bool,
        scoring_only: bool,
    ) -> None:
        self.output = output
        self.options = options
        self.label = label
        self.weights = weights
        self.noises: list[Noise | None] = []  # of each input
        self._pairing = pairing
        self._inputs: Columns | None = None
        self._scoring_only = scoring_only
        self._may_replace_any = force
        self._checksum = checksum_of(output)  # of the one model that this run may replace
        self.checkpoints = find_checkpoints(output)
        _check_output(
            output, self.checkpoints, resume=resume, force=force, scoring_only=scoring_only
        )
        # Unless every class is declared, the model takes each in when it first appears.
        self.declared_classes = options.declared_classes(class_noise(pairing.noises))
        self.known_classes = self.declared_classes
        self.resumed: Estimator | None = None
        self.n_resumed_rows = 0
        if resume:
            self._resume(ppfdt.load(self.checkpoints[0].path if self.checkpoints else output))

    def _resume(self, model: Estimator) -> None:
        _require_unchanged(model, self.options, self.declared_classes)
        model.set_params(n_jobs=self.options.jobs or -1)
        self._pairing.fall_back_on(model._fitted())
        self.resumed = model
        self.n_resumed_rows = model.n_samples_seen_
        self.known_classes = model.classes_.tolist()
        if self.declared_classes or not model._fitted().labels.is_open:
            self.declared_classes = self.known_classes

    def open(
        self, paths: Sequence[str], following: FollowOptions, reading: ReadOptions, patience: float
    ) -> AbstractContextManager[Inputs | Pipe]:
        """Open the inputs, in which the model's columns, or else the noises', are expected."""
        noises = self._pairing.noises
        named = [self.label, self.weights.name]
        learnt = self.resumed._fitted().schema if self.resumed else None
        if learnt is None:
            named += [name for noise in noises for name in columns_of_noise(noise)]
        return following.open(
            paths, reading, *named, noisy=bool(noises), learnt=learnt, patience=patience
        )

    @property
    def keeps_order(self) -> bool:
        """Whether rows must stay in order, as for the published algorithm and under drift."""
        if self.resumed:
            return self.resumed.adapt_to_drift or self.resumed.get_params()["method"] == "threshold"
        return self.options.adapt_to_drift or self.options.paper

    def guard(self) -> AbstractContextManager[None]:
        """Keep a later --resume from adding to the model that this run replaces."""
        replaces = self.resumed is None and (self.checkpoints or self.output.exists())
        return replacing(self.output) if replaces else nullcontext()

    def features(self, inputs: Columns) -> dict[str, Kind]:
        """Settle each input's noise, the column of weights, and how each feature is read."""
        self._inputs = inputs
        earlier = self.resumed._fitted().schema.weight_column if self.resumed else None
        if earlier is not None and self.weights.name is None:
            if earlier in inputs.names:
                self.weights = Weights(earlier)
            else:
                _terminal.warn(
                    f"The model's weights were in {earlier!r}. Without it, rows weigh 1."
                )
        self.noises = self._pairing.noises_of(inputs.readers)
        if self.resumed is None:
            noises = list(filter(None, distinct(self.noises)))
            return new_features(inputs, [self.label, *self.weights.kinds], noises)
        if has_learnt_counts(self.resumed._fitted()):
            raise ValueError(
                f"{self.output} has learnt counts, and takes no rows. Train a model on these, and "
                "join the two with `ppfdt merge`."
            )
        features = learnt_features(
            self.resumed._fitted(), inputs, *self.weights.kinds, label=self.label
        )
        if self.weights.name in features:
            raise ValueError(
                f"{self.weights.name!r} is one of the model's features, so it cannot be the weight."
            )
        return features | inputs.resolve(self._still_empty(self.resumed, list(features)))

    def _still_empty(self, model: Estimator, names: list[str]) -> dict[str, Kind]:
        """Give the columns that have had no value the kinds that a new model would."""
        variances = [noise.variance for noise in self.noises if noise]
        variances = [by_name for by_name in variances if isinstance(by_name, dict)]
        kinds = {}
        for j in model._fitted().schema.empty:
            if any(by_name.get(names[j]) for by_name in variances):
                kinds[names[j]] = Kind.NUMBER
            else:
                kinds[names[j]] = Kind.LENIENT if variances else Kind.AUTO
        return kinds

    def start(self, classes: list[Any]) -> Estimator:
        """Give the model, and turn `noises` into what it is to be told."""
        model = self.resumed
        if model is None:
            only_noise = self.noises[0] if len(distinct(self.noises)) == 1 else None
            model = self.options.create(only_noise, classes)
        if model.noise:  # None would mean that noise, and not original rows
            self.noises = [noise or GaussianNoise(0) for noise in self.noises]
        return model

    def request(self, features: dict[str, Kind], label_kind: Kind, *checks: Check) -> Request:
        """Ask for the features, the weight and the label, in rows that fit their noise."""
        kinds = features | self.weights.kinds | {self.label: label_kind}
        report_check = ReportCheck(self.noises, features)
        return Request(kinds, checks=[*checks, self.weights.faults, report_check])

    def features_for(self, model: Estimator, X: pa.RecordBatch) -> pa.RecordBatch:
        """Give a batch's features as the model takes them."""
        features = self.weights.features(X)
        if not model.__sklearn_is_fitted__():
            return features
        return model_input(features, model._fitted().schema)

    def learn(self, model: Estimator, X: pa.RecordBatch, y: np.ndarray) -> None:
        """Pass a batch to the model, with its input's noise and its weights."""
        noise = self.noises[file_index(X)]
        features = self.features_for(model, X)
        model.partial_fit(
            features, y, self.declared_classes, noise=noise, sample_weight=self.weights.of(X)
        )

    def saved(self, model: Estimator) -> Saved:
        """Give what is to be written: the model, with the way in which its columns were read."""
        if self._inputs:
            for member in model._fitted().members:
                schema = self._inputs.record_reading_in(member.schema)
                weight_column = self.weights.name or schema.weight_column
                member.use_schema(replace(schema, weight_column=weight_column))
        return model._saved()

    def save(self, model: Estimator) -> None:
        """Write the output, which makes every checkpoint stale."""
        saved = self.saved(model)
        saved.parameters["n_jobs"] = None
        is_ours = self._checksum is not None and checksum_of(self.output) == self._checksum
        try:
            overwrite = self._may_replace_any or is_ours
            self._checksum = write_model(
                self.output, saved, scoring_only=self._scoring_only, overwrite=overwrite
            )
        except FileExistsError:
            other = unused_path(self.output)
            write_model(other, saved, scoring_only=self._scoring_only, overwrite=False)
            raise Superseded(
                f"Another run has written {self.output} meanwhile, so this one's model is in "
                f"{other}. Keep either, or join them with `ppfdt merge`."
            ) from None
        self._may_replace_any = False
        for checkpoint in self.checkpoints:
            checkpoint.path.unlink(missing_ok=True)
        replacement_marker(self.output).unlink(missing_ok=True)

    def report(self, model: Estimator, n_new: int) -> None:
        """Say what was learnt."""
        is_of_counts = has_learnt_counts(model._fitted())
        n_rows = model.n_samples_seen_
        if is_of_counts:
            learnt = f"counts of about {n_rows:,} rows in all" if n_rows > 1 else "counts"
        else:
            learnt = f"{n_new:,} rows" if n_new == n_rows else f"{n_new:,} rows ({n_rows:,} in all)"
        _terminal.say(
            f"Learnt {learnt}. Wrote {self.output}. "
            f"Features: {model.n_features_in_:,}, classes: {len(model.classes_):,}, "
            f"leaves: {model.n_leaves_:,}."
        )
        if read_as(model._fitted(), False, lambda scorer: scorer.is_doubtful):
            _terminal.warn(WEAK_COUNTS_NOTE if is_of_counts else SHORT_STREAM_NOTE)
        events = model.drift_events_
        if events:
            latest = ", ".join(f"row {event.position:,}" for event in events[-5:])
            _terminal.say(f"Changes found in the stream: {len(events):,}, the latest at {latest}.")


def _check_output(
    output: Path, checkpoints: list[Checkpoint], *, resume: bool, force: bool, scoring_only: bool
) -> None:
    if resume and not checkpoints and not output.exists():
        raise ValueError(f"There is no {output}, and no checkpoint of it, to resume.")
    marker = replacement_marker(output)
    if resume and marker.exists():
        raise ValueError(
            f"The run that was to replace {output} stopped before it saved anything. Repeat it "
            f"with --force. To go on with the old model instead, remove {marker}."
        )
    if resume and scoring_only and not checkpoints:
        raise ValueError(
            f"--scoring-only would replace {output} with a model that cannot learn. Resume without "
            "it, then make a copy with `ppfdt export`."
        )
    if not resume and not force and (checkpoints or output.exists()):
        raise ValueError(
            f"{checkpoints[0].path if checkpoints else output} exists. Pass --resume to go on with "
            "it, or --force to start again."
        )


def _require_unchanged(
    model: Estimator, options: ModelOptions, declared_classes: list[Any] | None
) -> None:
    """Refuse an option that contradicts the model being resumed."""
    model._require_state()
    classes = model.classes_.tolist()
    parameters = model.get_params(deep=False)
    weighted = model.class_weight if isinstance(model.class_weight, dict) else ()
    asked = options.parameters([*classes, *weighted]).items()  # some may be yet to come
    changed = [option for option, (name, value) in asked if parameters.get(name) != value]
    if declared_classes and set(map(spelling, declared_classes)) != set(map(spelling, classes)):
        changed.append("--classes")
    if changed:
        raise ValueError(
            f"{', '.join(changed)} cannot change with --resume: the model keeps the settings that "
            "it started with."
        )
