"""`train` on files of noisy counts."""

from collections.abc import Sequence
from pathlib import Path

from ppfdt._output.container import COUNTS_FILE
from ppfdt.cli.formats.opening import COUNTS_ENDING
from ppfdt.cli.training.run import Run
from ppfdt.noise import Noise, NoisyCounts


def are_counts(paths: Sequence[str]) -> bool:
    """Tell whether the inputs are files of counts. They cannot be mixed with tables."""
    is_counts = [
        path.lower().endswith(COUNTS_ENDING) or (Path(path).is_file() and COUNTS_FILE.holds(path))
        for path in paths
    ]
    if any(is_counts) and not all(is_counts):
        raise ValueError(
            f"{paths[is_counts.index(True)]} holds counts and {paths[is_counts.index(False)]} does "
            "not. Train a model on each kind, and join them with `ppfdt merge`."
        )
    return all(is_counts)


def train_on_counts(run: Run, paths: Sequence[str], expected: list[Noise]) -> None:
    """Add up the files, one at a time. If any noises are `expected`, each file must have one."""
    model = run.resumed
    for path in paths:
        counts = NoisyCounts.load(path)
        if expected and counts.noise not in expected:
            raise ValueError(
                f"{path} was made with the noise {counts.noise.fingerprint[:12]}, which is not "
                "given. Counts hold their noise, so --noise-file may be left out."
            )
        model = model or run.options.create(None, list(counts.noise.classes))
        model._add_counts(iter([(f"those in {path}", counts)]))
    assert model
    run.save(model)
    run.report(model, model.n_samples_seen_ - run.n_resumed_rows)
