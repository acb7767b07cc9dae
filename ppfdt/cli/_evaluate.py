"""``ppfdt evaluate``: measure a model on labelled rows."""

from functools import partial

from . import _terminal
from ._classes import LabelCodes, label_kind, warn_of_unlabelled
from ._metrics import Tally, describe
from ._models import in_parallel, learnt_features, learnt_names, predict, read_learner
from ._noise_file import require_mark
from ._options import InputPaths, Jobs, Json, Label, ModelPath, Perturbed, ReadOptions
from ._reading import open_inputs
from ._strangeness import Watch


def evaluate(
    model_path: ModelPath,
    paths: InputPaths,
    *,
    label: Label,
    perturbed: Perturbed = False,
    json: Json = False,
    jobs: Jobs = None,
    reading: ReadOptions,
) -> None:
    """Measure a model on labelled rows that it has not learnt."""
    learner = read_learner(model_path)
    classes = learner.labels.classes.tolist()
    coder, watch = LabelCodes(label, classes), Watch(learner, perturbed)
    tally = Tally(len(classes), learner.given["noise"] if perturbed else None)
    with open_inputs(paths, reading, *learnt_names(learner), label, noisy=perturbed) as inputs:
        require_mark(inputs, learner.given["noise"], perturbed)
        features = learnt_features(learner, inputs, label=label)
        kinds, n_rows = features | {label: label_kind(inputs, label, classes)}, 0

        shares = partial(predict, learner, noisy=perturbed, proba=True)
        with inputs.stream(kinds, "Evaluating", extra_width=len(classes)) as batches:
            for batch, probabilities in in_parallel(shares, batches, jobs):
                codes, n_rows = coder.encode(batch), n_rows + len(batch)
                tally.add(codes[codes >= 0], probabilities[codes >= 0])
                watch.add(batch.select(list(features)))
    if not tally.n_rows:
        raise ValueError(f"The input has no row with a value in {label!r}.")

    result = tally.result(coder.labels, perturbed)
    if others := coder.labels[len(classes) :]:
        mismatch = (
            f"Column {label!r} holds {_terminal.listing(others)}, but the model's classes are "
            f"{_terminal.listing(classes)}."
        )
        if all(recall is None for recall in result["recall"][: len(classes)]):
            raise ValueError(mismatch)
        _terminal.warn(f"{mismatch} Those rows count as errors.")
    warn_of_unlabelled(n_rows - tally.n_rows, label)
    watch.warn()
    if json:
        _terminal.show_json(result)
    else:
        _terminal.show(describe(result))
