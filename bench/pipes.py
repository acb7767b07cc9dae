"""How soon a live pipe answers, and the memory that interleaving takes.

python bench/pipes.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from score_file import measure

REQUESTS, FILES, FILE_ROWS = 200, 100, 40_000
PREPARE = f"""
import sys, pandas as pd, ppfdt
from ppfdt.datasets import make_waveform
for k in range({FILES}):
    X, y = make_waveform({FILE_ROWS}, random_state=k)
    table = pd.DataFrame(X.round(3)).add_prefix("x").assign(y=y)
    table.to_csv(f"{{sys.argv[1]}}/{{k}}.csv", index=False)
    table.to_parquet(f"{{sys.argv[1]}}/{{k}}.parquet")
noise = ppfdt.GaussianNoise.from_snr(X := table.drop(columns="y"), 1)
ppfdt.PPFDTClassifier(noise).fit(noise.perturb(X), y).save(f"{{sys.argv[1]}}/model")
"""


def latencies(model, options, header, request):
    """Send lone requests, and give the milliseconds until each answer."""
    words = [sys.executable, "-m", "ppfdt", "score", model, "-", "--follow", "-o", "-", *options]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE) | {"stderr": subprocess.DEVNULL}
    found = []
    with subprocess.Popen(words, text=True, bufsize=1, **pipes) as scorer:
        scorer.stdin.write(header + request)
        for _ in range(1 + bool(header)):
            scorer.stdout.readline()
        for _ in range(REQUESTS):
            time.sleep(0.02)
            start = time.perf_counter()
            scorer.stdin.write(request)
            assert scorer.stdout.readline()
            found.append(1000 * (time.perf_counter() - start))
    return found


def main():
    row = {f"x{j}": 1.5 for j in range(21)}
    forms = {
        "CSV": (",".join(row) + "\n", ",".join(map(str, row.values())) + "\n"),
        "JSON Lines": ("", json.dumps(row) + "\n"),
    }
    with tempfile.TemporaryDirectory() as folder:
        measure("-c", PREPARE, folder)  # a child's peak memory starts from its parent's
        print("| a lone request | median, ms | 99th percentile, ms |\n|---|--:|--:|")
        for name, form in forms.items():
            for options in ([], ["--proba"]):
                found = latencies(f"{folder}/model", options, *form)
                title = " ".join([name, *(f"with `{option}`" for option in options)])
                print(f"| {title} | {np.median(found):.1f} | {np.percentile(found, 99):.1f} |")

        print(f"\n| `train` on {FILES} files | in order, MB | interleaved, MB |\n|---|--:|--:|")
        for ending in ("csv", "parquet"):
            train = ["-m", "ppfdt", "train", *sorted(Path(folder).glob(f"*.{ending}")), "--label=y"]
            train += ["-o", f"{folder}/out", "--force"]
            peaks = [measure(*train, *options)[1] for options in ([], ["--interleave"])]
            print(f"| .{ending} | {peaks[0]:.0f} | {peaks[1]:.0f} |")


if __name__ == "__main__":
    main()
