"""`perturb` for noisy counts."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from ppfdt._output.atomic import atomic_write
from ppfdt._output.display import counted
from ppfdt.cli import _terminal
from ppfdt.cli._options import ReadOptions
from ppfdt.cli._outputs import check_destination, ending_among
from ppfdt.cli.formats.opening import COUNTS_ENDING
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import Kind, categorical_names
from ppfdt.cli.reading.noise_file import columns_of_noise, feature_kinds, require_originals
from ppfdt.cli.reading.values import Request
from ppfdt.cli.releasing.ledger import IdLedger, refuse_repeated_files
from ppfdt.cli.releasing.release import warn_of_seed
from ppfdt.noise import CountDPNoise
from ppfdt.noise._counter import RowCounter
from ppfdt.noise._keystream import key_from_seed


def perturb_counts(
    paths: Sequence[str],
    noise: CountDPNoise,
    output: Path,
    reading: ReadOptions,
    label: str | None,
    id_column: str | None,
    *,
    seed: int | None,
    force: bool,
) -> None:
    """Count the rows of all the files, and write one release. An id is only checked for repeats."""
    if label is None:
        raise ValueError("Counts are by class. Name the class column with --label.")
    ending_among(output, [COUNTS_ENDING])
    risk = "Each release of the same rows spends epsilon again."
    check_destination(output, paths, overwrite=force, risk=risk)
    counter = RowCounter(noise)
    with (
        open_inputs(paths, reading, label, id_column, *columns_of_noise(noise)) as inputs,
        closing(IdLedger(allows_copies=False)) as ledger,
    ):
        require_originals(inputs, "Count the original rows.")
        refuse_repeated_files(inputs)
        features = feature_kinds(inputs, noise, id_column, label, bare=Kind.STORED)
        features = inputs.resolve(features)
        kinds = features | {label: Kind.TEXT}  # so that any label can be read, and left out
        inputs.categories[label] = noise.classes
        request = Request(kinds, finite=False, spares_lone_row=True)
        request = ledger.checking(request, id_column, reading.notation())
        n_rows = 0
        with inputs.stream(request, "Counting") as batches:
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
        warn_of_seed()
