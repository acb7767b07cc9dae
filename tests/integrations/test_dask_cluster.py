"""Two worker processes on loopback, one of which is made to die."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest

from ppfdt import GaussianNoise, PPFDTClassifier, PPFDTForestClassifier
from ppfdt.datasets import make_waveform

pytest.importorskip("distributed")
import dask.array as da
import dask.dataframe as dd
import distributed

from ppfdt.integrations.dask import fit, perturb, predict, predict_proba

NOISE = GaussianNoise(1.0)
X, y = make_waveform(40_000, random_state=0)
X = X[:, 4:16:2]


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def forest():
    return PPFDTForestClassifier(NOISE, 4, max_memory_mb=8, random_state=0)


def dying_once(flag, number):
    """Give a function for `map_blocks` that ends its process the first time it meets a block."""

    def pass_on(block, block_id=None):
        if block_id[0] == number and not flag.exists():
            flag.touch()
            os._exit(1)
        return block

    return pass_on


def test_files_are_perturbed_learnt_and_scored_on_the_workers(client, tmp_path):
    rows = pd.DataFrame(X).add_prefix("x").assign(label=np.array(["a", "b", "c"])[y])
    for number, start in enumerate(range(0, len(rows), 8000)):
        rows[start : start + 8000].to_parquet(tmp_path / f"{number}.parquet")
    original = dd.read_parquet(tmp_path)
    noisy = perturb(NOISE, original, keep=["label"])
    with distributed.get_task_stream(client) as stream:
        model = fit(forest(), noisy, "label")
    steps = [task for task in stream.data if str(task["key"]).startswith("advance")]
    assert len(steps) == 2 * 5

    W = noisy.compute()
    local = forest().fit(W.drop(columns="label"), W["label"])
    np.testing.assert_array_equal(predict_proba(model, original), local.predict_proba(rows))
    assert predict(model, original).compute().tolist() == local.predict(rows).tolist()


def test_the_client_receives_no_more_from_more_rows_or_partitions(client, monkeypatch):
    received, gather = [], client.gather

    def counting(*arguments, **keywords):
        result = gather(*arguments, **keywords)
        received[-1] += len(pickle.dumps(result))
        return result

    monkeypatch.setattr(client, "gather", counting)
    for partitions in (2, 20):
        rows = da.random.default_rng(0).normal(size=(partitions * 10_000, 6), chunks=(10_000, 6))
        received.append(0)
        fit(forest().set_params(max_depth=0), perturb(NOISE, rows), rows[:, 0] > 0)
    assert 0 < received[1] < 1.1 * received[0] < rows.nbytes / 4


def sent_between_workers(client):
    """Give the bytes since the last call."""

    def drain(dask_worker):
        log = dask_worker.transfer_outgoing_log
        return sum(
            transfer["compressed"]
            for transfer in (log.pop() for _ in range(len(log)))
            if transfer["who"]
        )

    return sum(client.run(drain).values())


@pytest.mark.parametrize("persisted", [False, True])
def test_split_rows_stay_on_their_workers(client, persisted):
    rows = da.random.default_rng(0).normal(size=(400_000, 6), chunks=(20_000, 6))
    rows = rows.persist() if persisted else rows
    sent_between_workers(client)
    with distributed.get_task_stream(client) as stream:
        model = fit(PPFDTClassifier(), rows, rows[:, 0] > 0, classes=[False, True], split="rows")
    assert model.n_samples_seen_ == len(rows)
    assert (
        len({task["worker"] for task in stream.data if str(task["key"]).startswith("learn")}) == 2
    )
    assert 0 < sent_between_workers(client) < rows.blocks[0].nbytes / 10


def test_split_rows_may_come_from_a_shuffle(client):
    rows = dd.from_pandas(pd.DataFrame(X[:2000]).add_prefix("x").assign(y=y[:2000]), npartitions=4)
    model = fit(PPFDTClassifier(), rows.shuffle("x0"), "y", classes=[0, 1, 2], split="rows")
    assert model.n_samples_seen_ == 2000


def test_a_task_s_error_reaches_the_caller(client):
    with pytest.raises(ValueError, match=r"label 2 .* not among the declared"):
        fit(forest(), da.from_array(X, chunks=(1000, 6)), da.from_array(y), classes=[0, 1])


def test_a_worker_s_death_changes_neither_the_noise_nor_the_forest(client, tmp_path):
    noisy = perturb(NOISE, da.from_array(X, chunks=(2000, 6)))
    W = noisy.compute()
    # Block 18 is in the second wave, so the worker takes a half-trained lane with it.
    fatal = noisy.map_blocks(dying_once(tmp_path / "died", 18), meta=W[:0])
    before = set(client.run(os.getpid).values())
    model = fit(forest(), fatal, da.from_array(y))
    client.wait_for_workers(2, timeout=120)
    assert len(before - set(client.run(os.getpid).values())) == 1

    np.testing.assert_array_equal(noisy.compute(), W)
    assert model.n_samples_seen_ == len(y)
    np.testing.assert_array_equal(model.predict_proba(X), forest().fit(W, y).predict_proba(X))
