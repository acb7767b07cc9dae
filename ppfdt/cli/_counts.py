"""`perturb` and `train` for noisy counts."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._output.atomic import atomic_write
from .._output.container import COUNTS_FILE
from .._output.display import counted
from ..noise import CountDPNoise, Noise, NoisyCounts
from ..noise._counter import RowCounter
from ..noise._keystream import key_from_seed
from . import _terminal
from ._cells import Cells
from ._kinds import Kind, categorical_names
from ._ledger import Ledger, absent_ids, refuse_repeated_files
from ._noise_file import covered_features, noise_names, require_originals
from ._options import ReadOptions
from ._reading import COUNTS_ENDING, open_inputs
from ._run import Run
from ._writing import check_destination, ending_among


def refuse_given(reason: str, **options: object) -> None:
    """Refuse the first of some options that has a value."""
    for name, value in options.items():
        if value:
            raise ValueError(f"--{name.replace('_', '-')} does not go with counts: {reason}.")


def perturb_counts(
    paths: Sequence[str],
    noise: CountDPNoise,
    output: Path,
    reading: ReadOptions,
    *,
    label: str | None,
    id_column: str | None,
    seed: int | None,
    force: bool,
) -> None:
    """Count the rows of all the files, and write one release. An id is only checked for repeats."""
    if label is None:
        raise ValueError("Counts are by class. Name the class column with --label.")
    ending_among(output, [COUNTS_ENDING])
    try:
        check_destination(output, paths, overwrite=force)
    except FileExistsError as error:
        raise ValueError(f"{error} Each release of the same rows spends epsilon again.") from None
    counter = RowCounter(noise)
    with (
        open_inputs(paths, reading, label, id_column, *noise_names(noise)) as inputs,
        closing(Ledger(allows_copies=False)) as ledger,
    ):
        require_originals(inputs, "Count the original rows.")
        refuse_repeated_files(inputs)
        features = covered_features(inputs, noise, id_column, label, bare=Kind.STORED)
        features = inputs.resolve(features)
        kinds = features | {label: Kind.TEXT}  # so that any label can be read, and left out
        inputs.categories[label] = noise.classes
        how: dict[str, Any] = {"finite": False}
        inputs.spares_lone_row = True
        if id_column is not None:
            how["copies"] = [id_column]
            how["checks"] = [partial(absent_ids, Cells(reading)), ledger.faults]
        n_rows = 0
        with inputs.stream(kinds, "Counting", **how) as batches:
            for batch in batches:
                table = pa.table(batch.select(range(len(features))))
                counter.add(table, batch.column(len(features)), categorical_names(features))
                n_rows += len(batch)
    counts = counter.release(None if seed is None else key_from_seed(seed))
    with atomic_write(output, overwrite=force) as file:
        file.write(counts._to_bytes())
    _terminal.say(f"Read {counted(n_rows, 'row')}, and wrote the noisy counts to {output}.")
    if seed is None:
        _terminal.say(noise._guarantee())
    else:
        _terminal.warn("Anyone who guesses --seed can remove the noise. Do not release this.")


def are_counts(paths: Sequence[str]) -> bool:
    """Tell whether the inputs are files of counts. They cannot be mixed with tables."""
    marks = [
        path.lower().endswith(COUNTS_ENDING) or (Path(path).is_file() and COUNTS_FILE.holds(path))
        for path in paths
    ]
    if any(marks) and not all(marks):
        raise ValueError(
            f"{paths[marks.index(True)]} holds counts and {paths[marks.index(False)]} does not. "
            "Train a model on each kind, and join them with `ppfdt merge`."
        )
    return all(marks)


def train_on_counts(run: Run, paths: Sequence[str], expected: list[Noise]) -> None:
    """Add up the files, one at a time. If any noises are `expected`, each file must have one."""
    model, n_before = run.resumed, run.n_seen
    for path in paths:
        counts = NoisyCounts.load(path)
        if expected and counts.noise not in expected:
            raise ValueError(
                f"{path} was made with the noise {counts.noise.fingerprint[:12]}, which is not "
                "given. Counts hold their noise, so --noise-file may be left out."
            )
        model = model or run.create(None, list(counts.noise.classes))
        model._add_counts(iter([(f"those in {path}", counts)]))
    assert model
    run.save(model)
    run.report(model, model.n_samples_seen_ - n_before)
