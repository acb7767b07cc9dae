"""Tables and curves for decisions by threshold, from private reports or from labelled rows.

Everything here takes JSON's types. A figure is a dict of "estimate", "low" and "high".
"""

import math
from typing import Any

import numpy as np

from ppfdt._output.display import LITERAL, new_figure, table_text
from ppfdt.evaluation._shares import Estimate

Rows = list[dict[str, Any]]


def plain(value: Any) -> Any:
    """Give a result in JSON's types: an `Estimate` becomes a dict, and NaN becomes None."""
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def estimate_text(value: float | None, spec: str = ".1%") -> str:
    return "-" if value is None else format(value, "z" + spec)


def interval_text(figure: dict[str, Any] | None, spec: str = ".1%") -> str:
    return "-" if figure is None else f"{figure['low']:z{spec}} to {figure['high']:z{spec}}"


def percent_text(figure: dict[str, Any] | None) -> str:
    """Give a figure in %, with its interval unless it is exact."""
    if figure is None or figure["estimate"] is None:
        return "-"
    estimate, low, high = (f"{100 * figure[key]:.1f}" for key in Estimate._fields)
    return estimate if figure["low"] == figure["high"] else f"{estimate} ({low} to {high})"


def calibration_table(bands: Rows) -> str:
    rows = [["probability", "rows, %", "predicted, %", "observed, %"]]
    for band in bands:
        figures = [percent_text(band[name]) for name in ("share", "predicted", "observed")]
        rows.append([f"{band['from']:g} to {band['to']:g}", *figures])
    return table_text(rows)


def as_array(rows: Rows, name: str) -> np.ndarray:
    """Give one figure of each row as [estimate, low, high][row], with NaN for None."""
    return np.array([[row[name][key] for row in rows] for key in Estimate._fields], float)


def plot_curves(title: str, curves: dict[str, Rows], bands: Rows, prevalence: float | None) -> Any:
    """Draw three panels: ROC curves, precision-recall curves and a reliability diagram.

    `curves` has each class's figures by rising threshold, and `bands` is the calibration table.
    """
    has_legend = len(curves) > 1
    picture = new_figure(12 if has_legend else 11, 4.1)
    roc, precision_recall, reliability = picture.subplots(1, 3)
    lines = [
        draw_class(roc, precision_recall, rows, f"C{index}")
        for index, rows in enumerate(curves.values())
    ]
    draw_reliability(reliability, bands, "k" if has_legend else "C0")

    guide = {"color": "0.6", "linestyle": ":", "zorder": 1}
    roc.axline((0, 0), slope=1, **guide)
    reliability.axline((0, 0), slope=1, **guide)
    if prevalence is not None:  # the precision of guessing
        precision_recall.axhline(prevalence, **guide)
    for axes, name, xlabel, ylabel in (
        (roc, "ROC", "false positive rate", "recall"),
        (precision_recall, "Precision and recall", "recall", "precision"),
        (reliability, "Reliability", "predicted probability", "observed share"),
    ):
        axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1), ylim=(0, 1), aspect="equal")
        axes.set_title(name, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    picture.suptitle(title, fontsize=10, **LITERAL)
    if has_legend:
        legend = picture.legend(lines, list(curves), loc="outside right center", frameon=False)
        for text in legend.get_texts():
            text.set(**LITERAL)
    return picture


def draw_class(roc: Any, precision_recall: Any, rows: Rows, colour: str) -> Any:
    """Draw one class's two curves, with their intervals shaded. Give a line for the legend."""
    recall, *recall_interval = as_array(rows, "recall")
    precision, *precision_interval = as_array(rows, "precision")
    false_positive_rate = as_array(rows, "false_positive_rate")[0]
    style = {"color": colour, "marker": "." if len(rows) < 30 else "", "clip_on": False}
    shade = {"color": colour, "alpha": 0.15, "linewidth": 0}
    [line] = roc.plot(np.r_[1, false_positive_rate, 0], np.r_[1, recall, 0], **style)
    roc.fill_between(false_positive_rate, *recall_interval, **shade)
    precision_recall.plot(recall, precision, **style)
    precision_recall.fill_between(recall, *precision_interval, where=~np.isnan(precision), **shade)
    return line


def draw_reliability(axes: Any, bands: Rows, colour: str) -> None:
    predicted = as_array(bands, "predicted")
    observed = as_array(bands, "observed")
    axes.errorbar(
        predicted[0],
        observed[0],
        xerr=np.abs(predicted[1:] - predicted[0]),
        yerr=np.abs(observed[1:] - observed[0]),
        marker=".",
        color=colour,
        elinewidth=0.7,
    )
