"""Streams to learn from, and ways to look inside a fitted model."""

import itertools
import os
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from ppfdt import GaussianNoise, LaplaceNoise, Noise, UniformNoise
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt.datasets import make_waveform
from ppfdt.noise._keystream import key_from_seed

NOISES = {"gaussian": GaussianNoise, "uniform": UniformNoise, "laplace": LaplaceNoise}

# A tree that splits at the first chance, and answers with its counts.
EAGER = {"delta": 0.5, "tau": 10.0, "leaf_prediction": "majority"}


class Stream(NamedTuple):
    """Original rows X, the same rows W with the noise added, and their labels y."""

    noise: Noise
    X: np.ndarray
    W: np.ndarray
    y: np.ndarray

    def rows(self, start, stop=None):
        return Stream(self.noise, *(part[start:stop] for part in self[1:]))


on_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix's forks, signals or modes")


def is_private(path):
    """Tell whether only a file's owner has rights to it, by asking the system directly."""
    if sys.platform != "win32":
        return not os.stat(path).st_mode & 0o077
    import win32security as security

    descriptor = security.GetFileSecurity(str(path), security.DACL_SECURITY_INFORMATION)
    entries = descriptor.GetSecurityDescriptorDacl()
    allowed = [entries.GetAce(index)[2] for index in range(entries.GetAceCount())]
    accounts = {security.LookupAccountSid(None, sid)[0] for sid in allowed}
    return accounts <= {os.environ["USERNAME"], "SYSTEM"}


def perturb(noise, X, seed=0):
    """Add noise, without the gate that is meant for a real release."""
    return noise._simulate(X, key_from_seed(seed))


@cache
def waveform(n, law="gaussian", snr=1.0, seed=0):
    """Waveform rows, read-only since tests share them. The noise is the same for every n."""
    noise = NOISES[law].from_snr(make_waveform(5000, random_state=99)[0], snr=snr)
    X, y = make_waveform(n, random_state=seed)
    stream = Stream(noise, X, perturb(noise, X, seed), y)
    for array in stream[1:]:
        array.flags.writeable = False
    return stream


def unseen(law="gaussian", snr=1.0):
    """Give a test set with the noise of `waveform`, and other rows."""
    return waveform(5000, law, snr, seed=1)


def checkerboard(n, features=3, seed=0):
    """Three classes in uneven boxes of the first two columns, which no line separates."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n, features))
    return X, (np.digitize(X[:, 0], [-0.5, 0.2]) + (X[:, 1] > 0.4)) % 3


def with_gaps(X, share, seed=0):
    """Make about this share of the values missing."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def feed(model, X, y, sizes, between=lambda model: model):
    """Stream rows in batches of the given sizes, in turn. `between` may replace the model."""
    classes = np.unique(y)
    start = 0
    for size in itertools.cycle(sizes):
        if start >= len(y):
            return model
        rows = slice(start, start + size)
        model = between(model.partial_fit(X[rows], y[rows], classes))
        start += size


def engine(model):
    return model._learner.inspect(lambda engine: engine)


def predictor(model):
    return model._learner.read(lambda predictor: predictor)


def member_answers(scorer, rows, noisy):
    """Ask each member of a predictor by itself: the trees, and then the two mixtures."""
    originals = scorer.expected_originals(rows) if noisy else rows
    answers = [tree_probabilities(scorer.trees, originals, scorer.bounds)]
    sample = scorer.priors.layout.project(rows)
    for mixture in scorer.priors.mixtures.values():
        evaluator = mixture.on_reports if noisy else mixture.on_originals
        answers.append(evaluator.posteriors(sample, scorer.blend.log_priors))
    return answers


def grower(model):
    """Give the first tree's grower."""
    return engine(model).growers[0]


def nodes(model, member=0):
    """A tree's arrays with a row per node."""
    tree_grower = engine(model).growers[member]
    return {
        name: array[: tree_grower.tree.n_nodes] for name, array in tree_grower.node_arrays().items()
    }


def outline(model):
    """Each split's (feature, cut) and each leaf's class counts, by its path from the root."""
    arrays = nodes(model)
    by_path = {}
    pending = [("", 0)]
    while pending:
        path, index = pending.pop()
        node = arrays["nodes"][index]
        if node["left"] == index:
            by_path[path] = arrays["counts"][index].tolist()
        else:
            by_path[path] = (int(node["feature"]), float(node["cuts"][0]))
            pending += [(path + "L", node["left"]), (path + "R", node["left"] + 1)]
    return by_path


def behaviour(model, X):
    """Everything that a user can ask of a model."""
    return {
        "probabilities": model.predict_proba(X, perturbed=False),
        "noisy probabilities": model.predict_proba(X, perturbed=True),
        "leaves": model.apply(X, perturbed=False),
        "importances": model.feature_importances_,
        "sizes": (model.n_samples_seen_, model.n_leaves_, model.memory_bytes_),
        "drift": model.drift_events_,
    }


def assert_same(first, second, X):
    """Two models behave alike, bit for bit, on the rows X."""
    np.testing.assert_equal(behaviour(first, X), behaviour(second, X))


def assert_probabilities(probabilities):
    assert np.isfinite(probabilities).all()
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-9)


def assert_whole(model):
    """Every node but the root has one parent, and counters and leaves point at each other."""
    for index, tree_grower in enumerate(engine(model).growers):
        arrays = nodes(model, index)
        left = arrays["nodes"]["left"]
        slots = arrays["growth"]["slot"]
        left_children = left[left != np.arange(len(left))]
        assert sorted([*left_children, *(left_children + 1)]) == list(range(1, len(left)))
        owners = tree_grower.slot_arrays()["owners"][: tree_grower.n_slots]
        counting = np.flatnonzero(slots >= 0)
        assert (left[counting] == counting).all()
        assert (owners[slots[counting]] == counting).all()
        assert (owners >= 0).sum() == tree_grower.n_counting == len(counting)


def slow_leaves(model, X, noisy=False, member=0):
    """Walk each row down a tree, one comparison index a time."""
    arrays = nodes(model, member)
    leaves = []
    table = arrays["nodes"]
    for row in np.asarray(X, float):
        index = 0
        while table[index]["left"] != index:  # a leaf is its own left child
            node = table[index]
            value = row[node["feature"]]
            if node["categorical"]:
                right = value not in arrays["members"][index]
            elif np.isnan(value):
                right = node["missing_right"]
            else:
                right = value > node["cuts"][int(noisy)]
            index = int(node["left"] + right)
        leaves.append(index)
    return np.array(leaves)
