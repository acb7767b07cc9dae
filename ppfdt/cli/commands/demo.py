"""``ppfdt demo``: the whole story on generated rows, with no file."""

import time

import numpy as np

import ppfdt
from ppfdt._output.display import table_text
from ppfdt.datasets import make_agrawal
from ppfdt.noise import GaussianNoise

_TRAINING_ROWS = 200_000
_TEST_ROWS = 50_000
_AUDITED_ROWS = 2000
_COLUMNS = {"salary": 0, "age": 2, "loan": 8}


def demo() -> None:
    """Add noise to generated rows, learn from them and score originals."""
    X, y = make_agrawal(_TRAINING_ROWS + _TEST_ROWS, function=1, random_state=0)
    X, X_test = np.split(X, [_TRAINING_ROWS])
    y, y_test = np.split(y, [_TRAINING_ROWS])
    noise = GaussianNoise.from_snr(X, snr=1.0)
    X_noisy = noise.perturb(X, random_state=0)

    print(
        f"1. An owner adds noise to {len(X):,} generated loan applications. At SNR 1 the noise\n"
        "   varies as much as each of the 9 columns does. Three of them, before -> after:\n"
    )
    examples = [
        [f"   row {i}", *(f"{X[i, j]:,.0f} -> {X_noisy[i, j]:,.0f}" for j in _COLUMNS.values())]
        for i in range(3)
    ]
    print(table_text([["", *_COLUMNS], *examples]))

    print(f"\n2. An analyst learns from the noisy rows, and scores {len(X_test):,} originals.\n")
    results = [["", "accuracy", "rows learnt per second"]]
    for name, model, rows in (
        ("ppfdt", ppfdt.PPFDTClassifier(noise, random_state=0), X_noisy),
        ("a tree that ignores the noise", ppfdt.PPFDTClassifier(), X_noisy),
        ("the published algorithm", ppfdt.PPFDTClassifier.paper(noise), X_noisy),
        ("for reference: a tree on the originals", ppfdt.PPFDTClassifier(), X),
    ):
        start = time.perf_counter()
        model.fit(rows, y)
        rate = len(y) / (time.perf_counter() - start)
        results.append([f"   {name}", f"{model.score(X_test, y_test):.1%}", f"{rate:,.0f}"])
    print(table_text(results))

    linkage = ppfdt.audit(X[:_AUDITED_ROWS], noise, random_state=0).linkage
    print(
        f"\n3. Additive noise is not differential privacy. In a pool of {linkage.pool_size:,} of "
        f"these rows, an\n   attacker links {linkage.overall:.1%} of the noisy ones to their "
        "originals. `ppfdt audit` measures\n   your own rows, and `ppfdt noise --epsilon` gives a "
        "guarantee."
    )
