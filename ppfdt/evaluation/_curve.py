"""A learning curve of bounded size, and its table and picture."""

from typing import Any

import numpy as np

from ppfdt._output.display import counted, new_figure, table

SERIES = {"accuracy": "model", "last_label_accuracy": "last label", "majority_accuracy": "majority"}
MOST_POINTS = 128
MOST_TABLE_ROWS = 12
MOST_EVENTS_LISTED = 8
FEWEST_ROWS = 100  # in a point, below which the curve would mostly show chance


class Curve:
    """Rows tested, and right answers per series, in stretches that double as the stream grows."""

    def __init__(self) -> None:
        self.width = FEWEST_ROWS
        self.sums = np.zeros((MOST_POINTS, 1 + len(SERIES)), np.int64)

    def add(self, start: int, right: np.ndarray) -> None:
        """Record the outcomes, a row of `right` per series, of the rows from `start` onwards."""
        stop = start + right.shape[1]
        while stop > self.width * MOST_POINTS:
            merged = self.sums[::2] + self.sums[1::2]
            self.sums, self.width = np.vstack([merged, np.zeros_like(merged)]), 2 * self.width
        if stop > start:
            points = np.arange(start // self.width, (stop - 1) // self.width + 1)
            firsts = np.maximum(points * self.width - start, 0)
            self.sums[points, 0] += np.diff(firsts, append=stop - start)
            self.sums[points, 1:] += np.add.reduceat(right, firsts, axis=1, dtype=np.int64).T

    def overall(self, name: str) -> float | None:
        rows, *right = self.sums.sum(axis=0).tolist()
        return right[list(SERIES).index(name)] / rows if rows else None

    def points(self, first: int, last: int, most: int = MOST_POINTS) -> list[dict[str, Any]]:
        """Give the stretches that hold tested rows, of a run between two stream positions."""
        joined = -(-(last - first) // (self.width * most)) or 1
        sums = np.add.reduceat(self.sums, np.arange(0, MOST_POINTS, joined)).tolist()
        return [
            {"position": min(first + (k + 1) * joined * self.width, last), "rows": rows}
            | {name: count / rows for name, count in zip(SERIES, right, strict=True)}
            for k, (rows, *right) in enumerate(sums)
            if rows
        ]


def heading(report: dict[str, Any]) -> str:
    return (
        f"Test-then-train in steps of {report['step']:,}: {report['n_tested']:,} of "
        f"{counted(report['n_rows'], 'row')} tested, as {report['tested_on']} rows"
    ) + (",\nagainst randomised labels and not the true ones" * ("randomised_labels" in report))


def text(report: dict[str, Any], stretches: list[dict[str, Any]]) -> str:
    if not report["n_tested"]:
        return "No row has been tested yet. A new model must first learn one step."
    rows = [(f"up to {stretch['position']:,}", stretch) for stretch in stretches]
    cells = [
        [name, *(f"{shares[series]:.1%}" for series in SERIES)]
        for name, shares in [*rows, ("all", report)]
    ]
    lines = [heading(report), "", *table([["rows", *SERIES.values()], *cells])]
    if events := report["drift_events"]:
        latest = ", ".join(str(event["position"]) for event in events[-MOST_EVENTS_LISTED:])
        earlier = "…, " * (len(events) > MOST_EVENTS_LISTED)
        lines += ["", f"{counted(len(events), 'drift event')}, at row {earlier}{latest}"]
    return "\n".join(lines)


def figure(report: dict[str, Any]) -> Any:
    picture = new_figure(8, 3.6)
    axes, curve = picture.subplots(), report["curve"]
    positions = [point["position"] for point in curve]
    for (series, name), colour in zip(
        SERIES.items(), ("tab:blue", "tab:orange", "0.6"), strict=True
    ):
        shares, leads = [100 * point[series] for point in curve], series == "accuracy"
        label = f"{name}: {report[series] or 0:.1%}"
        style = {"linewidth": 1 + leads, "zorder": 2 + leads, "marker": "." * (len(curve) < 20)}
        axes.plot(positions, shares, color=colour, label=label, **style)
    if events := [event["position"] for event in report["drift_events"]]:
        style = {"color": "tab:red", "linewidth": 1, "transform": axes.get_xaxis_transform()}
        axes.vlines(events, 0, 0.05, label="drift event", **style)
    axes.set(xlabel="rows learnt", ylabel="accuracy in each stretch, %")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(heading(report), fontsize=10)
    picture.legend(loc="outside lower center", ncols=4, frameon=False)
    return picture
