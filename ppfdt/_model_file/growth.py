"""Store what a learner needs to take in classes, categories and columns that appear later.

For column j, the arrays of the section "growth" are:

- "late<j>": the first values of a column that appeared after the warm-up;
- "rare<j>": pairs of a key and a count, for the categories that have no code yet;
- "sightings<j>": each category's rows, counted up to `MIN_ROWS`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ppfdt._input.category_rows import MIN_ROWS, CategoryRows, counts_of, uncommon_columns
from ppfdt._input.labels import Labels
from ppfdt._input.rare import MAX_COUNTED
from ppfdt._input.schema import Schema
from ppfdt._learning.late import MAX_VALUES, Waiting
from ppfdt._learning.learner import Learner
from ppfdt._model_file.fields import FINITE, MAX_ROWS, Range, Section, in_section, read_integer
from ppfdt._output.container import Arrays, Header, require


def write(learner: Learner) -> tuple[Header, Arrays]:
    late = learner.late
    schema = learner.schema
    rare = dict(sorted(schema.rare.items()))
    uncommon = uncommon_columns(learner.category_rows, schema)
    arrays: Arrays = {}
    for column, values in late.values.items():
        arrays[f"late{column}"] = np.array(values, np.float64)
    for column, counts in rare.items():
        arrays[f"rare{column}"] = np.array([*counts.items()], np.int64).reshape(-1, 2)
    for column in uncommon:
        sightings = counts_of(learner.category_rows, schema, column)
        arrays[f"sightings{column}"] = sightings.astype(np.uint8)
    record = {
        "sightings": uncommon,
        "open_classes": learner.labels.is_open,
        "late": [{"column": column, "size": len(values)} for column, values in late.values.items()],
        "rare": [{"column": column, "size": len(counts)} for column, counts in rare.items()],
        "due": late.due,
        "rounds": late.rounds,
    }
    return record, in_section("growth", arrays)


def read(
    record: Any, stored: Arrays, schema: Schema, labels: Labels
) -> tuple[Schema, Labels, Waiting]:
    """Give the schema with its rare categories, the labels, open or not, and the late columns."""
    require(type(record["open_classes"]) is bool, "open_classes should be true or false")
    section = Section(stored, "growth")
    last_column = schema.n_features - 1
    late = Waiting(
        {}, read_integer(record, "due", 0, MAX_ROWS), read_integer(record, "rounds", 0, 2**26)
    )
    for entry in record["late"]:
        column = read_integer(entry, "column", 0, last_column)
        size = read_integer(entry, "size", 0, MAX_VALUES)
        holds_numbers = column not in schema.categories and column not in schema.empty
        require(holds_numbers, "a wrong column waits")
        late.values[column] = section.take(f"late{column}", "float64", (size,), FINITE).tolist()
    rare = {}
    for entry in record["rare"]:
        column = read_integer(entry, "column", 0, last_column)
        size = read_integer(entry, "size", 0, MAX_COUNTED)
        require(column in schema.categories, "it counts the categories of a number column")
        pairs = section.take(f"rare{column}", "int64", (size, 2), Range(0, 2**32))
        rare[column] = dict(pairs.tolist())
    return replace(schema, rare=rare), Labels(labels.classes, record["open_classes"]), late


def read_sightings(record: Any, stored: Arrays, schema: Schema) -> CategoryRows:
    """Give the counts of the columns that have rare categories. Version 2 has none."""
    section = Section(stored, "growth")
    category_rows = {}
    for column in record.get("sightings", ()):
        valid = type(column) is int and column in schema.private
        require(valid, "it counts the rows of a wrong column")
        shape = (len(schema.categories[column]),)
        counts = section.take(f"sightings{column}", "uint8", shape, Range(0, MIN_ROWS))
        category_rows[column] = counts.tobytes()
    return category_rows
