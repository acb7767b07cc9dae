"""`train` on files of noisy counts."""

from collections.abc import Sequence
from pathlib import Path

from ppfdt._output.container import COUNTS_FILE
from ppfdt.cli.formats.opening import COUNTS_ENDING
from ppfdt.cli.training.run import Run
from ppfdt.noise import Noise, NoisyCounts


def are_counts(paths: Sequence[str]) -> bool:
    """Tell whether the inputs are files of counts. They cannot be mixed with tables."""
    marks = [
        path.lower().endswith(COUNTS_ENDING) or (Path(path).is_file() and COUNTS_FILE.holds(path))
        for path in paths
    ]
    if any(marks) and not all(marks):
        raise ValueError(
            f"{paths[marks.index(True)]} holds counts and {paths[marks.index(False)]} does not. "
            "Train a model on each kind, and join them with `ppfdt merge`."
        )
    return all(marks)


def train_on_counts(run: Run, paths: Sequence[str], expected: list[Noise]) -> None:
    """Add up the files, one at a time. If any noises are `expected`, each file must have one."""
    model, n_before = run.resumed, run.n_seen
    for path in paths:
        counts = NoisyCounts.load(path)
        if expected and counts.noise not in expected:
            raise ValueError(
                f"{path} was made with the noise {counts.noise.fingerprint[:12]}, which is not "
                "given. Counts hold their noise, so --noise-file may be left out."
            )
        model = model or run.create(None, list(counts.noise.classes))
        model._add_counts(iter([(f"those in {path}", counts)]))
    assert model
    run.save(model)
    run.report(model, model.n_samples_seen_ - n_before)
