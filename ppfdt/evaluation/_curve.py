"""A learning curve of bounded size, and its table and picture."""

import math
from typing import Any

import numpy as np

from ppfdt._output.display import counted, new_figure, table

SERIES = {"accuracy": "model", "last_label_accuracy": "last label", "majority_accuracy": "majority"}
COLOURS = {"accuracy": "tab:blue", "last_label_accuracy": "tab:orange", "majority_accuracy": "0.6"}
MAX_POINTS = 128
MAX_TABLE_ROWS = 12
MAX_EVENTS_LISTED = 8
MIN_ROWS = 100  # in a point, below which the curve would mostly show chance


class Curve:
    """A learning curve: counts of right answers, in equal stretches of the stream.

    `sums` is [stretch][rows tested, then the right answers of each of the `SERIES`]. A stretch has
    `width` rows. When the stream outgrows the stretches, they are joined in pairs.
    """

    def __init__(self) -> None:
        self.width = MIN_ROWS
        self.sums = np.zeros((MAX_POINTS, 1 + len(SERIES)), np.int64)

    def add(self, start: int, is_right: np.ndarray) -> None:
        """Record the outcomes, as [series][row], of the rows from position `start` onwards."""
        stop = start + is_right.shape[1]
        while stop > self.width * MAX_POINTS:
            joined = self.sums[::2] + self.sums[1::2]
            self.sums = np.vstack([joined, np.zeros_like(joined)])
            self.width *= 2
        if stop > start:
            stretches = np.arange(start // self.width, (stop - 1) // self.width + 1)
            first_rows = np.maximum(stretches * self.width - start, 0)
            n_right = np.add.reduceat(is_right, first_rows, axis=1, dtype=np.int64)
            self.sums[stretches, 0] += np.diff(first_rows, append=stop - start)
            self.sums[stretches, 1:] += n_right.T

    def overall(self, series: str) -> float | None:
        """Give one series' accuracy on all the rows tested, or None if there is none."""
        n_rows, *n_right = self.sums.sum(axis=0).tolist()
        return n_right[list(SERIES).index(series)] / n_rows if n_rows else None

    def points(self, first: int, last: int, most: int = MAX_POINTS) -> list[dict[str, Any]]:
        """Give at most so many points with tested rows, of a run between two stream positions."""
        stretches_per_point = max(math.ceil((last - first) / (self.width * most)), 1)
        sums = np.add.reduceat(self.sums, np.arange(0, MAX_POINTS, stretches_per_point))
        points = []
        for index, (n_rows, *n_right) in enumerate(sums.tolist()):
            if not n_rows:
                continue
            end = first + (index + 1) * stretches_per_point * self.width
            point = {"position": min(end, last), "rows": n_rows}
            for series, count in zip(SERIES, n_right, strict=True):
                point[series] = count / n_rows
            points.append(point)
        return points


def heading(run: dict[str, Any]) -> str:
    """Say what was tested. Here and below, `run` is from `Prequential.to_dict`."""
    line = (
        f"Test-then-train in steps of {run['step']:,}: {run['n_tested']:,} of "
        f"{counted(run['n_rows'], 'row')} tested, as {run['tested_on']} rows"
    )
    if "randomised_labels" in run:
        line += ",\nagainst randomised labels and not the true ones"
    return line


def describe(run: dict[str, Any], points: list[dict[str, Any]]) -> str:
    """Give a table of the accuracies at these points, and list the latest drift events."""
    if not run["n_tested"]:
        return "No row has been tested yet. A new model must first learn one step."

    def percentages(accuracies: dict[str, Any]) -> list[str]:
        return [f"{accuracies[series]:.1%}" for series in SERIES]

    rows = [["rows", *SERIES.values()]]
    rows += [[f"up to {point['position']:,}", *percentages(point)] for point in points]
    rows.append(["all", *percentages(run)])
    lines = [heading(run), "", *table(rows)]
    events = run["drift_events"]
    if events:
        positions = [str(event["position"]) for event in events[-MAX_EVENTS_LISTED:]]
        if len(events) > MAX_EVENTS_LISTED:
            positions.insert(0, "…")
        lines += ["", f"{counted(len(events), 'drift event')}, at row {', '.join(positions)}"]
    return "\n".join(lines)


def plot(run: dict[str, Any]) -> Any:
    """Draw each series' accuracy along the stream, and mark the drift events."""
    figure = new_figure(8, 3.6)
    axes = figure.subplots()
    curve = run["curve"]
    positions = [point["position"] for point in curve]
    for series, name in SERIES.items():
        is_model = series == "accuracy"
        axes.plot(
            positions,
            [100 * point[series] for point in curve],
            color=COLOURS[series],
            label=f"{name}: {run[series] or 0:.1%}",
            linewidth=2 if is_model else 1,
            zorder=3 if is_model else 2,
            marker="." if len(curve) < 20 else "",
        )
    events = [event["position"] for event in run["drift_events"]]
    if events:
        style = {"color": "tab:red", "linewidth": 1, "transform": axes.get_xaxis_transform()}
        axes.vlines(events, 0, 0.05, label="drift event", **style)
    axes.set(xlabel="rows learnt", ylabel="accuracy in each stretch, %")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(heading(run), fontsize=10)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
