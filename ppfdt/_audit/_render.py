"""Show an audit, given as the dict of its report, as text or as a picture."""

from typing import Any

from .._output.display import LITERAL, new_figure, printable, shortened, table
from ..noise._guarantee import guarantee

_Fields = dict[str, Any]

_HEADINGS = ["", "SNR", "privacy loss", "95% interval", "linear attack", "restoration"]
_NEARLY_ALL = 0.95  # of a column's variance
_MOST_BARS, _MOST_CLASSES, _LONGEST_LABEL = 30, 28, 28


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _guarantee(report: _Fields) -> str:
    budgets = report["epsilon"], report["label_epsilon"], report["category_epsilon"]
    cleared = [column["name"] for column in report["columns"] if column["protection"] == "none"]
    return guarantee(*budgets, cleared if report["epsilon"] else ())


def _sampling(report: _Fields) -> list[str]:
    if report["n_reported"] is None:
        return []
    return [
        f"Each row sends {report['n_reported']:,} of its {len(report['columns']):,} columns. "
        "A column's figures are for the rows that send it."
    ]


def _outcome(attack: _Fields | None) -> str:
    if not attack or attack["variance_explained"] is None:
        return "-"
    share = attack["variance_explained"]
    return f"recovers {share:.0%}" if share > 0.005 else "recovers nothing"


def _headline(report: _Fields) -> list[str]:
    """Name every column that the figures below show to be exposed."""
    names = ", ".join(map(printable, report["unprotected"])) or "none"
    listed = set(report["unprotected"])
    noisy = [column for column in report["columns"] if column["protection"] != "none"]
    guessed = [printable(column["name"]) for column in noisy if column["name"] in listed]
    attacked = [
        printable(column["name"])
        for column in noisy
        if column["name"] not in listed
        and max(_explained(column, "linear"), _explained(column, "restoration")) >= _NEARLY_ALL
    ]
    lines = [f"Columns that leave unprotected: {names}."]
    if attacked:
        lines = [*lines[: len(listed)], f"An attack recovers nearly all of: {', '.join(attacked)}."]
    if guessed:
        lines.append(
            f"Despite the noise, guessing the nearest value gives back {', '.join(guessed)} at "
            "least 9 times in 10. Use more noise or, for a flag, randomised response "
            "(--categories, or categories= in Python) with a small epsilon."
        )
    return lines


def _cells(name: str, figures: _Fields) -> list[str]:
    return [
        name,
        _shown(figures["snr"], ".3g"),
        _shown(figures["privacy_loss"], ".3f"),
        _shown(figures.get("interval_width"), ".4g"),
        _outcome(figures["linear"]),
        _outcome(figures["restoration"]),
    ]


def text(report: _Fields) -> str:
    """Give the report as plain text."""
    rows = [_cells(printable(column["name"]), column) for column in report["columns"]]
    if report["row"]:
        rows.append(_cells("whole row", report["row"]))
    lines = [
        f"Audit of {report['noise']} on {report['n_sampled']:,} of {report['n_rows']:,} rows",
        _guarantee(report),
        *_sampling(report),
        *_headline(report),
        "",
        *table([_HEADINGS, *rows]),
        "Privacy loss runs from 0, where the noisy values tell nothing, to 1, where they tell all.",
        "An attack recovers a share of a column's variance: nothing if it does no better than",
        "guessing the average, and 100% if it finds the exact values.",
    ]
    values = [
        [
            f"{printable(column['name'])} = {printable(value['value'])}",
            f"{value['rows']:,}",
            f"{value['recall']:.0%}",
            f"{value['precision']:.0%}",
        ]
        for column in report["columns"]
        for value in column["values"]
    ]
    if values:
        lines += ["", *table([["Guessing the nearest value", "rows", "found", "right"], *values])]
    linkage = report["linkage"]
    shares = [[name, f"{share:.1%}"] for name, share in _linkage_shares(linkage)]
    lines += ["", *table([[f"Linkage in a pool of {linkage['pool_size']:,}", "matched"], *shares])]
    if len(linkage["classes"]) > _MOST_CLASSES:
        lines.append(
            f"{len(linkage['classes']) - _MOST_CLASSES:,} less exposed classes are not shown."
        )
    if shown := [row for row in linkage["riskiest"] if row["matched"] > 0.005]:
        risky = (f"{row['row']} ({row['matched']:.0%})" for row in shown)
        lines.append(f"Riskiest rows, counted from 0: {', '.join(risky)}")
    return "\n".join(lines)


def _linkage_shares(linkage: _Fields) -> list[tuple[str, float]]:
    classes = sorted(linkage["classes"], key=lambda found: -found["matched"])[:_MOST_CLASSES]
    return [
        ("all rows", linkage["overall"]),
        (f"the {linkage['extreme_rows']} most extreme", linkage["extreme"]),
        *((f"class {printable(found['label'])}", found["matched"]) for found in classes),
    ]


def _explained(column: _Fields, attack: str) -> float:
    return max(0.0, (column[attack] or {}).get("variance_explained") or 0.0)


def figure(report: _Fields) -> Any:
    """Draw the most exposed columns beside the linkage rates."""
    exposed = set(report["unprotected"])
    shown = [c for c in report["columns"] if c["linear"] or c["name"] in exposed]
    shown.sort(key=lambda c: -2 if c["name"] in exposed else -_explained(c, "linear"))
    columns, shares = shown[:_MOST_BARS], _linkage_shares(report["linkage"])
    height = 2.4 + 0.2 * max(len(columns), len(shares))
    picture = new_figure(9, height)
    left, right = picture.subplots(1, 2, width_ratios=[3, 2])

    for attack, shift in (("linear", -0.2), ("restoration", 0.2)):
        places = [k + shift for k in range(len(columns))]
        left.barh(places, [100 * _explained(c, attack) for c in columns], 0.4, label=attack)
    if bare := [k for k, column in enumerate(columns) if column["name"] in exposed]:
        left.barh(bare, 100, 0.8, color="tab:red", label="unprotected")
    right.barh(range(len(shares)), [100 * share for _, share in shares], 0.6, color="tab:gray")
    right.bar_label(right.containers[0], fmt="%.1f", padding=2)

    some = f" (top {len(columns)} of {len(shown)})" if len(columns) < len(shown) else ""
    some += "" if report["n_reported"] is None else ",\nin the rows that send it"
    left.set_xlabel(f"% of a column's variance that an attack explains{some}")
    right.set_xlabel(f"% of rows linked, in a pool of {report['linkage']['pool_size']:,}")
    for axes, names in (
        (left, [printable(c["name"]) for c in columns]),
        (right, [name for name, _ in shares]),
    ):
        labels = [shortened(name, _LONGEST_LABEL) for name in names]
        axes.set_yticks(range(len(names)), labels, **LITERAL)
        axes.set(xlim=(0, 100), ylim=(max(len(names), 1) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    picture.suptitle(_guarantee(report).replace(". ", ".\n"), fontsize=10)
    picture.legend(loc="outside lower center", ncols=3, frameon=False)
    return picture
