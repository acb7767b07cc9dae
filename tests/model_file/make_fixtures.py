"""Write the current format version's fixtures: python -m tests.model_file.make_fixtures

Once a version is released its fixtures stand for users' files, so none is ever written twice.
"""

import json
import pickle
from pathlib import Path

import numpy as np

from ppfdt import (
    CountDPNoise,
    GaussianNoise,
    LaplaceNoise,
    LocalDPNoise,
    PPFDTClassifier,
    Restorer,
    UniformNoise,
    merge,
)
from ppfdt._output.container import MODEL_FILE
from ppfdt.evaluation import prequential

from .cases import CASES, EAGER, behaviour, original_rows, stream

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = {  # file: case, rows learnt, memory cap, scoring only
    "paper": ("paper", 400, 0.25, False),
    "restored": ("categories", 3000, 0.1, False),
    "drift": ("drift", 7000, 0.11, False),
    "warm_up": ("restored", 200, 0.25, False),
    "local_dp_scoring": ("local_dp", 3000, 0.1, True),
    "forest_scoring": ("forest", 3000, 0.12, True),
    "vote_ended": ("restored", 300_000, 0.15, False),
    "restored_drift": ("restored_drift", 7000, 0.12, False),
}
SINCE_2 = {
    "histograms": ("histograms", 7000, 1.2, False),
    "histograms_scoring": ("histograms", 3000, 1.2, True),
    "sampled": ("sampled", 4000, 1, False),
    "private_labels": ("private_labels", 3000, 0.1, False),
}
PICKLES = {  # file: case, rows learnt, memory cap
    "warm_up": ("restored", 200, 0.25),
    "tree": ("restored_bst", 1500, 0.1),
    "forest": ("forest", 3000, 0.12),
}
PLAIN_PICKLES = {
    "gaussian": GaussianNoise({"age": 2.0}, categories={"town": ["a", None]}, category_epsilon=1),
    "uniform": UniformNoise([0.5, 0.0], bounds=(0, None)),
    "laplace": LaplaceNoise(0.25),
    "local_dp": LocalDPNoise(4.0, {"age": (18, 90)}, categories={"smoker": [False, True]}),
    "restorer": Restorer(GaussianNoise(0.1), categorical_features=[3], random_state=5),
}
PLAIN_SINCE_2 = {
    "sampled_dp": CASES["sampled"].noise,
    "label_noise": CASES["private_labels"].noise,
}
RIVER_ROWS = 3000
PROBES = original_rows(40, 1, gaps=True)[0].round(3)


def learnt(case, rows, cap):
    X, y = stream(case, max(rows, 9000))
    return CASES[case].model(max_memory_mb=cap).partial_fit(X[:rows], y[:rows], [0, 1, 2])


def untidy_rows(n, seed):
    """A round border, and 60 codes."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(n, 6)), random.integers(60, size=n)])
    return X.round(3), ((X[:, :5] ** 2).sum(axis=1) + X[:, 6] % 2 > 5) * 1


def untidy():
    """Squares, effects, weights, open classes, and a column that is still waiting."""
    X, y = untidy_rows(4000, 0)
    X[:-5, 5], y[-3:] = np.nan, 2
    model = PPFDTClassifier(categorical_features=[6], max_memory_mb=0.3, random_state=7)
    for rows in np.split(np.arange(len(y)), [3900]):
        model.partial_fit(X[rows], y[rows], sample_weight=1 + rows % 3)
    return model


def owners():
    """Two noises, on unlike populations, so that there is a gate."""
    model, (X, y) = PPFDTClassifier(max_memory_mb=0.25, random_state=7), original_rows(6000, 0)
    for rows, noise in (X[:, 0] < 0, GaussianNoise(0.05)), (X[:, 0] >= 0, LaplaceNoise(0.2)):
        model.partial_fit(noise.perturb(X[rows], random_state=1), y[rows], noise=noise)
    return model


def merged():
    return merge([learnt("plain", 2000, 0.1), learnt("restored", 3000, 0.1)])


BUILT_SINCE_2 = {untidy: untidy_rows(40, 1)[0], owners: PROBES, merged: PROBES}
COUNT_NOISE = CountDPNoise(2.0, (-1, 1), classes=[0, 1, 2], categories={3: range(5)})


def noisy_counts(seed=0):
    return COUNT_NOISE.perturb_counts(*original_rows(6000, seed), random_state=seed)


def counted():
    return PPFDTClassifier(max_memory_mb=1, random_state=7).fit(noisy_counts())


BUILT_SINCE_3 = {counted: PROBES}


def as_dicts(X):
    """With the last column as text."""
    return [{"a": a, "b": b, "c": c, "code": f"k{code:.0f}"} for a, b, c, code in X.tolist()]


def river_stream():
    (W, y), codes = stream("restored"), original_rows(9000, 0)[0][:, 3]
    return as_dicts(np.column_stack([W[:, :3], codes])), ["xyz"[label] for label in y]


def river_behaviour(model):
    def shares(perturbed):
        answers = (model.predict_proba_one(x, perturbed) for x in as_dicts(PROBES))
        return np.array([[answer[label] for label in "xyz"] for answer in answers])

    return {"probabilities": shares(False), "noisy_probabilities": shares(True)}


def river_model():
    from ppfdt.integrations.river import PPFDTClassifier

    noise = GaussianNoise(dict.fromkeys("abc", 0.1))
    model, (rows, labels) = (
        PPFDTClassifier(noise, max_memory_mb=0.1, seed=7, **EAGER),
        river_stream(),
    )
    for x, y in zip(rows[:RIVER_ROWS], labels, strict=False):
        model.learn_one(x, y)
    return model


def main():
    folder = FIXTURES / f"v{MODEL_FILE.version}"
    folder.mkdir(parents=True, exist_ok=True)

    def write(name, data):
        if not (folder / name).exists():
            (folder / name).write_bytes(data)

    def expect(name, arrays):
        lists = {key: array.round(7).tolist() for key, array in arrays.items()}
        write(f"{name}.json", json.dumps(lists).encode() + b"\n")

    for name, (*recipe, scoring_only) in (MODELS | SINCE_2).items():
        model = learnt(*recipe)
        if not (folder / f"{name}.ppfdt").exists():
            model.save(folder / f"{name}.ppfdt", scoring_only=scoring_only)
        expect(name, {"rows": PROBES, **behaviour(model, PROBES)})
    for build, rows in (BUILT_SINCE_2 | BUILT_SINCE_3).items():
        model, name = build(), build.__name__
        if not (folder / f"{name}.ppfdt").exists():
            model.save(folder / f"{name}.ppfdt")
        expect(name, {"rows": rows, **behaviour(model, rows, build is not counted)})
    for name, recipe in PICKLES.items():
        model = learnt(*recipe)
        write(f"{name}.pickle", pickle.dumps(model, 5))
        expect(name, {"rows": PROBES, **behaviour(model, PROBES)})
    for name, value in (PLAIN_PICKLES | PLAIN_SINCE_2).items():
        write(f"{name}.pickle", pickle.dumps(value, 5))
    write("counts.pickle", pickle.dumps(noisy_counts(), 5))
    if not (folder / "owner.counts").exists():
        noisy_counts().save(folder / "owner.counts")
    model = river_model()
    write("river.pickle", pickle.dumps(model, 5))
    expect("river", river_behaviour(model))
    model, (X, y) = CASES["drift"].model(max_memory_mb=0.11), stream("drift")
    write("prequential.pickle", pickle.dumps(prequential(model, X[:7000], y[:7000]), 5))


if __name__ == "__main__":
    main()
