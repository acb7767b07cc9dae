"""Time each command on a wide table, as CSV and as Parquet. Fails if CSV takes 3 times as long.

python bench/wide_file.py [--columns 5000] [--rows 200] [COMMAND ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

MAX_RATIO = 3.0
LINES = {
    "noise": "in.{0} --label y --snr 1 -o {0}.json",
    "perturb": "in.{0} --label y --noise-file {0}.json -o noisy.{0}",
    "train": "noisy.{0} --label y --noise-file {0}.json -o {0}.ppfdt",
    "evaluate": "{0}.ppfdt in.{0} --label y",
    "score": "{0}.ppfdt in.{0} -o scores.{0}",
    "prequential": "noisy.{0} --label y --noise-file {0}.json",
    "audit": "in.{0} --label y --noise-file {0}.json",
    "tradeoff": "in.{0} --label y --snr 1 --repeats 1",
}


def seconds(command, ending, folder):
    words = [sys.executable, "-m", "ppfdt", command, *LINES[command].format(ending).split()]
    start = time.perf_counter()
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", nargs="*", default=list(LINES), help="later ones need earlier")
    parser.add_argument("--columns", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=200)
    arguments = parser.parse_args()
    values = np.random.default_rng(0).normal(size=(arguments.rows, arguments.columns))
    table = pd.DataFrame(values).add_prefix("x").assign(y=np.where(values[:, 0] > 0, "yes", "no"))

    print("| command | CSV | Parquet | ratio |\n|---|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "in.csv"), index=False)
        table.to_parquet(Path(folder, "in.parquet"))
        for command in arguments.commands:
            text, stored = (seconds(command, ending, folder) for ending in ("csv", "parquet"))
            ratios.append(text / stored)
            print(f"| `{command}` | {text:.1f} s | {stored:.1f} s | {ratios[-1]:.1f} |", flush=True)
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
