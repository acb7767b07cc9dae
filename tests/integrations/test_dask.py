"""Dask's bridge on the synchronous scheduler. test_dask_cluster.py has the real cluster."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import ppfdt
from ppfdt import CountDPNoise, GaussianNoise, LocalDPNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt.datasets import make_waveform

pytest.importorskip("distributed")
import dask
import dask.array as da
import dask.dataframe as dd

from ppfdt.integrations import _dask_lanes, _dask_noise
from ppfdt.integrations.dask import fit, perturb, perturb_counts, predict, predict_proba

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE = GaussianNoise(0.5)
X, y = make_waveform(12_000, random_state=0)
X = X[:, 4:16:3]
W = NOISE.perturb(X, random_state=0)


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="sync"):
        yield


def frame(values=X):
    """The towns appear one after another, so that no partition knows them all."""
    towns = np.array(["z", "x", "y"])[np.arange(len(y)) * 3 // len(y)]
    labels = np.array(["low", "mid", "top"])[y]
    return pd.DataFrame(values, columns=list("abcd")).assign(town=towns, label=labels)


def forest(**parameters):
    defaults = {"noise": NOISE, "n_estimators": 3, "max_memory_mb": 4, "random_state": 0}
    return PPFDTForestClassifier(**defaults | parameters)


def explode(block):
    raise ZeroDivisionError("computed")


def test_noise_has_its_law_and_is_independent_between_partitions_and_calls():
    zeros = da.zeros((20_000, 4), chunks=(10_000, 3))
    first, second = (perturb(NOISE, zeros).compute() for _ in range(2))
    assert first.std() == pytest.approx(0.5, rel=0.02)
    halves = [half.ravel() for half in (*np.split(first, 2), *np.split(second, 2))]
    assert np.abs(np.corrcoef(halves) - np.eye(4)).max() < 0.03  # 6 standard errors

    table = dd.from_pandas(pd.DataFrame({"a": np.zeros(100)}), npartitions=2)
    noisy = pd.concat([perturb(NOISE, table).compute() for _ in range(2)])
    assert noisy["a"].is_unique


def test_every_view_of_an_array_has_the_same_noise():
    noisy = perturb(NOISE, da.from_array(X, chunks=(1000, 4)))
    whole = noisy.compute()
    np.testing.assert_array_equal(noisy.compute(), whole)
    np.testing.assert_array_equal(noisy[5500:7000, 1].compute(), whole[5500:7000, 1])
    np.testing.assert_array_equal(noisy.blocks[3].compute(), whole[3000:4000])


def test_every_view_of_a_frame_has_the_same_noise(tmp_path):
    # Dask merges Parquet files when few of their columns are read, but not for one partition.
    dd.from_pandas(frame(), npartitions=9).to_parquet(tmp_path, write_index=False)
    noisy = perturb(NOISE, dd.read_parquet(tmp_path)[["a", "label"]].fillna(0), keep=["label"])
    whole = noisy.compute()
    assert whole["label"].tolist() == frame()["label"].tolist()
    assert np.std(whole["a"] - X[:, 0]) == pytest.approx(0.5, rel=0.05)
    assert pd.concat(part.compute() for part in noisy.partitions).equals(whole)
    assert noisy.tail().equals(whole.tail())
    assert noisy["a"].compute().equals(whole["a"])


def test_reordered_rows_keep_their_noise_and_changed_rows_get_new_noise(tmp_path):
    def read(_):
        return pd.read_pickle(tmp_path / "rows")

    rows = frame()[list("abcd")][:500].round().assign(id=range(500))
    assert rows.duplicated(list("abcd")).any()
    noisy = perturb(NOISE, dd.from_map(read, [0], meta=rows[:0]), keep=["id"])

    def noise_for(rows):
        rows.to_pickle(tmp_path / "rows")
        return (noisy.compute() - rows).drop(columns="id").sort_index()

    first = noise_for(rows)
    assert noise_for(rows[::-1]).equals(first)
    rows.loc[499, "d"] += 1
    assert not np.isin(noise_for(rows).round(12), first.round(12)).any()


@pytest.mark.parametrize("rows", [da.from_array(X), dd.from_pandas(pd.DataFrame(X), 2)], ids=type)
def test_the_secret_is_in_no_name_and_no_result(rows, monkeypatch):
    secret = b"thirty-two bytes that stay hidden"[:32]

    class Known(_dask_noise.PartitionPerturber):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._secret = secret

    monkeypatch.setattr(_dask_noise, "PartitionPerturber", Known)
    first, second = perturb(NOISE, rows), perturb(NOISE, rows)
    np.testing.assert_array_equal(first.compute(), second.compute())  # this is the secret in use
    assert not set(dask.core.flatten(first.__dask_keys__())) & set(second.dask)
    tasks = dict(first.dask)
    shown = repr([first, tasks, [getattr(task, "args", ()) for task in tasks.values()]]).encode()
    for spelling in (secret, secret.hex().encode()):
        assert spelling not in shown + pickle.dumps(first.compute())


def test_types_are_as_declared_and_noisy_columns_are_float64():
    rows = frame().astype({"a": "float32", "b": "int64", "c": "Float64"}).assign(flag=y > 0)
    rows.loc[:3999, "a"] += 1e7  # too coarse for the noise as float32, in one partition only
    rows.index *= 2
    categories = {"town": ["x", "y", "z", None], "flag": [False, True]}
    noise = GaussianNoise(0.5, categories=categories, category_epsilon=2)
    lazy = dd.from_pandas(rows, npartitions=3)
    noisy = perturb(noise, lazy, keep=["label"])
    assert noisy.divisions == lazy.divisions
    parts = dask.compute(*noisy.partitions)
    for part in parts:
        assert part.dtypes.equals(noisy.dtypes)
    assert (noisy.dtypes[:4] == np.float64).all()
    assert 0.3 < (pd.concat(parts)["town"] == rows["town"]).mean() < 0.7
    assert perturb(NOISE, da.ones((4, 2), dtype="f4")).compute().dtype == np.float64


def test_local_dp_learns_its_width_and_refusals_come_at_the_call():
    noise = LocalDPNoise(8.0, (-2, 8))
    noisy = perturb(noise, da.from_array(X, chunks=(5000, 2)))
    assert noise.n_features == 4
    assert np.var(noisy.compute() - X) == pytest.approx(noise.variance, rel=0.1)
    with pytest.raises(ValueError, match="leave column 'town' unprotected"):
        perturb(GaussianNoise(1.0), dd.from_pandas(frame(), 2), keep=["label"])
    noisy = perturb(GaussianNoise(1.0, clear=["town"]), dd.from_pandas(frame(), 2), keep=["label"])
    assert noisy["town"].compute().tolist() == frame()["town"].tolist()


def test_perturbing_and_scoring_compute_nothing():
    model = PPFDTClassifier().fit(X, y)
    array = da.from_array(X).map_blocks(explode, meta=X[:0])
    table = dd.from_map(explode, [0, 1], meta=pd.DataFrame(X[:0]))
    for rows in (array, table):
        for lazy in (perturb(NOISE, rows), predict(model, rows), predict_proba(model, rows)):
            with pytest.raises(ZeroDivisionError):
                lazy.compute()


@pytest.mark.parametrize("perturbed", [False, True])
def test_scores_are_those_of_the_model_at_the_time_of_the_call(perturbed):
    model = forest().fit(W[:6000], y[:6000])
    rows = da.from_array(X, chunks=((5000, 0, 7000), (1, 3)))
    lazy = [score(model, rows, perturbed=perturbed) for score in (predict, predict_proba)]
    expected = [score(X, perturbed=perturbed) for score in (model.predict, model.predict_proba)]
    model.partial_fit(W[6000:], (y[6000:] + 1) % 3)
    for ours, theirs in zip(lazy, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(ours.compute(), theirs)


def test_frames_are_scored_by_name_and_keep_their_index():
    rows = frame().set_axis(np.arange(len(y)) * 3)
    model = forest().fit(frame(W).drop(columns="label"), rows["label"])
    lazy = dd.from_pandas(rows[list(rows)[::-1]], npartitions=4)
    scored = lazy.assign(guess=predict(model, lazy)).compute()
    assert scored["guess"].tolist() == model.predict(rows).tolist()
    expected = pd.DataFrame(model.predict_proba(rows), rows.index, ["low", "mid", "top"])
    pd.testing.assert_frame_equal(predict_proba(model, lazy).compute(), expected)
    assert predict(model, lazy[lazy["a"] > 99]).compute().empty


def saved(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(max_memory_mb=None),  # the rows end during the warm-up
        forest(noise=None, splitter="bst", n_jobs=2),
        forest(adapt_to_drift=True),
        PPFDTClassifier(NOISE, max_memory_mb=2, random_state=0),
    ],
    ids=["restored", "short", "search trees", "drift", "one tree"],
)
@pytest.mark.parametrize(
    ("chunks", "lanes"), [((0, 7, 500, 0, 11_493), 2), ((400,) * 30, 8)], ids=["uneven", "waves"]
)
def test_lanes_and_partitions_change_nothing(model, chunks, lanes, tmp_path):
    labels = np.where(np.arange(len(y)) < 6000, y, (y + model.adapt_to_drift) % 3)
    local = type(model)(**model.get_params()).fit(W, labels)
    assert bool(local.drift_events_) == model.adapt_to_drift
    rows = da.from_array(W, chunks=(chunks, 2))
    assert fit(model, rows, da.from_array(labels, chunks=5000), n_lanes=lanes) is model
    for estimator in (model, local):
        estimator.partial_fit(W[:3000], labels[:3000])
    assert saved(model, tmp_path / "ours") == saved(local, tmp_path / "theirs")
    np.testing.assert_array_equal(ppfdt.load(tmp_path / "ours").predict(X), local.predict(X))


def test_a_task_leaves_its_lane_as_it_was():
    model = forest().fit(W[:10], y[:10])
    lane = _dask_lanes.Lane(model._learner.given, model._learner.labels, 0, 1, range(1, 3))
    for rows in (slice(100), slice(200), slice(9000), slice(9000)):
        before, after = pickle.dumps(lane), _dask_lanes.advance(lane, (W[rows], y[rows]))
        assert pickle.dumps(lane) == before
        moved = _dask_lanes.advance(pickle.loads(before), (W[rows], y[rows]))
        assert pickle.dumps(moved) == pickle.dumps(after)
        lane = after


def test_fit_takes_frames_with_a_column_or_a_series_as_labels(tmp_path):
    rows = frame(W)
    local = forest(shuffle=False).fit(rows.drop(columns="label"), rows["label"])
    dd.from_pandas(rows, npartitions=5).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    for arguments in [(lazy, "label"), (lazy.drop(columns="label"), lazy["label"])]:
        model = fit(forest(), *arguments, n_lanes=2)
        assert model.feature_names_in_.tolist() == [*"abcd", "town"]
        np.testing.assert_array_equal(model.predict_proba(rows), local.predict_proba(rows))
    with pytest.raises(ValueError, match="index that may repeat"):
        fit(forest(), perturb(NOISE, lazy[list("abcd")]), lazy["label"])


def test_fit_takes_blocks_of_unknown_size():
    lazy = dd.from_pandas(frame(W).assign(label=y), npartitions=3)
    model = fit(forest(), lazy[list("abcd")].values, lazy["label"].values, classes=range(4))
    assert (model.n_samples_seen_, model.classes_.tolist()) == (len(y), [0, 1, 2, 3])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fit(model, lazy[list("abcd")].values, da.from_array(y))


def test_lanes_that_met_categories_in_different_orders_are_not_merged():
    rows = frame(W)
    learner = forest().fit(rows.drop(columns="label")[:50], y[:50])._learner
    lanes = [
        _dask_lanes.Lane(learner.given, learner.labels, 0, 1, share).advanced(
            (rows.drop(columns="label")[::step], y[::step])
        )
        for share, step in [(range(1), 1), (range(1, 3), -1)]
    ]
    with pytest.raises(RuntimeError, match="computed twice"):
        _dask_lanes.merge(lanes)


def test_bad_arguments_are_named_and_the_model_stays():
    model = forest().fit(W[:100], y[:100])
    rows, labels, table = da.from_array(W), da.from_array(y), dd.from_pandas(frame(), 2)
    for error, message, call in [
        (TypeError, "Dask array or data frame, not ndarray", lambda: perturb(NOISE, X)),
        (ValueError, "noise must be", lambda: perturb(rows, NOISE)),
        (ValueError, "shape of X", lambda: perturb(NOISE, labels)),
        (ValueError, "keep must be a list", lambda: perturb(NOISE, table, keep="label")),
        (ValueError, "keep names 'y'", lambda: perturb(NOISE, table, keep=["y"])),
        (ValueError, "empty for an array", lambda: perturb(NOISE, rows, keep=[0])),
        (ValueError, "for 2 columns", lambda: perturb(GaussianNoise([1, 2]), rows)),
        (NotFittedError, "not fitted", lambda: predict(forest(), rows)),
        (TypeError, "model must be", lambda: predict(NOISE, rows)),
        (ValueError, "X has 2 features", lambda: predict(model, rows[:, :2])),
        (ValueError, "perturbed must be", lambda: predict(model, rows, perturbed=1)),
        (TypeError, "y must be a Dask array", lambda: fit(model, rows, y)),
        (TypeError, "y must be a Dask series", lambda: fit(model, table, labels)),
        (ValueError, "y names 'y'", lambda: fit(model, table, "y")),
        (ValueError, "y has 11999", lambda: fit(model, rows, labels[1:])),
        (ValueError, "n_lanes must be", lambda: fit(model, rows, labels, n_lanes=0)),
        (ValueError, "delta must be", lambda: fit(forest(delta=2), rows, labels)),
        (ValueError, "no rows", lambda: fit(model, rows[:0], labels[:0])),
        (ValueError, "no rows", lambda: fit(model, rows[:0], labels[:0], classes=[0])),
        (ValueError, "not among the declared", lambda: fit(model, rows, labels, classes=[0, 1])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert model.n_samples_seen_ == 100


def test_perturb_gives_the_types_of_eager_perturb():
    columns = {"x": 1.0, "c": [True, False, None] * 2, "t": "a", "tags": [[1], [2, 3]] * 3}
    table = pd.DataFrame(columns)
    noise = LocalDPNoise(1e3, {"x": (0, 2)}, categories={"c": [True, False, None], "t": ["a", "b"]})
    with dask.config.set({"dataframe.convert-string": False}):
        parts = dd.from_pandas(table, 2)
    lazy = perturb(noise, parts, keep=["tags"])
    noisy, eager = lazy.compute(), noise.perturb(table.drop(columns="tags"))
    assert lazy.dtypes.to_dict() == noisy.dtypes.to_dict() == {**eager.dtypes, "tags": object}
    assert (noisy["c"].tolist(), noisy["tags"].tolist()) == (columns["c"], columns["tags"])


def test_labels_that_are_sorted_across_partitions_are_refused_until_they_are_shuffled():
    noise = GaussianNoise(1.0, label_epsilon=1.0, classes=[0, 1])
    rows = pd.DataFrame({"a": np.arange(400.0), "y": np.repeat([0, 1], 200)})
    table = dd.from_pandas(rows, npartitions=4)
    for frame in (table, table.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match="sort by a column of random numbers"):
            perturb(noise, frame, label="y")
    ranked = dd.from_pandas(rows.assign(rank=np.random.default_rng(0).random(400)), npartitions=4)
    shuffled = ranked.sort_values("rank").drop(columns="rank").reset_index(drop=True)
    assert len(perturb(noise, shuffled, label="y").compute()) == 400


def test_partitions_are_counted_and_get_their_noise_once():
    table = frame().sort_values("a")  # so that a partition alone may not fit the bounds
    rows = dd.from_pandas(table.reset_index(drop=True), npartitions=21)
    public = {"classes": ["low", "mid", "top"], "categories": {"town": ["x", "y", "z"]}}
    bounds = dict.fromkeys("abcd", (0, 4))
    exact = CountDPNoise(1e6, bounds, **public)
    expected = exact.perturb_counts(table.drop(columns="label"), table.label)
    assert (perturb_counts(exact, rows, "label")._cells == expected._cells).all()
    noisy = perturb_counts(CountDPNoise(1, bounds, **public), rows, "label")
    deviations = np.sqrt(noisy._variances).repeat(noisy._plan.sizes)
    assert np.std((noisy._cells - expected._cells) / deviations) == pytest.approx(1, abs=0.06)

    of_arrays = CountDPNoise(1e6, (0, 4), classes=[0, 1, 2])
    counts = perturb_counts(of_arrays, da.from_array(X, (5000, 2)), da.from_array(y, 700))
    assert of_arrays.n_features == 4
    assert (counts._cells == of_arrays.perturb_counts(X, y)._cells).all()
    with pytest.raises(ValueError, match="lie outside its bounds"):
        perturb_counts(of_arrays, da.from_array(X + 100, 1000), da.from_array(y))
    for call in (lambda: perturb(exact, rows), lambda: fit(PPFDTClassifier(exact), rows, "label")):
        with pytest.raises(TypeError, match="perturb_counts"):
            call()


def test_files_with_their_columns_in_other_orders_are_counted_by_name(tmp_path):
    table = pd.DataFrame({"a": [0.1] * 4, "b": 0.9, "y": 1})
    table.to_csv(tmp_path / "0.csv", index=False)
    table[["b", "a", "y"]].to_csv(tmp_path / "1.csv", index=False)
    noise = CountDPNoise(1e6, (0, 1), classes=[0, 1])
    assert perturb_counts(noise, dd.read_csv(tmp_path / "*.csv"), "y").tables["a",][1, 1] == 8
