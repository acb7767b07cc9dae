"""One value is a date exactly when a column of it would be read as one."""

import pyarrow as pa
import pytest

from ppfdt.cli._times import is_iso_date, iso_seconds

DATES = ["2024-01-31", "2024-02-29T10:00", "2024-01-31 10:00:00.5+02:00", "1900-01-01T00:00Z"]
OTHERS = ["20240131", "2024-05", "2023-02-29", "2024-W05-3", "2024-01-31x10", "31/01/2024", "1.5"]


@pytest.mark.parametrize("text", DATES + OTHERS)
def test_one_value_agrees_with_a_column(text):
    assert is_iso_date(text) == iso_seconds(pa.array([text]))[0].is_valid == (text in DATES)
