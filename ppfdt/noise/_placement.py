"""Find the columns of a table that a noise's settings refer to, by name or by position."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from .._input.names import Names, column_label, find_columns, locate, places
from ._settings import BoundsSetting, PerColumn


class Placement:
    """The map from a noise's column names and positions to the positions in one table.

    `order` names the columns to which the noise's sequences and positions refer, if it knows them.
    """

    def __init__(self, names: Names, n_columns: int, order: Names) -> None:
        self.names = names
        self.n_columns = n_columns
        self._position_by_name = places(names)
        # [position in the noise]: position in the table. Empty if the two are taken to agree.
        self._table_positions = find_columns(order, names, "the noise was made for")

    def position(self, column: str | int, setting_name: str) -> int:
        """Give the table's position of a column that a setting refers to."""
        if isinstance(column, int):
            if column < len(self._table_positions):
                return self._table_positions[column]
            return locate(column, self.names, setting_name)
        if self.names is None:
            raise ValueError(
                f"The noise gives {setting_name} by column name, but X has no column names. Pass "
                "a table with those names."
            )
        if column not in self._position_by_name:
            raise ValueError(
                f"The noise gives {setting_name} for column {column!r}, which X lacks."
            )
        return self._position_by_name[column]

    def positions_if_present(self, clear: Iterable[str | int]) -> set[int]:
        """Give the positions of the columns in `clear`, skipping those that the table lacks."""
        positions = {
            self.position(column, "clear")
            for column in clear
            if isinstance(column, int) or column in self._position_by_name
        }
        return {j for j in positions if j < self.n_columns}

    def per_column(self, setting: PerColumn, setting_name: str, default: float) -> np.ndarray:
        """Give one value per column, with `default` for the columns that a dict leaves out."""
        values = np.full(self.n_columns, default)
        if isinstance(setting, dict):
            positions = [self.position(name, setting_name) for name in setting]
            values[positions] = list(setting.values())
        elif not isinstance(setting, tuple):
            values[:] = setting
        elif len(setting) == self.n_columns:
            values[self._table_positions or slice(None)] = setting
        else:
            raise ValueError(
                f"The noise gives {setting_name} for {len(setting)} columns, but X has "
                f"{self.n_columns}."
            )
        return values

    def bounds(self, bounds: BoundsSetting | None) -> tuple[np.ndarray, np.ndarray]:
        """Give the low ends and the high ends per column, infinite where there are none."""
        low: PerColumn
        high: PerColumn
        if isinstance(bounds, dict):
            low = {name: pair[0] for name, pair in bounds.items()}
            high = {name: pair[1] for name, pair in bounds.items()}
        else:
            low, high = bounds or (-math.inf, math.inf)
        return self.per_column(low, "bounds", -math.inf), self.per_column(high, "bounds", math.inf)


def list_columns(names: Names, positions: Sequence[int] | np.ndarray) -> str:
    """Name some columns in a message, and count those past the tenth."""
    shown = ", ".join(column_label(names, int(j)).removeprefix("column ") for j in positions[:10])
    if len(positions) > 10:
        shown += f" and {len(positions) - 10} more"
    return f"columns {shown}" if len(positions) > 1 else f"column {shown}"
