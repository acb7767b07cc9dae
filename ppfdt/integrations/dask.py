"""Add noise to Dask arrays and data frames, learn from them and score them."""

import copy
import itertools
import uuid
from typing import Any, TypeVar

import numpy as np

try:
    import dask
    import dask.array as da
    import dask.dataframe as dd
    import distributed
    import pandas as pd
    from dask.dataframe.utils import make_meta
    from dask.delayed import Delayed, delayed
except ImportError as error:
    raise ImportError(f'{error}. Install the extra: pip install "ppfdt[dask]"') from error

from ppfdt import _model_file
from ppfdt._estimator import StreamClassifier
from ppfdt._input.checks import draw_seed, is_whole, require, thread_count
from ppfdt._input.labels import Labels
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import check_parameters, check_row_noise, refuse_idle_threshold
from ppfdt._owners.committee import Committee
from ppfdt.integrations import _dask_lanes, _dask_noise, _dask_shards
from ppfdt.noise import CountDPNoise, Noise, NoisyCounts

__all__ = ["fit", "perturb", "perturb_counts", "perturb_labels", "predict", "predict_proba"]

_Model = TypeVar("_Model", bound=StreamClassifier)
_SHORTEST_WAVE = 16  # partitions


def perturb(
    noise: Noise, X: Any, *, keep: Any = (), label: Any = None, categorical_features: Any = None
) -> Any:
    """Give a lazy noisy copy of some rows. However often it is computed, the noise is the same.

    Each call is a new release, with a secret of its own. The secret is in the task graph, so the
    scheduler and the workers hold it. It is not in the computed rows.

    Parameters
    ----------
    noise : Noise
    X : Dask array of shape (n_samples, n_features), or Dask data frame
    keep : list of column names, default=()
        Columns of a data frame that are not features, such as an id. They pass unchanged.
    label : column name, default=None
        A data frame's class column. It is randomised if the noise has a `label_epsilon`, and
        otherwise passes unchanged. A private one is read once now, and refused if it is sorted.
    categorical_features : list of names or positions, or a mask, default=None
        As in `Noise.perturb`. Positions leave out `label` and the columns of `keep`.

    Returns
    -------
    Dask array or data frame
        Noisy columns are float64.
    """
    _check_noise(noise)
    require(np.iterable(keep) and not isinstance(keep, str), "keep", "a list of columns", keep)
    X = _with_whole_rows(X)
    keep = list(keep)
    if isinstance(X, dd.DataFrame):
        _check_columns(X, keep, "keep")
        if label is not None:
            _check_columns(X, [label], "label")
            require(label not in keep, "label", "a column that keep does not list", label)
            keep.append(label)
        private = label if noise.classes else None
        return _dask_noise.perturb_frame(noise, X, keep, private, categorical_features)
    require(not keep, "keep", "empty for an array", keep)
    require(label is None, "label", "None for an array, whose labels go to perturb_labels", label)
    return _dask_noise.perturb_array(noise, X, categorical_features)


def perturb_labels(noise: Noise, y: Any) -> Any:
    """Give lazy randomised labels. However often they are computed, they are the same.

    Each call is a new release, as for `perturb`. The labels are read once now, and refused if they
    are sorted.

    Parameters
    ----------
    noise : Noise
        With a `label_epsilon`.
    y : Dask array of shape (n_samples,)
        For a column of a data frame, use `perturb` with `label`, which keeps the rows together.

    Returns
    -------
    Dask array of shape (n_samples,)
    """
    _check_noise(noise)
    if not isinstance(y, da.Array):
        raise TypeError(
            f"y must be a Dask array, not {type(y).__name__}. For a column of a data frame, call "
            "perturb(noise, frame, label=name)."
        )
    require(y.ndim == 1, "The shape of y", "(n_samples,)", y.shape)
    return _dask_noise.perturb_labels(noise, y)


def perturb_counts(
    noise: CountDPNoise, X: Any, y: Any, *, categorical_features: Any = None
) -> NoisyCounts:
    """Count each partition on the workers, wait for the sum, and add the noise once, here.

    The workers and the scheduler see exact counts, as they see the rows. Each call is a release.

    Parameters
    ----------
    noise : CountDPNoise
    X : Dask array of shape (n_samples, n_features), or Dask data frame
        Original rows.
    y : Dask array of shape (n_samples,), Dask series, or the name of a column of `X`
    categorical_features : list of names or positions, or a mask, default=None
        As in `CountDPNoise.perturb_counts`. Positions leave out the label.

    Returns
    -------
    NoisyCounts
    """
    require(isinstance(noise, CountDPNoise), "noise", "a CountDPNoise", noise)
    X, y = _paired(_with_whole_rows(X), y)
    columns = [name for name in X.columns if name != y] if isinstance(X, dd.DataFrame) else None
    return _dask_noise.perturb_counts(noise, _partitions(X, y), columns, categorical_features)


def predict(model: StreamClassifier, X: Any, *, perturbed: bool | Noise | None = None) -> Any:
    """Give each row's most probable class, lazily, by the model as it is now.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
    X : Dask array of shape (n_samples, n_features), or Dask data frame
    perturbed : bool or Noise, default=None
        The noise that the rows carry. True is the model's, and False is none. None takes the
        model's `perturbed`.

    Returns
    -------
    Dask array of shape (n_samples,), or Dask series with the index of `X`
    """
    return _score(model, X, "predict", perturbed)


def predict_proba(model: StreamClassifier, X: Any, *, perturbed: bool | Noise | None = None) -> Any:
    """Give each row's probability of each class, lazily, by the model as it is now.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
    X : Dask array of shape (n_samples, n_features), or Dask data frame
    perturbed : bool or Noise, default=None
        As in `predict`.

    Returns
    -------
    Dask array of shape (n_samples, n_classes), or Dask data frame with a column per class
    """
    return _score(model, X, "predict_proba", perturbed)


def fit(
    model: _Model,
    X: Any,
    y: Any,
    *,
    classes: Any = None,
    n_lanes: int | None = None,
    split: str = "trees",
) -> _Model:
    """Learn a new model on the workers, from the partitions in their order, and wait for it.

    The work is shared among lanes that run side by side.

    Parameters
    ----------
    model : PPFDTForestClassifier or PPFDTClassifier
        It is fitted in place. If that fails, it stays as it was.
    X : Dask array of shape (n_samples, n_features), or Dask data frame
        The rows with their noise.
    y : Dask array of shape (n_samples,), Dask series, or the name of a column of `X`
    classes : array-like, default=None
        Every class. None takes the noise's, or else finds them in an extra pass over `y`.
    n_lanes : int, default=None
        None is the number of threads that Dask has. There are never more lanes than things
        to share among them, nor more than 1,000.
    split : {"trees", "rows"}, default="trees"
        What the lanes share. With "trees", every lane reads every row, and the trees are those
        that `model.fit` would grow. With "rows", each partition is read by one lane, which grows
        trees of its own. The model then holds all the lanes' trees and the sum of their priors,
        and cannot learn more. The rows should be in random order.

    Returns
    -------
    model
    """
    _check_model(model)
    parameters = model._parameters()
    check_parameters(parameters)
    check_row_noise(parameters["noise"])
    refuse_idle_threshold(parameters, parameters["noise"])
    valid = n_lanes is None or is_whole(n_lanes, 1)
    require(valid, "n_lanes", "None or a whole number of at least 1", n_lanes)
    valid = isinstance(split, str) and split in ("trees", "rows")
    require(valid, "split", "'trees' or 'rows'", split)
    if split == "rows" and parameters["adapt_to_drift"]:
        raise ValueError(
            'adapt_to_drift follows one stream in its order, and split="rows" learns its parts '
            'side by side. Use split="trees".'
        )
    X, y = _paired(_with_whole_rows(X), y)
    if classes is None and parameters["noise"] is not None:
        classes = parameters["noise"].classes
    labels = Labels.declare(_find_classes(X, y) if classes is None else classes)
    labels = Labels(labels.classes, is_open=classes is None)

    given = model._fixed_parameters()
    seed = draw_seed(given["random_state"])
    jobs = thread_count(model.n_jobs)
    parts = _partitions(X, y)
    n_lanes = n_lanes or _dask_threads()
    if split == "rows":
        learner = _dask_shards.fit_shards(parts, given, labels, seed, jobs, n_lanes)
        model._learner = Committee.merged(copy.deepcopy(given), [learner])
    else:
        learner = _fit_lanes(parts, given, labels, seed, jobs, n_lanes)
        learner.erase_rows(jobs)
        model._learner = learner
    model._accepted = tuple(given.values())
    return model


def _fit_lanes(
    parts: list[Delayed], given: dict[str, Any], labels: Labels, seed: int, jobs: int, n_lanes: int
) -> Learner:
    """Share a forest's trees among at most `n_lanes` lanes, which all learn every partition."""
    trees = given.get("n_estimators", 1)
    n_lanes = min(n_lanes, trees)
    ends = [trees * lane // n_lanes for lane in range(n_lanes + 1)]
    lanes = [
        _literal(_dask_lanes.Lane(given, labels, seed, jobs, range(*share)))
        for share in itertools.pairwise(ends)
    ]
    # Idle workers would load the whole table ahead of the lanes, so it is offered in waves.
    wave = max(_SHORTEST_WAVE, _dask_threads())
    for start in range(0, len(parts), wave):
        for part in parts[start : start + wave]:
            lanes = [delayed(_dask_lanes.advance)(lane, part) for lane in lanes]
        lanes = _persisted(lanes)
    return _dask_lanes.merge(list(dask.compute(*lanes)))


def _with_whole_rows(X: Any) -> Any:
    """Check a collection, and give it with whole rows in each partition."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise TypeError(f"X must be a Dask array or data frame, not {type(X).__name__}.")
    require(X.ndim == 2, "The shape of X", "(n_samples, n_features)", X.shape)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _check_columns(X: dd.DataFrame, names: list[Any], what: str) -> None:
    for name in names:
        if name not in X.columns:
            raise ValueError(f"{what} names {name!r}, but X has no such column.")


def _check_noise(noise: Any) -> None:
    require(isinstance(noise, Noise), "noise", "a noise such as GaussianNoise(1.0)", noise)
    noise._require_rows()


def _check_model(model: Any) -> None:
    if not isinstance(model, StreamClassifier):
        raise TypeError(
            "model must be a ppfdt.PPFDTClassifier or a ppfdt.PPFDTForestClassifier, not "
            f"{type(model).__module__}.{type(model).__name__}."
        )


def _literal(value: Any) -> Delayed:
    """Put a value in the graph once, without hashing it or looking inside it."""
    return delayed(value, name=f"{type(value).__name__}-{uuid.uuid4().hex}", traverse=False)


def _snapshot(model: StreamClassifier) -> StreamClassifier:
    """Copy what scoring needs, which is a small part of a model and holds none of its rows."""
    snapshot = object.__new__(type(model))  # a subclass's signature may lack some parameters
    snapshot.__dict__.update(vars(model))
    snapshot._learner = _model_file.scoring_copy(model._fitted())
    return snapshot


def _score(model: StreamClassifier, X: Any, method: str, perturbed: bool | Noise | None) -> Any:
    """Apply the model's `method` to each partition, lazily."""
    _check_model(model)
    X = _with_whole_rows(X)
    is_frame = isinstance(X, dd.DataFrame)
    # Scoring no rows refuses the wrong columns now, and gives the result's type.
    blank = make_meta(X) if is_frame else np.empty((0, X.shape[1]), X.dtype)
    meta = _score_partition(blank, model, method, perturbed)
    arguments = _literal(_snapshot(model)), method, _literal(perturbed)
    if is_frame:
        return X.map_partitions(_score_partition, *arguments, meta=meta, enforce_metadata=False)
    if meta.ndim == 1:
        return X.map_blocks(_score_partition, *arguments, meta=meta, drop_axis=1)
    return X.map_blocks(
        _score_partition, *arguments, meta=meta, chunks=(X.chunks[0], meta.shape[1:])
    )


def _score_partition(
    X: Any, model: StreamClassifier, method: str, perturbed: bool | Noise | None
) -> Any:
    result = getattr(model, method)(X, perturbed=perturbed)
    if not isinstance(X, pd.DataFrame):
        return result
    if result.ndim == 2:
        return pd.DataFrame(result, X.index, model.classes_.tolist())
    return pd.Series(result, X.index, pd.Series(model.classes_).dtype, "prediction")


def _paired(X: Any, y: Any) -> tuple[Any, Any]:
    """Give two arrays with the same blocks, or one data frame and the name of its label."""
    if isinstance(X, dd.DataFrame):
        if isinstance(y, dd.Series):
            name = f"label-{uuid.uuid4().hex}"
            joined = X.assign(**{name: y})
            if not joined.known_divisions and _moves_rows(joined, X, y):
                raise ValueError(
                    "X and y are not parts of one frame, and Dask would match their rows by an "
                    "index that may repeat. Keep the label in X, as perturb(..., label=name) "
                    "does, and pass its name as y."
                )
            return joined, name
        if not isinstance(y, str | int):
            raise TypeError(f"y must be a Dask series or a column's name, not {type(y).__name__}.")
        _check_columns(X, [y], "y")
        return X, y
    if not isinstance(y, da.Array):
        raise TypeError(f"y must be a Dask array, as X is, not {type(y).__name__}.")
    require(y.ndim == 1, "The shape of y", "(n_samples,)", y.shape)
    if np.isnan(X.shape[0] + y.shape[0]):
        if X.npartitions != y.npartitions:
            raise ValueError(
                f"X has {X.npartitions} blocks and y has {y.npartitions}, of unknown sizes. Call "
                "compute_chunk_sizes() on both."
            )
        return X, y
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}.")
    return X, y.rechunk(X.chunks[:1])


def _moves_rows(joined: dd.DataFrame, X: dd.DataFrame, y: dd.Series) -> bool:
    """Tell whether Dask joins `y` to `X` by their index: pairing partitions adds one task each."""
    added = set(joined.__dask_graph__()) - set(X.__dask_graph__()) - set(y.__dask_graph__())
    return len(added) > joined.npartitions


def _find_classes(X: Any, y: Any) -> np.ndarray:
    """Read all the labels, and list each partition's classes end to end."""
    labels = X[y] if isinstance(X, dd.DataFrame) else y
    by_partition = dask.compute(*map(delayed(_classes_in), labels.to_delayed()))
    by_partition = [classes for classes in by_partition if len(classes)]
    if not by_partition:
        raise ValueError("X has no rows.")
    return np.concatenate(by_partition)


def _classes_in(y: Any) -> np.ndarray:
    return Labels.infer(y).classes if len(y) else np.empty(0)


def _partitions(X: Any, y: Any) -> list[Delayed]:
    """Give each partition as a lazy (features, labels)."""
    if isinstance(X, dd.DataFrame):
        return [delayed(_split_off_label)(frame, y) for frame in X.to_delayed()]
    blocks = zip(X.to_delayed().ravel(), y.to_delayed(), strict=True)
    return [delayed(_checked_pair)(*pair) for pair in blocks]


def _split_off_label(frame: pd.DataFrame, label: Any) -> _dask_lanes.Partition:
    frame = frame.reset_index(drop=True)
    return frame.drop(columns=[label]), frame[label]


def _checked_pair(X: np.ndarray, y: np.ndarray) -> _dask_lanes.Partition:
    if len(X) != len(y):
        raise ValueError(f"A block of X has {len(X)} rows and its block of y has {len(y)}.")
    return X, y


def _dask_threads() -> int:
    try:
        return max(1, sum(distributed.get_client().nthreads().values()))
    except ValueError:  # there is no client
        return thread_count(-1)


def _persisted(lanes: list[Delayed]) -> list[Delayed]:
    """Run the lanes this far, and leave their models where they are."""
    lanes = list(dask.persist(*dask.optimize(*lanes)))  # send no task of another wave
    futures = distributed.futures_of(lanes)
    if futures:
        distributed.wait(futures)
        for future in futures:
            if future.status != "finished":
                future.result()  # raises the task's error
    return lanes
