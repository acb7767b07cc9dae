"""Turn the results of the timed jobs into tables, ratios and a chart."""

from matplotlib.figure import Figure
from page import PAGE, publish
from timing import RESULTS

TREE = "scikit-learn's tree"
SCORED = {  # with the least ratio to that tree that is wanted
    "defaults, after 20,000 rows": 2,
    "defaults, after 100,000 rows": 2,
    "defaults, after 2,000,000 rows": 2,
    "defaults, after 100,000 rows, noisy rows": 2,
    "defaults, after 2,000,000 rows, noisy rows": 2,
    "noise=None, after 2,000,000 rows": 4,
}
MLPACK, DEFAULTS = "mlpack, 2,000,000 rows", "defaults, 2,000,000 rows"
RIVER = "river's tree, 1,000,000 rows"
# By table: a job, the one that it is compared with, and the least ratio of rates that is wanted.
RATIOS = {
    "scoring": {
        **{job: (TREE, least) for job, least in SCORED.items()},
        **{f"{job}, `predict_proba`": (job, 0.7) for job in SCORED},
        "threshold, majority leaves, after 2,000,000 rows": (TREE, 0),
        "defaults, two threads, after 2,000,000 rows": ("defaults, after 2,000,000 rows", 1.6),
    },
    "training": {
        "defaults, 100,000 rows": ("mlpack, 100,000 rows", 0.5),
        DEFAULTS: (MLPACK, 3),
        "noise=None, 2,000,000 rows": (MLPACK, 6),
        "threshold, 2,000,000 rows": (MLPACK, 5),
        "threshold, majority leaves, 2,000,000 rows": (MLPACK, 10),
        "`.paper`, 100,000 rows": ("mlpack's exact splitter, 100,000 rows", 25),
        "defaults, two threads, 2,000,000 rows": (DEFAULTS, 1.5),
        "defaults, adapting to drift, 2,000,000 rows": (DEFAULTS, 0.7),
        "defaults, batches of 1,000, 2,000,000 rows": (DEFAULTS, 0.7),
        "forest of 10, 200,000 rows": ("river's forest of 10, 200,000 rows", 0),
    },
    "rows": {
        "adapter, defaults, 1,000,000 rows": (RIVER, 0.5),
        "adapter, defaults, the last 950,000": (RIVER, 0.5),
        "adapter, noise=None, 1,000,000 rows": (RIVER, 0.5),
        "adapter, threshold, 1,000,000 rows": (RIVER, 0.5),
        "adapter, adapting to drift, 50,000 rows": ("river's adaptive tree, 50,000 rows", 0),
        "warm-up, a prediction every 100 rows": ("warm-up, no prediction", 1 / 4),
        "one row, a dict": ("one row, an array", 1 / 3),
        "one row, a pandas frame": ("one row, an array", 1 / 10),
        "one row, a Polars frame": ("one row, an array", 1 / 10),
    },
    "gaps": {
        "fit, 10% missing": ("fit, none missing", 1 / 2),
        "score noisy rows, 10% missing": ("score noisy rows, none missing", 1 / 4),
    },
    "noise": {"`LocalDPNoise`, epsilon 8": ("OpenDP", 50)},
}
LINES = {"defaults": "C0o-", "noise=None": "C9o-", "mlpack": "C1s--", TREE: "C2s--"}


def rounded(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"


def ratio_of(table: str, job: str) -> tuple[float, str, float] | None:
    peer, least = RATIOS.get(table, {}).get(job, (None, 0))
    results = RESULTS.get(table, {})
    if job not in results or peer not in results:
        return None
    return results[job].rate / results[peer].rate, peer, least


def tables() -> dict[str, str]:
    """Columns that no job of a table has are left out."""
    found = {}
    for table, results in RESULTS.items():
        rows = [["job", "rows/s", "accuracy", "leaves", "ratio", "to"]]
        for job, result in results.items():
            ratio, peer, _ = ratio_of(table, job) or (0, "", 0)
            peer = "its `predict`" if "predict_proba" in job else peer
            accuracy = f"{result.accuracy:.1f}" if result.accuracy else ""
            leaves = f"{result.leaves:,}" if result.leaves else ""
            shown = f"{ratio:.2f}" if 0 < ratio < 10 else rounded(ratio) if ratio else ""
            rows.append([job, rounded(result.rate), accuracy, leaves, shown, peer])
        rows.insert(1, ["---", "--:", "--:", "--:", "--:", "---"])
        columns = [column for column in zip(*rows, strict=True) if any(column[2:])]
        found[table] = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return found


def shortfalls() -> list[str]:
    ratios = ((job, ratio_of(table, job)) for table in RATIOS for job in RATIOS[table])
    return [
        f"Short: {job}: {found[0]:.2f} of {found[1]}, where {found[2]:.2g} is wanted"
        for job, found in ratios
        if found and found[0] < found[2]
    ]


def is_whole() -> bool:
    return "lengths" in RESULTS and all(ratio_of(t, job) for t in RATIOS for job in RATIOS[t])


def draw_lengths() -> None:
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
