"""``ppfdt audit``: measure what a noise protects."""

from dataclasses import replace
from typing import Annotated

from typer import Option

import ppfdt
from ppfdt.cli._options import InputPaths, ReadOptions, Seed
from ppfdt.cli.commands._reports import ReportOptions
from ppfdt.cli.reading.classes import split_labels
from ppfdt.cli.reading.inputs import open_inputs
from ppfdt.cli.reading.kinds import Kind, categorical_names
from ppfdt.cli.reading.noise_file import (
    NoiseFile,
    columns_of_noise,
    feature_kinds,
    read_noise,
    require_originals,
)
from ppfdt.cli.reading.sample import sample_table

_MAX_VALUES = 2**24


def audit(
    paths: InputPaths,
    *,
    noise_file: NoiseFile,
    label: Annotated[
        str | None, Option(metavar="COL", help="The class column, which an attacker sees too.")
    ] = None,
    seed: Seed = 0,
    report: ReportOptions,
    reading: ReadOptions,
) -> None:
    """Measure what a noise protects, before any row leaves.

    A release of these original rows is simulated and attacked. The report is for their owner alone.
    """
    noise = read_noise(noise_file)
    with open_inputs(paths, reading, label, *columns_of_noise(noise)) as inputs:
        require_originals(inputs, "Audit the original rows.")
        features = inputs.resolve(feature_kinds(inputs, noise, label, bare=Kind.LENIENT))
        kinds = features | {label: Kind.TEXT} if label else features
        table, positions = sample_table(
            inputs, kinds, _MAX_VALUES, seed, finite=noise._row_epsilon is None
        )
    y = None
    if label:
        table, y, kept = split_labels(table, label)
        positions = positions[kept]
    result = ppfdt.audit(
        table, noise, y=y, categorical_features=categorical_names(features), random_state=seed
    )
    # The audit numbers the rows of the sample, and the owner needs those of the file.
    riskiest = [replace(match, row=int(positions[match.row])) for match in result.linkage.riskiest]
    report.show(replace(result, linkage=replace(result.linkage, riskiest=riskiest)))
