"""What every run of `train` does: make or resume a model, match it to the input, and save it."""

import secrets
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import ppfdt
from ppfdt._input.categories import spelling
from ppfdt._model_file import Saved, checksum_of
from ppfdt._output.display import TOO_FEW, TOO_SHORT
from ppfdt._owners.committee import has_learnt_counts, read_as
from ppfdt.cli import _terminal
from ppfdt.cli._outputs import write_model
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.noise_file import noise_names
from ppfdt.cli.scoring.models import learnt_features
from ppfdt.cli.training.checkpoint import (
    Checkpoint,
    find_checkpoints,
    replacement_marker,
    replacing,
)
from ppfdt.cli.training.options import Model, ModelOptions, new_features
from ppfdt.cli.training.pairing import Pairing, class_noise, distinct
from ppfdt.cli.training.weights import Weights
from ppfdt.noise import GaussianNoise, Noise


class Superseded(ValueError):
    """The output is another run's now. The model has been saved under another name."""


class Run:
    """Make it first: it refuses an output or options that do not suit, before any row is read."""

    def __init__(
        self,
        output: Path,
        label: str,  # empty for counts
        weights: Weights,
        pairing: Pairing,
        options: ModelOptions,
        *,
        resume: bool,
        force: bool,
        scoring_only: bool,
    ) -> None:
        self.output, self.label, self.weights = output, label, weights
        self._pairing, self._options, self._scoring_only = pairing, options, scoring_only
        self._may_replace_any = force
        self._checksum = checksum_of(output)  # of the one model that this run may replace
        self.stopped = find_checkpoints(output)
        _check_output(output, self.stopped, resume=resume, force=force, scoring_only=scoring_only)
        # Unless every class is declared, the model takes each in when it first appears.
        self.declared = self.known = options.declared_classes(class_noise(pairing.noises))
        self.n_seen = 0
        self.resumed: Model | None = None
        self.named = [name for noise in pairing.noises for name in noise_names(noise)]
        if resume:
            self.resumed = model = ppfdt.load(self.stopped[0].path if self.stopped else output)
            _require_unchanged(model, options, self.known)
            model.set_params(n_jobs=options.jobs or -1)
            pairing.fall_back_on(model._fitted())
            self.known, self.n_seen = model.classes_.tolist(), model.n_samples_seen_
            self.named = []
            if self.declared or not model._fitted().labels.is_open:
                self.declared = self.known
        self._inputs: Columns | None = None

    def reading(self) -> dict[str, Any]:
        """Give what `open_inputs` and `open_pipe` need to know of the noise and the model."""
        learnt = self.resumed._fitted().schema if self.resumed else None
        return {"noisy": bool(self._pairing.noises), "learnt": learnt}

    @property
    def keeps_order(self) -> bool:
        """The published algorithm, and a model that follows change, take the rows as they come."""
        if model := self.resumed:
            return model.adapt_to_drift or model.get_params()["method"] == "threshold"
        return self._options.adapt_to_drift or self._options.paper

    def guard(self) -> AbstractContextManager[None]:
        """Keep a later --resume from adding to the model that this run replaces."""
        replaces = self.resumed is None and (self.stopped or self.output.exists())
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
        self._noises, others = self._pairing.of(inputs.sources), list(self.weights.kinds)
        if self.resumed is None:
            return new_features(
                inputs, [self.label, *others], [*filter(None, distinct(self._noises))]
            )
        if has_learnt_counts(self.resumed._fitted()):
            raise ValueError(
                f"{self.output} has learnt counts, and takes no rows. Train a model on these, and "
                "join the two with `ppfdt merge`."
            )
        features = learnt_features(self.resumed._fitted(), inputs, *others, label=self.label)
        for name in features.keys() & others:
            raise ValueError(
                f"{name!r} is one of the model's features, so it cannot be the weight."
            )
        return features | inputs.resolve(self._still_empty(self.resumed, list(features)))

    def _still_empty(self, model: Model, names: list[str]) -> dict[str, Kind]:
        """Give the columns that have had no value the kinds that a new model would."""
        by_name = [n.variance for n in self._noises if n and isinstance(n.variance, dict)]
        bare = Kind.LENIENT if by_name else Kind.AUTO
        return {
            names[j]: Kind.NUMBER if any(each.get(names[j]) for each in by_name) else bare
            for j in model._fitted().schema.empty
        }

    def start(self, classes: list[Any]) -> tuple[Model, list[Noise | None]]:
        """Give the model, and what to tell it of each input's noise."""
        model, noises = self.resumed, self._noises
        if model is None:
            model = self.create(noises[0] if len(distinct(noises)) == 1 else None, classes)
        # For a model with a noise, None would mean that noise.
        return model, [noise or (model.noise and GaussianNoise(0)) for noise in noises]

    def create(self, noise: Noise | None, classes: list[Any]) -> Model:
        return self._options.create(noise, classes).set_params(n_jobs=self._options.jobs or -1)

    def saved(self, model: Model) -> Saved:
        """Give what is to be written: the model, with the way in which its columns were read."""
        for member in model._fitted().members if self._inputs else ():
            assert self._inputs
            schema = self._inputs.remembered_in(member.schema)
            member.use_schema(
                replace(schema, weight_column=self.weights.name or schema.weight_column)
            )
        return model._saved()

    def save(self, model: Model) -> None:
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
            other = self.output.with_stem(f"{self.output.stem}-{secrets.token_hex(4)}")
            write_model(other, saved, scoring_only=self._scoring_only, overwrite=False)
            raise Superseded(
                f"Another run has written {self.output} meanwhile, so this one's model is in "
                f"{other}. Keep either, or join them with `ppfdt merge`."
            ) from None
        self._may_replace_any = False
        for path in (*(each.path for each in self.stopped), replacement_marker(self.output)):
            path.unlink(missing_ok=True)

    def report(self, model: Model, n_new: int) -> None:
        """Say what was learnt."""
        is_of_counts = has_learnt_counts(model._fitted())
        total = "" if n_new == model.n_samples_seen_ else f" ({model.n_samples_seen_:,} in all)"
        learnt = f"{n_new:,} rows{total}"
        if is_of_counts:
            about = f" of about {model.n_samples_seen_:,} rows in all"
            learnt = "counts" + about * (model.n_samples_seen_ > 1)
        _terminal.say(
            f"Learnt {learnt}. Wrote {self.output}. "
            f"Features: {model.n_features_in_:,}, classes: {len(model.classes_):,}, "
            f"leaves: {model.n_leaves_:,}."
        )
        if read_as(model._fitted(), False, lambda scorer: scorer.is_doubtful):
            _terminal.warn(TOO_FEW if is_of_counts else TOO_SHORT)
        if events := model.drift_events_:
            latest = ", ".join(f"row {event.position:,}" for event in events[-5:])
            _terminal.say(f"Changes found in the stream: {len(events):,}, the latest at {latest}.")


def _check_output(
    output: Path, stopped: list[Checkpoint], *, resume: bool, force: bool, scoring_only: bool
) -> None:
    if resume and not stopped and not output.exists():
        raise ValueError(f"There is no {output}, and no checkpoint of it, to resume.")
    if resume and (marker := replacement_marker(output)).exists():
        raise ValueError(
            f"The run that was to replace {output} stopped before it saved anything. Repeat it "
            f"with --force. To go on with the old model instead, remove {marker}."
        )
    if resume and scoring_only and not stopped:
        raise ValueError(
            f"--scoring-only would replace {output} with a model that cannot learn. Resume without "
            "it, then make a copy with `ppfdt export`."
        )
    if not resume and not force and (stopped or output.exists()):
        raise ValueError(
            f"{stopped[0].path if stopped else output} exists. Pass --resume to go on with it, or "
            "--force to start again."
        )


def _require_unchanged(model: Model, options: ModelOptions, declared: list[Any] | None) -> None:
    """Refuse an option that contradicts the model being resumed."""
    model._require_state()
    classes, parameters = model.classes_.tolist(), model.get_params(deep=False)
    weighted = model.class_weight if isinstance(model.class_weight, dict) else ()
    asked = options.parameters([*classes, *weighted]).items()  # some may be yet to come
    changed = [option for option, (name, value) in asked if parameters.get(name) != value]
    if declared and set(map(spelling, declared)) != set(map(spelling, classes)):
        changed.append("--classes")
    if changed:
        raise ValueError(
            f"{', '.join(changed)} cannot change with --resume: the model keeps the settings that "
            "it started with."
        )
