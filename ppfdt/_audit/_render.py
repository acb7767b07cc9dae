"""Show an audit, given as the dict of its report, as text or as a picture."""

from typing import Any

from .._output.display import LITERAL, new_figure, printable, shortened, table

_Fields = dict[str, Any]

_HEADINGS = ["", "SNR", "privacy loss", "95% interval", "linear", "restoration"]
_MOST_BARS, _MOST_CLASSES, _LONGEST_LABEL = 30, 28, 28


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _guarantee(report: _Fields) -> str:
    if report["epsilon"] is not None:
        return f"Epsilon is {report['epsilon']:g} for all the features of a row."
    none = "There is no epsilon for the row: additive noise is not differential privacy."
    if report["category_epsilon"] is None:
        return none
    return f"{none} The randomised categories alone have epsilon {report['category_epsilon']:g}."


def _cells(name: str, figures: _Fields) -> list[str]:
    attacks = [
        f"{found['noise_removed']:z.0%} / {_shown(found['variance_explained'], 'z.0%')}"
        if found
        else "-"
        for found in (figures["linear"], figures["restoration"])
    ]
    return [
        name,
        _shown(figures["snr"], ".3g"),
        _shown(figures["privacy_loss"], ".3f"),
        _shown(figures.get("interval_width"), ".4g"),
        *attacks,
    ]


def text(report: _Fields) -> str:
    """Give the report as plain text."""
    unprotected = ", ".join(map(printable, report["unprotected"])) or "none"
    rows = [_cells(printable(column["name"]), column) for column in report["columns"]]
    if report["row"]:
        rows.append(_cells("whole row", report["row"]))
    lines = [
        f"Audit of {report['noise']} on {report['n_sampled']:,} of {report['n_rows']:,} rows",
        _guarantee(report),
        f"Columns that leave unprotected: {unprotected}. Labels always do.",
        "",
        *table([_HEADINGS, *rows]),
        "Each attack: share of the noise's variance removed / share of the column's explained.",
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
    if linkage["riskiest"]:
        risky = (f"{row['row']} ({row['matched']:.0%})" for row in linkage["riskiest"])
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
    shown = [c for c in report["columns"] if c["linear"] or c["protection"] == "none"]
    shown.sort(key=lambda column: -_explained(column, "linear") if column["linear"] else -2)
    columns, shares = shown[:_MOST_BARS], _linkage_shares(report["linkage"])
    height = 2.4 + 0.2 * max(len(columns), len(shares))
    picture = new_figure(9, height)
    left, right = picture.subplots(1, 2, width_ratios=[3, 2])

    for attack, shift in (("linear", -0.2), ("restoration", 0.2)):
        places = [k + shift for k in range(len(columns))]
        left.barh(places, [100 * _explained(c, attack) for c in columns], 0.4, label=attack)
    if bare := [k for k, column in enumerate(columns) if column["protection"] == "none"]:
        left.barh(bare, 100, 0.8, color="tab:red", label="unprotected")
    right.barh(range(len(shares)), [100 * share for _, share in shares], 0.6, color="tab:gray")
    right.bar_label(right.containers[0], fmt="%.1f", padding=2)

    some = f" (top {len(columns)} of {len(shown)})" if len(columns) < len(shown) else ""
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
