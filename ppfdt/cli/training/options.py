"""What `train` and `prequential` share: the model's options, and its stream of labelled rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import numpy as np
import pyarrow as pa
from typer import Option

import ppfdt
from ppfdt._input.categories import spelling
from ppfdt.cli import _terminal
from ppfdt.cli._options import Jobs
from ppfdt.cli.reading.classes import LabelCodes, parse_classes
from ppfdt.cli.reading.columns import Columns
from ppfdt.cli.reading.kinds import UNSETTLED, Kind
from ppfdt.cli.reading.noise_file import feature_kinds, read_noise
from ppfdt.noise import Noise, SampledDPNoise

if TYPE_CHECKING:
    from ppfdt._estimator import StreamClassifier

Estimator: TypeAlias = "StreamClassifier"
LabelledBatches: TypeAlias = Iterator[tuple[pa.RecordBatch, np.ndarray]]  # X and y


@dataclass(frozen=True)
class ModelOptions:
    """The estimator's parameters. None, or False for a switch, means that it was not given."""

    noise_file: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The rows' noise. Leave it out for originals."),
    ] = None
    paper: Annotated[
        bool, Option("--paper", help="Use the published algorithm, with nothing added.")
    ] = False
    trees: Annotated[
        int | None, Option(min=2, max=1000, metavar="N", help="Grow a forest of N trees.")
    ] = None
    adapt_to_drift: Annotated[
        bool, Option("--adapt-to-drift", help="Watch for change, and replace stale subtrees.")
    ] = False
    max_memory_mb: Annotated[
        float | None, Option(metavar="MB", help="The cap on the model's size.  [default: 1024]")
    ] = None
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="Every class. Any other label is then an error.")
    ] = None
    class_weight: Annotated[
        list[str] | None, Option(metavar="CLASS=W", help="One class's weight, or 'balanced'.")
    ] = None
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Seeds the model's draws.  [default: 0]")
    ] = None
    jobs: Jobs = None

    def __post_init__(self) -> None:
        if self.paper and self.trees:
            raise ValueError("--paper is a single tree, so it does not go with --trees.")

    def noise(self) -> Noise | None:
        """Read the noise file, if there is one."""
        return read_noise(self.noise_file) if self.noise_file else None

    def declared_classes(self, noise: Noise | None) -> list[Any] | None:
        """Give the classes that the noise or --classes lists, sorted."""
        given = None if self.classes is None else parse_classes(self.classes)
        if noise is None or noise.classes is None:
            return given
        if given and set(map(spelling, given)) != set(map(spelling, noise.classes)):
            raise ValueError(
                "--classes differs from the classes of the noise file, which are "
                f"{_terminal.listing(noise.classes)}. Leave it out."
            )
        return list(noise.classes)

    def parameters(self, classes: list[Any]) -> dict[str, tuple[str, Any]]:
        """Give, for each option that was given, the estimator's parameter and its value."""
        by_option = {
            "--paper": ("method", "threshold" if self.paper else None),
            "--trees": ("n_estimators", self.trees),
            "--adapt-to-drift": ("adapt_to_drift", self.adapt_to_drift or None),
            "--max-memory-mb": ("max_memory_mb", self.max_memory_mb),
            "--class-weight": ("class_weight", self._class_weights(classes)),
            "--seed": ("random_state", self.seed),
        }
        return {
            option: (name, value)
            for option, (name, value) in by_option.items()
            if value is not None
        }

    def create(self, noise: Noise | None, classes: list[Any]) -> Estimator:
        """Make a new estimator."""
        parameters = {"random_state": 0, **dict(self.parameters(classes).values())}
        make: Any = ppfdt.PPFDTClassifier
        if self.trees:
            make = ppfdt.PPFDTForestClassifier
        elif self.paper:
            make = ppfdt.PPFDTClassifier.paper
        return make(noise, **parameters).set_params(n_jobs=self.jobs or -1)

    def _class_weights(self, classes: list[Any]) -> Any:
        if not self.class_weight:
            return None
        if self.class_weight == ["balanced"]:
            return "balanced"
        by_name = {str(label): label for label in classes}
        weights = {}
        settings = {setting: setting.rpartition("=") for setting in self.class_weight}
        covers_all = by_name.keys() <= {name for name, _, _ in settings.values()}
        for setting, (name, _, weight) in settings.items():
            try:
                if name in by_name or not covers_all:  # these rows may lack a class, as a fold may
                    weights[by_name[name]] = float(weight)
            except (KeyError, ValueError):
                raise ValueError(
                    f"--class-weight takes 'balanced' alone, or CLASS=WEIGHT, got {setting!r}. "
                    f"The classes are {_terminal.listing(by_name)}."
                ) from None
        return weights


def new_features(inputs: Columns, others: list[str], noises: list[Noise]) -> dict[str, Kind]:
    """Settle how a new model reads each feature, and say what was assumed."""
    if not noises:
        _terminal.say("With no --noise-file, the rows are taken as originals.")
        return inputs.resolve(dict.fromkeys(inputs.features(*others), Kind.AUTO))
    asked: dict[str, Kind] = {}
    for noise in noises:
        settled = {name: kind for name, kind in asked.items() if kind not in UNSETTLED}
        asked = feature_kinds(inputs, noise, *others, bare=Kind.LENIENT) | settled
    if all(isinstance(noise, SampledDPNoise) for noise in noises):
        cleared = [name for name in asked if name in noises[0].clear]
        asked = {name: kind for name, kind in asked.items() if name not in cleared}
        if cleared:
            _terminal.say(
                f"Left out, as the sampled noise does not cover them: {_terminal.listing(cleared)}."
            )
    kinds = inputs.resolve(asked)
    guessed = [name for name in asked if asked[name] is Kind.LENIENT and kinds[name] is Kind.NUMBER]
    if guessed:
        _terminal.say(
            f"Without noise, and read as amounts: {_terminal.listing(guessed)}. Name any that are "
            "codes in --categorical."
        )
    return kinds


def split_batches(
    batches: Iterable[pa.RecordBatch], label: str, classes: list[Any]
) -> LabelledBatches:
    """Split batches into features and labels, leaving out the rows that have no label."""
    coder = LabelCodes(label, classes)
    values = np.array(classes)
    for batch in batches:
        codes = coder.encode(batch)
        if len(coder.labels) > len(classes):
            raise ValueError("The input changed while it was being read.")
        yield rows_where(codes >= 0, batch.drop_columns([label]), values[codes])


def rows_where(
    chosen: np.ndarray, X: pa.RecordBatch, y: np.ndarray
) -> tuple[pa.RecordBatch, np.ndarray]:
    """Keep the rows of a mask, with no copy if that is all of them."""
    return (X, y) if chosen.all() else (X.filter(chosen), y[chosen])
