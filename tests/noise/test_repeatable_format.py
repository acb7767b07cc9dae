"""The derivation of repeatable noise is a format. A change would release every row a second time.

The reference here follows docs/noise.md one cell at a time, and uses none of the library's code.
"""

import hashlib
import hmac
import itertools
import json
import math
import struct
from decimal import Context
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppfdt.noise import GaussianNoise, LaplaceNoise, LocalDPNoise, SampledDPNoise, UniformNoise
from ppfdt.noise._discrete import Geometric, _bernoulli
from ppfdt.noise._repeatable import CellStreams

pytestmark = pytest.mark.filterwarnings("ignore:.*not among (its|the) public")

KEY = bytes(range(32))
JOBS = ["cook", "vet", "zoo"]
IDS = [*range(-100, 100), *(f"Zürich {i}" for i in range(100))]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(len(IDS)) < 0.1, np.nan, rng.normal(5, 4, len(IDS)))
    return pd.DataFrame({"x": x, "job": rng.choice([*JOBS, "other"], len(IDS))})


def words(context, person, value):
    """Yield the 64-bit random words of one cell."""
    message = json.dumps(["ppfdt repeatable noise 1", *context], separators=(",", ":"))
    key = hmac.digest(KEY, message.encode(), "sha256")
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update
    if isinstance(person, int):
        block = struct.pack("<qq", person, 0)
    else:
        block = hashlib.sha256(person.encode()).digest()[:16]
    a, b = struct.unpack("<QQ", aes(block))
    a ^= int.from_bytes(struct.pack("<d", value), "little")
    for t in itertools.count():
        yield int.from_bytes(aes(struct.pack("<QQ", a, (b + t) % 2**64))[:8], "little")


def canonical(x, low, high):
    return min(max(struct.unpack("f", struct.pack("f", x))[0], low), high)


def just_above_exp(e):
    """A multiple of 2**-64 just above exp(-e)."""
    context = Context(prec=60)
    value = Fraction(context.exp(context.divide(-e.numerator, e.denominator)))
    return Fraction(math.ceil(value * 2**64) + 1, 2**64)


def keep_of(e, n, window=1):
    q = just_above_exp(e)
    return math.floor(2**53 * window * (1 - q) / (window * (1 - q) + n * q)) / 2**53


def response(column, person, value, e):
    code = JOBS.index(value) if value in JOBS else -1
    keep = keep_of(e, 3)
    bits = words([column, "response", keep, JOBS], person, code)
    kept = next(bits) >> 11 < keep * 2**53
    uniform = next(w % 2**32 % 3 for w in bits if w % 2**32 < 2**32 // 3 * 3)
    return JOBS[code if kept and code >= 0 else uniform]


def small_uniform(bits, n):
    return next(k for k in (w % 2**16 // (2**16 // n) for w in bits) if k < n)


@pytest.mark.parametrize(
    ("kind", "name", "quantile"),
    [
        (GaussianNoise, "gaussian", NormalDist().inv_cdf),
        (UniformNoise, "uniform", lambda u: 2 * u - 1),
        (LaplaceNoise, "laplace", lambda u: math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u)),
    ],
)
def test_additive_noise_categories_and_labels(table, kind, name, quantile):
    def report(person, x):
        if math.isnan(x):
            return x
        x = canonical(x, 0.0, math.inf)
        word = next(words(["x", name, 0.0, math.inf, 3.0], person, x))
        return x + 3 * quantile(((word >> 12) + 0.5) / 2**52)

    lists = {"categories": {"job": JOBS}, "category_epsilon": 1, "classes": JOBS}
    noise = kind({"x": 3}, bounds={"x": (0, None)}, label_epsilon=2, **lists)
    noisy = noise.perturb(table, key=KEY, ids=IDS)
    rows = list(zip(IDS, table["job"], strict=True))
    np.testing.assert_allclose(noisy["x"], list(map(report, IDS, table["x"])), rtol=0, atol=1e-12)
    assert noisy["job"].tolist() == [response("job", *row, Fraction(1)) for row in rows]
    labels = noise.perturb_labels(table["job"], key=KEY, ids=IDS)
    assert labels.tolist() == [response(None, *row, Fraction(2)) for row in rows]


@pytest.mark.parametrize("epsilon", [3.0, 2.0**-9])  # the second mostly runs past 512 steps
def test_local_privacy(table, epsilon):
    e = Fraction(epsilon) / 2
    steps = math.ceil(64 * e)
    a = just_above_exp(e / steps)
    floors = [(a.numerator**g << 64) // a.denominator**g for g in range(1, 513)]
    prefixes = {floor >> 48 for floor in floors}
    ties = []

    def geometric(bits):
        u = next(bits) % 2**16 << 48
        if u >> 48 in prefixes:
            u |= next(bits) >> 16
            ties.append(u)
        count = sum(u < floor for floor in floors)
        return count + geometric(bits) if count == 512 else count

    def report(person, x):
        share = 0.5 if math.isnan(x) else canonical(x, 0, 10) / 10
        bits = words(["x", "local_dp", 0.0, 10.0, str(e), steps], person, share)
        point = math.floor(share * steps + (next(bits) % 2**32 + 0.5) / 2**32)
        return (point + geometric(bits) - geometric(bits)) * (10 / steps)

    noise = LocalDPNoise(epsilon, {"x": (0, 10)}, categories={"job": JOBS})
    noisy = noise.perturb(table, key=KEY, ids=IDS)
    assert noisy["x"].tolist() == list(map(report, IDS, table["x"]))
    assert ties, "no cell took the longer path"


@pytest.mark.parametrize("sent", [1, 2])
def test_sampled_privacy(table, sent):
    names = ["job", "x", "z"]
    bounds = dict.fromkeys("xz", (0, 10))
    noise = SampledDPNoise(sent, bounds, categories={"job": JOBS}, n_reported=sent)
    bins, reach = map(json.loads(noise.to_json()).get, ["bins", "reach"])
    keep = keep_of(Fraction(1), bins + 2 * reach, 2 * reach + 1)

    def report(name, person, x):
        drawn = names[small_uniform(words([names, "columns", sent + 0.0, sent], person, 0), 3)]
        if (name == drawn) != (sent == 1):  # of two, the column that stays behind is drawn
            return math.nan
        if name == "job":
            return response(name, person, x, Fraction(1))
        b = -1 if math.isnan(x) else min(int(canonical(x, 0, 10) / 10 * bins), bins - 1)
        bits = words([name, "sampled_dp", 0.0, 10.0, bins, reach, keep], person, b)
        kept = next(bits) % 2**16 < int(keep * 2**16) and b >= 0
        near = b + small_uniform(bits, 2 * reach + 1)
        anywhere = small_uniform(bits, bins + 2 * reach)
        return ((near if kept else anywhere) - reach + 0.5) * 10 / bins

    table = table.assign(z=table["x"])
    expected = {name: list(map(report, [name] * len(IDS), IDS, table[name])) for name in table}
    pd.testing.assert_frame_equal(noise.perturb(table, key=KEY, ids=IDS), pd.DataFrame(expected))


def test_known_answers():
    """Never update these: owners hold exports that were made by this derivation."""
    X = [[0.1, 7.0], [2.5, 1e9 + 1], [np.nan, -3.0]]
    ids = [7, "007", 2**64]
    for noise, known in [
        (GaussianNoise(2.0), [-2.438, 7.5432, 2.028, 1000000001.254, np.nan, -0.6626]),
        (UniformNoise(2.0), [2.0967, 6.594, 1.0325, 999999999.2247, np.nan, -1.7769]),
        (LaplaceNoise(2.0), [-1.5209, 6.1461, -3.2395, 999999995.9849, np.nan, -3.7548]),
        (LocalDPNoise(2.0, (0, 8)), [-4.375, 2.0, 1.125, 7.125, 24.0, 0.5]),
        (SampledDPNoise(2.0, (0, 8)), [np.nan, 7.25, np.nan, 7.25, np.nan, 1.25]),
    ]:
        reports = noise.perturb(X, key=KEY, ids=ids).ravel()
        np.testing.assert_allclose(reports, known, rtol=0, atol=1e-4)
    noise = GaussianNoise(1.0, label_epsilon=0.5, classes=list("abc"))
    labels = noise.perturb_labels(["a"] * 24, key=KEY, ids=range(24))
    assert "".join(labels) == "cbbcaacaaaabbcbbcaaaaaaa"

    lists = {"categories": {0: [0.5, 2.0, None]}, "classes": [False, True]}
    noise = GaussianNoise(0, category_epsilon=0.5, label_epsilon=0.5, **lists)
    reports = noise.perturb(np.full((12, 1), 2.0), key=KEY, ids=range(12)).ravel()
    np.testing.assert_array_equal(
        reports, [0.5, 2.0, 2.0, 0.5, 2.0, 0.5, np.nan, 2.0, np.nan, 2.0, 2.0, 2.0]
    )
    labels = noise.perturb_labels([True] * 16, key=KEY, ids=range(16))
    assert labels == [1, 0, 1, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1]


class Script:
    """Stands in for the cipher: cell i's word t is ``scripts[i][t]``, and then there are none."""

    def __init__(self, *scripts):
        self._scripts = scripts
        self.streams = CellStreams(self, np.array([[i, 0] for i in range(len(scripts))], "u8"))

    def update(self, blocks):
        counters = struct.iter_unpack("<QQ", blocks)
        return b"".join(struct.pack("<QQ", self._scripts[i][t], 0) for i, t in counters)


def test_rejections_and_ties_take_further_words_from_their_own_cell_alone():
    top = 2**32 - 1
    assert Script([4], [top, top, 5], [top, 6]).streams.below(3, 3).tolist() == [1, 2, 0]
    streams = Script([top, 30_000], [0], [top, top, 50_000]).streams
    assert streams.below_small(3, 3).tolist() == [1, 0, 2]
    streams = Script([2**15 - 1], [2**15, 2**62], [2**15, 2**63], [2**15 + 1]).streams
    assert _bernoulli(streams, 4, 0.5 + 2**-17).tolist() == [True, True, False, False]

    third = 2**64 // 3  # the bits of 1/3 repeat, so this word ties with it again and again
    tied = [third >> 48, third << 16 & 2**64 - 1, third]
    streams = Script([2**16 - 1], [*tied, third - 1], [0, 0, *tied, third + 1]).streams
    assert Geometric(Fraction(1, 3), thresholds=12).sample(streams, 3).tolist() == [0, 1, 12]
