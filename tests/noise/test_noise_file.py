"""The noise file: round trips, the fixed text of released versions, and bad descriptions."""

import hashlib
import json
import pickle
import random

import pytest

from ppfdt import noise as module
from ppfdt.noise import (
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    Noise,
    SampledDPNoise,
    UniformNoise,
)

SAMPLED = SampledDPNoise(
    2, {"a": (0, 1)}, categories={"b": [0, 1]}, label_epsilon=1, classes=["n", "y"]
)
NOISES = [
    GaussianNoise(0.1),
    UniformNoise(0.1),
    UniformNoise([1 / 3, 0], bounds=([0, 1], 2)),
    LaplaceNoise({"âge": 2}, bounds={"âge": (0, 9)}),
    GaussianNoise(1, categories={"3": ["a", None], 3: [True, False]}, category_epsilon=2),
    GaussianNoise(0.1, label_epsilon=2, classes=[True, False]),
    SampledDPNoise(8, (-1.5, 5.5)),
    SampledDPNoise(8, (-1.5, 5.5), n_reported=2),
    SampledDPNoise(8, ([0, 1], [2, 3]), n_reported=1),
    SAMPLED,
    LocalDPNoise(8, (-1.5, 5.5), label_epsilon=0.5, classes=[3, -1]),
    LocalDPNoise(8, (-1.5, 5.5)),
    LocalDPNoise(8, ([0, 1], [2, 3])),
    LocalDPNoise(3, {"a": (0, 1)}, categories={"b": [-1, 7, 2.5]}),
]


@pytest.mark.parametrize("noise", NOISES, ids=repr)
def test_json_and_repr_round_trip(noise):
    text = noise.to_json()
    saved_on_windows = "\ufeff" + text.replace("\n", "\r\n")
    for restored in (
        *map(Noise.from_json, (text, text.encode(), saved_on_windows)),
        eval(repr(noise), vars(module)),
        pickle.loads(pickle.dumps(noise)),
    ):
        assert (restored, hash(restored), restored.to_json()) == (noise, hash(noise), text)
    assert NOISES.count(noise) == 1


def test_version_1_is_fixed():
    text = (
        '{"bounds":[0.0,null],"categories":[],"category_epsilon":null,"format":"ppfdt-noise",'
        '"kind":"gaussian","sigma":{"a":1.0,"b":2.5},"version":1}'
    )
    noise = GaussianNoise({"b": 2.5, "a": 1}, bounds=(0, float("inf")))
    assert Noise.from_json(text) == noise
    assert noise.fingerprint == hashlib.sha256(text.encode()).hexdigest()


def test_version_2_is_fixed():
    text = (
        '{"bins":12,"bounds":[0.0,1.0],"categories":[],"classes":["n","y"],"epsilon":2.0,'
        '"format":"ppfdt-noise","kind":"sampled_dp","label_epsilon":1.0,"n_features":5,'
        '"n_reported":2,"reach":3,"version":2}'
    )
    noise = Noise.from_json(text)
    sampling = noise._channel(None, [False] * 5).sampling
    assert (sampling.reported, sampling.bins, sampling.reach) == (2, 12, 3)
    assert noise.classes == ("n", "y")
    assert noise.fingerprint == hashlib.sha256(text.encode()).hexdigest()


def test_a_seed_leaves_no_trace():
    noise = GaussianNoise(1)
    noise.perturb([[1.0]], random_state=123456)
    assert noise.to_json() == GaussianNoise(1).to_json()


def test_a_noise_cannot_be_changed_through_its_attributes():
    noise = GaussianNoise({"a": 1}, bounds={"a": (0, 1)})
    noise.sigma["a"] = noise.bounds["a"] = 0
    assert noise == GaussianNoise({"a": 1}, bounds={"a": (0, 1)})


def edited(noise, **changes):
    return json.dumps(json.loads(noise.to_json()) | changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expecting value"),
        ("[]", "format"),
        pytest.param("[" * 100_000, "Not a valid", id="nested"),
        (edited(NOISES[0], version=2), "newer"),
        (edited(NOISES[0], kind="cauchy"), "cauchy"),
        (edited(NOISES[0], seed=1), "'seed' is unknown"),
        (edited(NOISES[0], sigma=True), "must be a number"),
        (edited(NOISES[0], sigma=float("nan")), "NaN"),
        (NOISES[0].to_json().replace('"bounds": null,', ""), "'bounds' is missing"),
        (NOISES[0].to_json().replace('"bounds"', '"sigma"'), "twice"),
        (edited(NOISES[-1], scale={"a": 0.01}), "'scale' is"),
        (edited(NOISES[-1], n_features=1), "'n_features' is 1"),
        (edited(SAMPLED, version=1), "version is 1"),
        (edited(SAMPLED, n_features=3), "'n_features' is 3"),
        (edited(SAMPLED, n_reported=None), "'n_reported' is None"),
        (edited(SAMPLED, n_reported=3), "a row has 2 columns"),
        (edited(SAMPLED, bins=1), "bins must lie"),
        (edited(SAMPLED, reach=-1), "reach must lie"),
        (edited(SAMPLED, label_epsilon=None), "must both have a value"),
    ],
)
def test_a_bad_description_names_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        Noise.from_json(text)


def test_a_subclass_reads_only_its_own_kind():
    with pytest.raises(ValueError, match="GaussianNoise, not LocalDPNoise"):
        LocalDPNoise.from_json(NOISES[0].to_json())


def test_mutated_descriptions_are_refused_or_valid():
    rng = random.Random(0)
    junk = [None, True, -1, 0, 3, 10**400, 1e308, "x", [], {}, [[]], [1, 2], [{}], {"a": None}]
    refused = 0
    for _ in range(1500):
        noise = rng.choice(NOISES)
        key = rng.choice(list(json.loads(noise.to_json())))
        try:
            read = Noise.from_json(edited(noise, **{key: rng.choice(junk)}))
        except ValueError:
            refused += 1
        else:
            assert Noise.from_json(read.to_json()) == read
    assert 1000 < refused < 1500
