"""What a learner needs to take in more classes, categories and columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppfdt._input.category_rows import FEWEST_ROWS, CategoryRows, counts_of, uncommon_columns
from ppfdt._input.labels import Labels
from ppfdt._input.rare import MOST_COUNTED
from ppfdt._input.schema import Schema
from ppfdt._learning.late import MOST_VALUES, Waiting
from ppfdt._learning.learner import Learner
from ppfdt._model_file.fields import FINITE, MOST_ROWS, Range, Section, finished, whole
from ppfdt._output.container import Arrays, Header, require


def write(learner: Learner) -> tuple[Header, Arrays]:
    late, rare = learner.late, learner.schema.rare
    arrays: Arrays = {f"late{j}": np.array(own, np.float64) for j, own in late.values.items()}
    arrays |= {
        f"rare{j}": np.array([*own.items()], np.int64).reshape(-1, 2)
        for j, own in sorted(rare.items())
    }
    uncommon = uncommon_columns(learner.category_rows, learner.schema)
    for j in uncommon:
        arrays[f"sightings{j}"] = counts_of(learner.category_rows, learner.schema, j).astype(
            np.uint8
        )
    record = {
        "sightings": uncommon,
        "open_classes": learner.labels.is_open,
        "late": [{"column": j, "size": len(own)} for j, own in late.values.items()],
        "rare": [{"column": j, "size": len(own)} for j, own in sorted(rare.items())],
        "due": late.due,
        "rounds": late.rounds,
    }
    return record, finished("growth", arrays)


def read(
    record: Any, stored: Arrays, schema: Schema, labels: Labels
) -> tuple[Schema, Labels, Waiting]:
    require(type(record["open_classes"]) is bool, "open_classes should be true or false")
    take, last, rare = Section(stored, "growth").take, schema.n_features - 1, {}
    late = Waiting({}, whole(record, "due", 0, MOST_ROWS), whole(record, "rounds", 0, 2**26))
    for entry in record["late"]:
        j, size = whole(entry, "column", 0, last), whole(entry, "size", 0, MOST_VALUES)
        require(j not in schema.categories and j not in schema.empty, "a wrong column waits")
        late.values[j] = take(f"late{j}", "float64", (size,), FINITE).tolist()
    for entry in record["rare"]:
        j, size = whole(entry, "column", 0, last), whole(entry, "size", 0, MOST_COUNTED)
        require(j in schema.categories, "it counts the categories of a number column")
        rare[j] = dict(take(f"rare{j}", "int64", (size, 2), Range(0, 2**32)).tolist())
    return replace(schema, rare=rare), Labels(labels.classes, record["open_classes"]), late


def read_sightings(record: Any, stored: Arrays, schema: Schema) -> CategoryRows:
    """Give the counts of the columns that have rare categories. Version 2 has none."""
    take, category_rows = Section(stored, "growth").take, {}
    for j in record.get("sightings", ()):
        require(type(j) is int and j in schema.private, "it counts the rows of a wrong column")
        shape = (len(schema.categories[j]),)
        category_rows[j] = take(f"sightings{j}", "uint8", shape, Range(0, FEWEST_ROWS)).tobytes()
    return category_rows
