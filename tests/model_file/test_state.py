"""A model on disk is two files: one to ship, which holds no rows, and its private state."""

import itertools
import os
import pickle
import signal
import stat

import numpy as np
import pandas as pd
import pytest
from support import is_private, on_unix

from ppfdt import (
    GaussianNoise,
    LocalDPNoise,
    PPFDTClassifier,
    PPFDTForestClassifier,
    SampledDPNoise,
    explain,
    load,
    merge,
)
from ppfdt._output.atomic import atomic_write
from ppfdt.integrations.onnx import to_onnx

from .tampering import parse

pytestmark = [
    pytest.mark.usefixtures("brief_fits"),
    pytest.mark.filterwarnings("ignore:A seed is for simulation"),
]

ADDITIVE = GaussianNoise({"a": 0.3, "b": 0.3}, clear=["who"])
MODELS = {
    "plain": lambda: PPFDTClassifier(random_state=0),
    "exact": lambda: PPFDTClassifier(splitter="bst", random_state=0),
    "drift": lambda: PPFDTClassifier(adapt_to_drift=True, random_state=0),
    "paper": lambda: PPFDTClassifier.paper(ADDITIVE),
    "restored": lambda: PPFDTClassifier(ADDITIVE, random_state=0),
    "forest": lambda: PPFDTForestClassifier(ADDITIVE, n_estimators=2, random_state=0),
}


def people(n=900):
    """Half have a job. The others' addresses are in 1 to 4 rows each."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    mails = [f"p{k}@example.org" for k in range(n) for _ in range(1 + k % 4)]
    X["who"] = rng.permutation([*mails[: n // 2], *rng.choice(["vet", "cook"], n - n // 2)])
    return X, (X["a"] + rng.normal(0, 0.3, n) > 0).to_numpy().astype(int)


def values_in(content, values):
    """Count the values whose bytes, as float64 or float32, are somewhere in a file."""
    forms = np.ravel(values).astype("f8"), np.ravel(values).astype("f4")
    return sum(
        a.tobytes() in content or b.tobytes() in content for a, b in zip(*forms, strict=True)
    )


@pytest.mark.parametrize("name", MODELS)
def test_nothing_that_is_shipped_holds_rows_or_rare_names(name, tmp_path):
    X, y = people()
    streamed = MODELS[name]().partial_fit(X, y)
    streamed.save(tmp_path / "streamed")
    fitted = MODELS[name]().fit(X, y)
    fitted.save(tmp_path / "fitted")
    shipped = [(tmp_path / name).read_bytes() for name in ("streamed", "fitted", "fitted.state")]
    shipped += [pickle.dumps(fitted), pickle.dumps(merge([streamed, fitted]))]
    shipped += [to_onnx(streamed).SerializeToString(), explain.to_text(streamed).encode()]
    for content in shipped:
        assert b"example.org" not in content
        assert values_in(content, X[["a", "b"]]) <= 20  # such as thresholds and medians
    assert b"cook" in shipped[0]
    state = (tmp_path / "streamed.state").read_bytes()  # the search does find what is there
    assert b"example.org" in state
    assert values_in(state, X[["a", "b"]]) == 1800


@pytest.mark.parametrize(
    "noise", [ADDITIVE, LocalDPNoise(8.0, (-3, 3)), SampledDPNoise(12.0, (-3, 3), n_reported=2)]
)
def test_fit_keeps_no_rows_in_other_units_either(noise, tmp_path):
    X, y = people(3000)
    W = noise.perturb(X[["a", "b"]], random_state=0)
    model = PPFDTClassifier(noise, random_state=0).fit(W, y)
    model.save(tmp_path / "model")
    arrays = parse((tmp_path / "model.state").read_bytes())[1]
    for name, array in arrays.items():  # any copy of the rows would have an entry for each
        if len(array.shape) and len(array) >= 1000:
            assert len(np.unique(np.nan_to_num(array), axis=0)) < 100, name


def test_every_copy_of_a_model_scores_a_rare_category_as_a_gap(tmp_path):
    X, y = people()
    model = MODELS["plain"]().partial_fit(X, y)
    model.save(tmp_path / "model", scoring_only=True)
    expected = model.predict_proba(X.assign(who=X["who"].mask(X["who"].str.contains("@"))))
    for estimator in (model, load(tmp_path / "model")):
        np.testing.assert_array_equal(estimator.predict_proba(X), expected)


def test_the_state_is_private_and_its_absence_is_named(tmp_path):
    (X, y), path, state = people(), tmp_path / "model", tmp_path / "model.state"
    model = MODELS["plain"]().partial_fit(X, y)
    state.touch(0o666)
    model.save(path)
    assert is_private(state)
    MODELS["plain"]().partial_fit(X[:50], y[:50]).save(tmp_path / "other")
    for spoil, message in [
        (lambda: os.replace(tmp_path / "other.state", state), "belongs to another model"),
        (lambda: os.truncate(state, 500), ""),
        (state.unlink, "is missing"),
    ]:
        spoil()
        alone = load(path)
        np.testing.assert_array_equal(alone.predict_proba(X), model.predict_proba(X))
        with pytest.raises(ValueError, match=rf"model\.state.*{message}"):
            alone.partial_fit(X, y)


def save_and_die(model, path, step):
    """Save in a child that is killed just before its nth change to the disk. Tell if it was."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def mortal(call):
        def run(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)

        return run

    try:
        for name in ("open", "fsync", "replace", "link", "unlink"):
            setattr(os, name, mortal(getattr(os, name)))
        model.save(path)
        os._exit(0)
    finally:
        os._exit(1)


@on_unix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_save_that_is_killed_at_any_step_loses_nothing(tmp_path):
    X, y = people()
    old, new, whole = (MODELS["plain"]().partial_fit(X[:n], y[:n]) for n in (300, 600, 900))
    new.predict(X[:1])
    rows_saved = []
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        old.save(path := folder / "model")
        was_killed = save_and_die(new, path, step)
        model = load(path)
        rows_saved.append(seen := model.n_samples_seen_)
        model.partial_fit(X[seen:], y[seen:])
        np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
        for file in folder.iterdir():
            assert b"example.org" not in file.read_bytes() or not file.stat().st_mode & 0o077
        model.save(path)
        assert sorted(file.name for file in folder.glob("model*")) == ["model", "model.state"]
        if not was_killed:
            break
    assert rows_saved == sorted(rows_saved)
    assert min(rows_saved.count(300), rows_saved.count(600)) >= 4


@on_unix
def test_a_new_file_and_its_name_are_on_the_disk_before_the_write_returns(tmp_path, monkeypatch):
    path, synced = tmp_path / "key", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    with atomic_write(path, overwrite=False) as file:
        file.write(b"secret")
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@on_unix
def test_a_replaced_file_keeps_its_group_or_gives_another_no_access(tmp_path, monkeypatch):
    def replaced():
        with atomic_write(path) as file:
            file.write(b"new")
        return path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)

    def refuse(*_):
        raise PermissionError

    (path := tmp_path / "model").touch()
    group = 4321 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    os.chown(path, -1, group)
    path.chmod(0o640)
    assert replaced() == (group, 0o640)
    monkeypatch.setattr(os, "fchown", refuse)
    assert replaced()[1] == 0o600


def test_a_save_is_whole_though_the_old_state_cannot_be_replaced(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    X, y = people()
    model = MODELS["plain"]().partial_fit(X[:300], y[:300])
    model.save(tmp_path / "model")
    monkeypatch.setattr("ppfdt._model_file.files.rename_over", refuse)
    model.partial_fit(X[300:600], y[300:600]).save(tmp_path / "model")
    assert load(tmp_path / "model").partial_fit(X[:10], y[:10]).n_samples_seen_ == 610
