"""Time `ppfdt score` on a large Parquet file, against DuckDB alone.

    python bench/score_file.py [--rows 10000000] [--repeats 3] [--folder KEEP_FILES_HERE]

DuckDB reads every column, reduces each row to one of two classes, and writes that as Parquet.
Both sides run as new processes on every core, so start-up counts. The files take 2 GB.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHUNK_ROWS = 500_000
TEXT_COLUMNS = {"agrawal": (3, 4, 5), "waveform": ()}  # education, make of car and zip code
CASES = {  # the table, and the rows that its model learns
    "21 numbers, long stream": ("waveform", 2_000_000),
    "6 numbers and 3 categories, long stream": ("agrawal", 2_000_000),
    "21 numbers, short stream": ("waveform", 100_000),
}
DUCKDB_ALONE = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
rows = duckdb.read_parquet(sys.argv[1])
terms = [f"strlen({n})" if t == "VARCHAR" else n for n, t in zip(rows.columns, rows.types)]
rows.select(f"({' + '.join(terms)} > 36)::BIGINT AS prediction").to_parquet(sys.argv[2])
"""


def generate(name, n_rows, seed):
    import pyarrow as pa

    from ppfdt.datasets import make_agrawal, make_waveform

    X, y = (make_waveform if name == "waveform" else make_agrawal)(n_rows, random_state=seed)
    words = pa.array([f"category {k}" for k in range(21)])
    columns = {
        f"x{j}": words.take(values.astype(int)) if j in TEXT_COLUMNS[name] else values
        for j, values in enumerate(X.T)
    }
    return pa.table(columns), y


def prepare(name, n_rows, n_learnt, table_path, model_path):
    """Write a table and a model, unless they are there. Say whether the model's mixture votes."""
    import duckdb
    import pyarrow as pa

    import ppfdt

    if not table_path.exists():
        batches = (
            batch
            for start in range(0, n_rows, CHUNK_ROWS)
            for batch in generate(name, min(CHUNK_ROWS, n_rows - start), 1 + start)[0].to_batches()
        )
        reader = pa.RecordBatchReader.from_batches(generate(name, 1, 0)[0].schema, batches)
        duckdb.execute("SET enable_progress_bar = false")
        duckdb.from_arrow(reader).to_parquet(str(table_path))
    if not model_path.exists():
        X, y = generate(name, n_learnt, 0)
        noise = ppfdt.GaussianNoise.from_snr(
            X, snr=1.0, clear=[f"x{j}" for j in TEXT_COLUMNS[name]]
        )
        model = ppfdt.PPFDTClassifier(noise, random_state=0)
        model.fit(noise.perturb(X, random_state=0), y).save(model_path, scoring_only=True)
    return ppfdt.load(model_path)._fitted().read(lambda predictor: predictor.mixture_votes)


def measure(*words):
    """Run Python, and give its seconds and its peak resident megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stderr=subprocess.PIPE)
    messages = process.stderr.read().decode()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(messages)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts; 0 prepares")
    parser.add_argument("--folder", type=Path, help="keep the files here, and use them again")
    arguments = parser.parse_args()

    print("| table and model | mixture votes | DuckDB alone | `ppfdt score` | ratio | memory |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = arguments.folder or Path(scratch), Path(scratch, "out.parquet")
        for title, (name, n_learnt) in CASES.items():
            table = folder / f"{name}-{arguments.rows}.parquet"
            model = folder / f"{name}-{n_learnt}.ppfdt"
            # A child's peak memory starts from its parent's, so this process must stay small.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                votes = pool.apply(prepare, (name, arguments.rows, n_learnt, table, model))
            alone, ours = [], []
            for _ in range(arguments.repeats):
                alone.append(measure("-c", DUCKDB_ALONE, table, output))
                ours.append(measure("-m", "ppfdt", "score", model, table, "-o", output, "--force"))
            if ours:
                base, best, peak = min(alone)[0], min(ours)[0], max(size for _, size in ours)
                print(
                    f"| {title} | {'yes' if votes else 'no'} | {base:.2f} s | {best:.2f} s "
                    f"| {best / base:.2f} | {peak:.0f} MB |"
                )


if __name__ == "__main__":
    main()
