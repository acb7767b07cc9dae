"""Tables and curves for decisions by threshold, from private reports or from labelled rows.

Everything here takes JSON's types. A figure is a dict of "estimate", "low" and "high".
"""

import math
from typing import Any

import numpy as np

from ppfdt._output.display import LITERAL, new_figure, table
from ppfdt.evaluation._shares import Estimate

Rows = list[dict[str, Any]]


def plain(value: Any) -> Any:
    """Give a result with JSON's types, and None for NaN."""
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def point(value: float | None, form: str = ".1%") -> str:
    return "-" if value is None else format(value, "z" + form)


def span(figure: dict[str, Any] | None, form: str = ".1%") -> str:
    return "-" if figure is None else f"{figure['low']:z{form}} to {figure['high']:z{form}}"


def cell(figure: dict[str, Any] | None) -> str:
    """Give a figure in %, with its interval unless it is exact."""
    if figure is None or figure["estimate"] is None:
        return "-"
    if figure["low"] == figure["high"]:
        return f"{100 * figure['estimate']:.1f}"
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * figure[key] for key in Estimate._fields))


def calibration_table(bands: Rows) -> str:
    names = ["share", "predicted", "observed"]
    rows = [[f"{b['from']:g} to {b['to']:g}", *(cell(b[name]) for name in names)] for b in bands]
    return "\n".join(table([["probability", "rows, %", "predicted, %", "observed, %"], *rows]))


def ends(rows: Rows, name: str) -> np.ndarray:
    """Give [estimate, low, high][row] of one figure, with NaN for None."""
    return np.array([[row[name][key] for row in rows] for key in Estimate._fields], float)


def figure(title: str, curves: dict[str, Rows], bands: Rows, prevalence: float | None) -> Any:
    """Draw each class's ROC and precision-recall curves, by rising threshold, and reliability."""
    picture = new_figure(11 + (len(curves) > 1), 4.1)
    roc, trade, reliability = picture.subplots(1, 3)
    lines = []
    for index, rows in enumerate(curves.values()):
        recall, alarms = ends(rows, "recall"), ends(rows, "false_positive_rate")
        precision = ends(rows, "precision")
        style = {"color": f"C{index}", "marker": "." * (len(rows) < 30), "clip_on": False}
        shade = {"color": f"C{index}", "alpha": 0.15, "linewidth": 0}
        lines += roc.plot(np.r_[1, alarms[0], 0], np.r_[1, recall[0], 0], **style)
        trade.plot(recall[0], precision[0], **style)
        roc.fill_between(alarms[0], *recall[1:], **shade)
        trade.fill_between(recall[0], *precision[1:], where=~np.isnan(precision[0]), **shade)
    x, y = ends(bands, "predicted"), ends(bands, "observed")
    bars = {"xerr": np.abs(x[1:] - x[0]), "yerr": np.abs(y[1:] - y[0]), "elinewidth": 0.7}
    reliability.errorbar(x[0], y[0], marker=".", color="C0" if len(curves) < 2 else "k", **bars)
    guide = {"color": "0.6", "linestyle": ":", "zorder": 1}
    roc.axline((0, 0), slope=1, **guide)
    reliability.axline((0, 0), slope=1, **guide)
    if prevalence is not None:  # the precision of guessing
        trade.axhline(prevalence, **guide)
    for axes, name, across, up in (
        (roc, "ROC", "false positive rate", "recall"),
        (trade, "Precision and recall", "recall", "precision"),
        (reliability, "Reliability", "predicted probability", "observed share"),
    ):
        axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1), aspect="equal")
        axes.set_title(name, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    picture.suptitle(title, fontsize=10, **LITERAL)
    if len(curves) > 1:
        legend = picture.legend(lines, list(curves), loc="outside right center", frameon=False)
        for text in legend.get_texts():
            text.set(**LITERAL)
    return picture
