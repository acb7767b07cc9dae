"""Show an audit, given as the dict of its report, as text or as a picture."""

import math
from typing import Any

from .._output.display import LITERAL, new_figure, printable, shortened, table
from ..noise._guarantee import guarantee

_Fields = dict[str, Any]

_HEADINGS = ["", "SNR", "privacy loss", "95% interval", "linear attack", "restoration"]
_NEARLY_ALL = 0.95  # of a column's variance
_NEGLIGIBLE = 0.005  # a share that would print as 0%
_MAX_BARS = 30
_MAX_CLASSES = 28
_MAX_TICK_LENGTH = 28


def text(report: _Fields) -> str:
    """Give the report as plain text."""
    lines = [
        f"Audit of {report['noise']} on {report['n_sampled']:,} of {report['n_rows']:,} rows",
        _guarantee(report),
        *_sampling_lines(report),
        *_exposure_lines(report),
        "",
        *_column_lines(report),
        *_value_lines(report),
        "",
        *_linkage_lines(report["linkage"]),
    ]
    return "\n".join(lines)


def _guarantee(report: _Fields) -> str:
    cleared = []
    if report["epsilon"]:
        cleared = [column["name"] for column in report["columns"] if column["protection"] == "none"]
    return guarantee(
        report["epsilon"], report["label_epsilon"], report["category_epsilon"], cleared
    )


def _sampling_lines(report: _Fields) -> list[str]:
    if report["n_reported"] is None:
        return []
    return [
        f"Each row sends {report['n_reported']:,} of its {len(report['columns']):,} columns. "
        "A column's figures are for the rows that send it."
    ]


def _exposure_lines(report: _Fields) -> list[str]:
    """Name every column that the figures below show to be exposed."""
    unprotected = set(report["unprotected"])
    guessed = []
    recovered = []
    for column in report["columns"]:
        if column["protection"] == "none":
            continue
        if column["name"] in unprotected:
            guessed.append(printable(column["name"]))
        elif max(_explained(column, "linear"), _explained(column, "restoration")) >= _NEARLY_ALL:
            recovered.append(printable(column["name"]))

    lines = []
    if unprotected or not recovered:  # "none" would mislead beside a column that is recovered
        names = ", ".join(map(printable, report["unprotected"])) or "none"
        lines.append(f"Columns that leave unprotected: {names}.")
    if recovered:
        lines.append(f"An attack recovers nearly all of: {', '.join(recovered)}.")
    if guessed:
        lines.append(
            f"Despite the noise, guessing the nearest value gives back {', '.join(guessed)} at "
            "least 9 times in 10. Use more noise or, for a flag, randomised response "
            "(--categories, or categories= in Python) with a small epsilon."
        )
    return lines


def _explained(column: _Fields, attack: str) -> float:
    """Give the share of a column's variance that an attack explains, or 0 if there is none."""
    recovery = column[attack] or {}
    return max(0.0, recovery.get("variance_explained") or 0.0)


def _column_lines(report: _Fields) -> list[str]:
    """Give the table with a line for each column, and its legend."""
    rows = [_table_row(printable(column["name"]), column) for column in report["columns"]]
    if report["row"]:
        rows.append(_table_row("whole row", report["row"]))
    return [
        *table([_HEADINGS, *rows]),
        "Privacy loss runs from 0, where the noisy values tell nothing, to 1, where they tell all.",
        "An attack recovers a share of a column's variance: nothing if it does no better than",
        "guessing the average, and 100% if it finds the exact values.",
    ]


def _table_row(name: str, figures: _Fields) -> list[str]:
    return [
        name,
        _format_number(figures["snr"], ".3g"),
        _format_number(figures["privacy_loss"], ".3f"),
        _format_number(figures.get("interval_width"), ".4g"),
        _format_recovery(figures["linear"]),
        _format_recovery(figures["restoration"]),
    ]


def _format_number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _format_recovery(recovery: _Fields | None) -> str:
    if not recovery or recovery["variance_explained"] is None:
        return "-"
    share = recovery["variance_explained"]
    return f"recovers {share:.0%}" if share > _NEGLIGIBLE else "recovers nothing"


def _value_lines(report: _Fields) -> list[str]:
    """Give the table with a line for each value of the discrete columns, if there are any."""
    rows = [
        [
            f"{printable(column['name'])} = {printable(value['value'])}",
            f"{value['rows']:,}",
            f"{value['recall']:.0%}",
            f"{value['precision']:.0%}",
        ]
        for column in report["columns"]
        for value in column["values"]
    ]
    if not rows:
        return []
    return ["", *table([["Guessing the nearest value", "rows", "found", "right"], *rows])]


def _linkage_lines(linkage: _Fields) -> list[str]:
    headings = [f"Linkage in a pool of {linkage['pool_size']:,}", "matched"]
    rows = [[name, f"{share:.1%}"] for name, share in _linkage_shares(linkage)]
    lines = list(table([headings, *rows]))
    n_hidden = len(linkage["classes"]) - _MAX_CLASSES
    if n_hidden > 0:
        lines.append(f"{n_hidden:,} less exposed classes are not shown.")
    risky = [
        f"{row['row']} ({row['matched']:.0%})"
        for row in linkage["riskiest"]
        if row["matched"] > _NEGLIGIBLE
    ]
    if risky:
        lines.append(f"Riskiest rows, counted from 0: {', '.join(risky)}")
    return lines


def _linkage_shares(linkage: _Fields) -> list[tuple[str, float]]:
    """Give (name, share of rows linked) for all rows, the extreme ones and the top classes."""
    shares = [
        ("all rows", linkage["overall"]),
        (f"the {linkage['extreme_rows']} most extreme", linkage["extreme"]),
    ]
    by_exposure = sorted(linkage["classes"], key=lambda entry: -entry["matched"])
    for entry in by_exposure[:_MAX_CLASSES]:
        shares.append((f"class {printable(entry['label'])}", entry["matched"]))
    return shares


def figure(report: _Fields) -> Any:
    """Draw the most exposed columns beside the linkage rates."""
    unprotected = set(report["unprotected"])

    def exposure(column: _Fields) -> float:
        return math.inf if column["name"] in unprotected else _explained(column, "linear")

    candidates = [
        column for column in report["columns"] if column["linear"] or column["name"] in unprotected
    ]
    columns = sorted(candidates, key=exposure, reverse=True)[:_MAX_BARS]
    shares = _linkage_shares(report["linkage"])
    picture = new_figure(9, 2.4 + 0.2 * max(len(columns), len(shares)))
    left, right = picture.subplots(1, 2, width_ratios=[3, 2])

    for attack, shift in (("linear", -0.2), ("restoration", 0.2)):
        positions = [k + shift for k in range(len(columns))]
        percentages = [100 * _explained(column, attack) for column in columns]
        left.barh(positions, percentages, 0.4, label=attack)
    full_bars = [k for k, column in enumerate(columns) if column["name"] in unprotected]
    if full_bars:
        left.barh(full_bars, 100, 0.8, color="tab:red", label="unprotected")
    caption = "% of a column's variance that an attack explains"
    if len(columns) < len(candidates):
        caption += f" (top {len(columns)} of {len(candidates)})"
    if report["n_reported"] is not None:
        caption += ",\nin the rows that send it"
    _label_bars(left, [printable(column["name"]) for column in columns], caption)

    right.barh(range(len(shares)), [100 * share for _, share in shares], 0.6, color="tab:gray")
    right.bar_label(right.containers[0], fmt="%.1f", padding=2)
    caption = f"% of rows linked, in a pool of {report['linkage']['pool_size']:,}"
    _label_bars(right, [name for name, _ in shares], caption)

    picture.suptitle(_guarantee(report).replace(". ", ".\n"), fontsize=10)
    picture.legend(loc="outside lower center", ncols=3, frameon=False)
    return picture


def _label_bars(axes: Any, names: list[str], caption: str) -> None:
    """Set up axes for horizontal bars of percentages, with the first name at the top."""
    axes.set_xlabel(caption)
    ticks = [shortened(name, _MAX_TICK_LENGTH) for name in names]
    axes.set_yticks(range(len(names)), ticks, **LITERAL)
    axes.set(xlim=(0, 100), ylim=(max(len(names), 1) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
