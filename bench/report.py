"""Turn the results of the timed jobs into tables, ratios and a chart."""

from statistics import geometric_mean
from typing import NamedTuple

from matplotlib.figure import Figure
from page import PAGE, publish
from tables import FOLDER, NUMERIC, SHAPES
from timing import RESULTS, Result

TREE = "scikit-learn's tree"
# On each of the tables: a job, the one that it is compared with, and the mean ratio that is wanted.
MAIN = {
    "train, defaults, long, to mlpack": ("long, defaults", "long, mlpack", 1.5),
    "train, no noise, long, to mlpack": ("long, no noise", "long, mlpack", 5),
    "train, defaults, own size, to LightGBM": ("own size, defaults", "own size, LightGBM", 2.5),
    "train, no noise, own size, to LightGBM": ("own size, no noise", "own size, LightGBM", 8),
    "train, defaults, long, two threads to one": ("long, two threads", "long, defaults", 1.5),
    "first rows, predicted too, to learnt alone": (
        "first rows, predicted and learnt",
        "first rows, learnt",
        0.33,
    ),
    f"`predict`, defaults, to {TREE}": ("predict, defaults", f"predict, {TREE}", 1),
    "`predict_proba`, defaults, to that `predict`": (
        "predict_proba, defaults",
        f"predict, {TREE}",
        0.5,
    ),
    f"`predict`, no noise, to {TREE}": ("predict, no noise", f"predict, {TREE}", 3),
}
RATES = ["long, defaults", "long, no noise", "predict, defaults", "predict, no noise"]
ACCURACIES = {
    "defaults": "own size, defaults",
    "no noise": "own size, no noise",
    "LightGBM": "own size, LightGBM",
    TREE: f"predict, {TREE}",
}
SCORED = [
    "defaults, after 100,000 rows",
    "defaults, after 100,000 rows, noisy rows",
    "noise=None, after 2,000,000 rows",
]
MLPACK = "mlpack, 2,000,000 rows"
DEFAULTS = "defaults, 2,000,000 rows"
RIVER = "river's tree, 1,000,000 rows"
# By table: a job, the one that it is compared with, and the least ratio of rates that is wanted.
RATIOS = {
    "scoring": {
        **dict.fromkeys(SCORED, (TREE, 0)),
        **{f"{job}, `predict_proba`": (job, 0) for job in SCORED},
        "threshold, majority leaves, after 2,000,000 rows": (TREE, 0),
        "defaults, two threads, after 100,000 rows": (SCORED[0], 1.6),
    },
    "training": {
        DEFAULTS: (MLPACK, 0),
        "threshold, 2,000,000 rows": (MLPACK, 5),
        "threshold, majority leaves, 2,000,000 rows": (MLPACK, 10),
        "`.paper`, 100,000 rows": ("mlpack's exact splitter, 100,000 rows", 25),
        "defaults, adapting to drift, 2,000,000 rows": (DEFAULTS, 0.7),
        "defaults, batches of 1,000, 2,000,000 rows": (DEFAULTS, 0.7),
        "forest of 10, 200,000 rows": ("river's forest of 10, 200,000 rows", 0),
    },
    "rows": {
        "adapter, defaults, 1,000,000 rows": (RIVER, 1),
        "adapter, defaults, the last 950,000": (RIVER, 1),
        "adapter, noise=None, 1,000,000 rows": (RIVER, 0.5),
        "adapter, threshold, 1,000,000 rows": (RIVER, 0.5),
        "adapter, adapting to drift, 50,000 rows": ("river's adaptive tree, 50,000 rows", 0),
        "one row, a dict": ("one row, an array", 1 / 3),
        "one row, a pandas frame": ("one row, an array", 1 / 10),
        "one row, a Polars frame": ("one row, an array", 1 / 10),
    },
    "gaps": {
        "fit, 10% missing": ("fit, none missing", 1 / 2),
        "score noisy rows, 10% missing": ("score noisy rows, none missing", 1 / 4),
    },
    "noise": {"`LocalDPNoise`, epsilon 8": ("OpenDP", 50)},
    "counts": {
        "`perturb_counts`, 1,000,000 rows": ("`fit` on those rows, no noise", 0.5),
        "discrete Gaussian noise, in cells": ("OpenDP's, in cells", 0),
        "`predict_proba`: counts, additive": ("`predict_proba`: sampled, epsilon 1", 1),
        "`predict_proba`: counts, with the mixture": ("`predict_proba`: sampled, epsilon 8", 1),
    },
}
LINES = {"defaults": "C0o-", "noise=None": "C9o-", "mlpack": "C1s--", TREE: "C2s--"}


def rounded(value: float) -> str:
    """Write a number to three significant digits, without an exponent if it is large."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"


class Comparison(NamedTuple):
    ratio: float  # of a job's rate to its peer's
    peer: str
    least: float  # the ratio that is wanted


def compare(table: str, job: str) -> Comparison | None:
    """Set a job against its peer in `RATIOS`, if it has one and both have run."""
    peer, least = RATIOS.get(table, {}).get(job, (None, 0))
    results = RESULTS.get(table, {})
    if job not in results or peer not in results:
        return None
    return Comparison(results[job].rate / results[peer].rate, peer, least)


def main_ratios(name: str) -> dict[str, float]:
    """Give one of the `MAIN` ratios on each table that has it."""
    job, peer, _ = MAIN[name]
    ratios = {}
    for table in SHAPES:
        results = RESULTS.get(table, {})
        if job in results and peer in results:
            ratios[table] = results[job].rate / results[peer].rate
    return ratios


def mean_ratio(name: str) -> float | None:
    """Give the geometric mean of a `MAIN` ratio over the numeric tables, if all have run."""
    ratios = main_ratios(name)
    return geometric_mean(map(ratios.get, NUMERIC)) if ratios.keys() >= {*NUMERIC} else None


def markdown(rows: list[list[str]], text_headings: tuple[str, ...] = ()) -> str:
    """Write a table. The first column and those of `text_headings` are flush left."""
    headings, *body = rows
    alignments = ["---" if heading in text_headings else "--:" for heading in headings[1:]]
    lines = [headings, ["---", *alignments], *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main_tables() -> str:
    """Write the ratios, rates and accuracies, with a column for each table of data."""

    def results(job: str) -> list[Result | None]:
        return [RESULTS.get(table, {}).get(job) for table in SHAPES]

    ratios = [["ratio of rates", "mean", *SHAPES]]
    for name in MAIN:
        values = [mean_ratio(name), *map(main_ratios(name).get, SHAPES)]
        ratios.append([name, *(f"{ratio:.2f}" if ratio else "" for ratio in values)])
    rates = [["million rows/s", *SHAPES]]
    for job in RATES:
        cells = [rounded(result.rate / 1e6) if result else "" for result in results(job)]
        rates.append([job, *cells])
    accuracies = [["accuracy, own size", *SHAPES]]
    for name, job in ACCURACIES.items():
        cells = [f"{result.accuracy:.1f}" if result else "" for result in results(job)]
        accuracies.append([name, *cells])
    return "\n\n".join(map(markdown, (ratios, rates, accuracies)))


def job_table(table: str) -> str:
    """Write a row for each job. Columns that no job has are left out."""
    rows = [["job", "rows/s", "accuracy", "leaves", "ratio", "to"]]
    for job, result in RESULTS[table].items():
        accuracy = f"{result.accuracy:.1f}" if result.accuracy else ""
        leaves = f"{result.leaves:,}" if result.leaves else ""
        ratio = peer = ""
        comparison = compare(table, job)
        if comparison:
            ratio = (
                f"{comparison.ratio:.2f}" if comparison.ratio < 10 else rounded(comparison.ratio)
            )
            peer = comparison.peer
        if job.endswith("`predict_proba`"):
            peer = "its `predict`"
        rows.append([job, rounded(result.rate), accuracy, leaves, ratio, peer])
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return markdown([list(row) for row in zip(*columns, strict=True)], text_headings=("to",))


def tables() -> dict[str, str]:
    """Give the Markdown of each table that has results, by its name on the page."""
    texts = {"tables": main_tables()} if RESULTS.keys() & SHAPES else {}
    for table in RESULTS:
        if table not in SHAPES:
            texts[table] = job_table(table)
    return texts


def shortfalls() -> list[str]:
    """Give a line for each ratio that is below the one wanted."""
    ratios = [(name, mean_ratio(name), least) for name, (_, _, least) in MAIN.items()]
    for table, jobs in RATIOS.items():
        for job in jobs:
            comparison = compare(table, job)
            if comparison:
                ratios.append((f"{job}, to {comparison.peer}", comparison.ratio, comparison.least))
    return [
        f"Short: {name}: {ratio:.2f}, where {least:.2g} is wanted"
        for name, ratio, least in ratios
        if ratio and ratio < least
    ]


def is_whole() -> bool:
    """Tell whether every job has run, on the real tables."""
    has_others = all(compare(table, job) for table in RATIOS for job in RATIOS[table])
    return bool(FOLDER) and "lengths" in RESULTS and has_others and all(map(mean_ratio, MAIN))


def draw_lengths() -> None:
    """Chart the rates of training and of scoring against the length of the stream."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, step in zip(figure.subplots(1, 2), ("training", "scoring"), strict=True):
        for name, style in LINES.items():
            points = sorted(
                (int(job.split("; ")[2]), result.rate)
                for job, result in RESULTS["lengths"].items()
                if job.startswith(f"{step}; {name};")
            )
            if points:
                axes.loglog(*zip(*points, strict=True), style, label=name, markersize=4)
        axes.set(title=step, xlabel="rows learnt", ylabel="rows per second")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize=9)
    axes.set(yscale="linear", ylim=(0, None), ylabel="million rows per second")
    axes.yaxis.set_major_formatter(lambda rate, _: f"{rate / 1e6:g}")
    figure.savefig(PAGE.parent / "img/throughput.png", dpi=90)


def write_page() -> None:
    for name, text in tables().items():
        if name != "lengths":
            publish(name, text)
    draw_lengths()
