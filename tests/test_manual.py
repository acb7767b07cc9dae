"""Hold the manual's known answers and quoted messages to the library."""

import json
import math
import random
import re
import warnings
from collections import Counter
from decimal import Context
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from ppfdt import CountDPNoise, GaussianNoise, Noise, PPFDTClassifier, SampledDPNoise, load
from ppfdt.cli import main
from ppfdt.noise._discrete import decay_bound, keep_probability

DOCS = Path(__file__).parent.parent / "docs"
FORMAT_PAGE = (DOCS / "sampled-reports.md").read_text(encoding="utf-8")
NOISE_FILE = re.search(r"(?s)```json\n(.*?)```", FORMAT_PAGE)[1]
LABEL = "health"


class Client:
    """A sender of sampled reports that follows the page, and uses none of the library's code."""

    def __init__(self, noise_file):
        self.noise = json.loads(noise_file)
        self.lists = {entry["column"]: entry["values"] for entry in self.noise["categories"]}
        self.features = [*self.noise["bounds"], *self.lists]
        self.lists[LABEL] = self.noise["classes"]

    def settings(self, column):
        """Give the page's e, n and v."""
        budget = Fraction(self.noise["epsilon"]) / self.noise["n_reported"]
        if column == LABEL:
            budget = Fraction(self.noise["label_epsilon"])
        if column in self.lists:
            return budget, len(self.lists[column]), 1
        reach = self.noise["reach"]
        return budget, self.noise["bins"] + 2 * reach, 2 * reach + 1

    def thresholds(self, column):
        """Give the page's Q and P."""
        e, n, v = self.settings(column)
        digits = Context(prec=50)
        decay = digits.exp(digits.divide(-e.numerator, e.denominator))
        Q = math.ceil(Fraction(decay) * 2**64) + 1
        return Q, 2**53 * v * (2**64 - Q) // (v * (2**64 - Q) + n * Q)

    def respond(self, column, value, U, W, A):
        """Give one value's report from its three draws."""
        is_kept = self.thresholds(column)[1] > U
        if column in self.lists:
            listed = self.lists[column]
            entry = value if value in listed else None
            return listed[listed.index(entry) + W if is_kept and entry in listed else A]
        low, high = self.noise["bounds"][column]
        step = (high - low) / self.noise["bins"]
        cell = A
        if is_kept and value is not None:
            cell = math.floor(min(max((value - low) / step, 0), self.noise["bins"] - 1)) + W
        return low + (cell + 0.5 - self.noise["reach"]) * step

    def report(self, row, generator):
        sent = {}
        for column in [*generator.sample(self.features, self.noise["n_reported"]), LABEL]:
            _, n, v = self.settings(column)
            draws = [generator.randrange(size) for size in (2**53, v, n)]
            sent[column] = self.respond(column, row[column], *draws)
        return {column: value for column, value in sent.items() if value is not None}


def known_answers(header):
    """Give the rows of the page's table that has this header: a column's name, then JSON values."""
    table = FORMAT_PAGE.split(header)[1].split("\n\n")[0]
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert rows
    return [(column, *map(json.loads, cells)) for column, *cells in rows]


@pytest.mark.parametrize(("column", "Q", "P"), known_answers("| column | Q | P |"))
def test_the_known_thresholds_are_the_clients_and_the_librarys(column, Q, P):
    client = Client(NOISE_FILE)
    assert client.thresholds(column) == (Q, P)
    e, n, v = client.settings(column)
    assert decay_bound(e) * 2**64 == Q
    assert keep_probability(e, n, v) * 2**53 == P


@pytest.mark.parametrize("answer", known_answers("| column | value | U | W | A | report |"))
def test_the_client_gives_the_known_reports(answer):
    *arguments, expected = answer
    assert Client(NOISE_FILE).respond(*arguments) == expected


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the seed, and of the odd values
@pytest.mark.parametrize(
    "row",
    [
        {"age": 37, "income": None, "smoker": "daily", LABEL: None},
        {"age": 24, "income": 160_000, "smoker": "yes", LABEL: "ill"},
        {"age": 200, "income": -1, "smoker": None, LABEL: "well"},
    ],
)
def test_the_client_and_the_library_send_a_row_by_the_same_law(row):
    n_rows = 6000
    client = Client(NOISE_FILE)
    generator = random.Random(0)
    from_client = pd.DataFrame([client.report(row, generator) for _ in range(n_rows)])

    # A table of nothing but odd rows would be refused, so two in three are ordinary ones.
    fillers = [
        {"age": 50, "income": 50_000, "smoker": "no", LABEL: label} for label in ("ill", "well")
    ]
    table = pd.DataFrame([row, *fillers] * n_rows)
    noise = Noise.from_json(NOISE_FILE)
    from_library = noise.perturb(table.drop(columns=LABEL), random_state=0)
    from_library[LABEL] = noise.perturb_labels(table[LABEL], random_state=0)

    for column in row:
        ours = Counter(from_client[column].astype(object).fillna("absent"))
        theirs = Counter(from_library[column][::3].astype(object).fillna("absent"))
        assert ours.keys() == theirs.keys()
        counts = [[ours[value], theirs[value]] for value in ours]
        assert chi2_contingency(counts).pvalue > 0.001


def test_the_pages_command_learns_from_the_clients_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = Client(NOISE_FILE)
    generator = random.Random(0)
    table = pd.DataFrame({"age": np.random.default_rng(0).uniform(20, 84, 4000), "income": 5e4})
    table["smoker"] = ["no", "yes", None, "no"] * 1000
    table[LABEL] = np.where(table["age"] > 52, "ill", "well")
    reports = [client.report(row, generator) for row in table.to_dict("records")]
    Path("reports.jsonl").write_text("".join(json.dumps(sent) + "\n" for sent in reports))
    Path("noise.json").write_text(NOISE_FILE)

    with pytest.raises(SystemExit) as stop:
        main(re.search(r"`ppfdt (train .*?)`", FORMAT_PAGE)[1].split())
    assert not stop.value.code
    assert load("model.ppfdt").score(table, table[LABEL]) > 0.9


def message_of(mistake):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        with pytest.raises((ValueError, TypeError, UserWarning)) as caught:
            mistake()
    return str(caught.value)


def test_the_page_of_errors_quotes_real_messages(tmp_path):
    X = pd.DataFrame({"age": np.random.default_rng(0).uniform(20, 80, 1000)})
    y = (X["age"] > 50).to_numpy(int)
    bounds = {"age": (20, 80)}
    additive = GaussianNoise({"age": 5.0})
    sampled = SampledDPNoise(1.0, bounds)
    private_labels = SampledDPNoise(1.0, bounds, label_epsilon=1.0, classes=[0, 1])
    counting = CountDPNoise(0.001, bounds, classes=[0, 1])
    with pytest.warns(UserWarning, match="seed"):
        counts = counting.perturb_counts(X[:20], y[:20], random_state=0)
    reports = sampled.perturb(X)
    model = PPFDTClassifier().fit(X, y)
    path = tmp_path / "model.ppfdt"
    model.save(path, scoring_only=True)
    saved = path.read_bytes()

    def load_bytes(content):
        path.write_bytes(content)
        return load(path)

    mistakes = [  # in the page's order
        lambda: additive.perturb(X.assign(town="York")),
        lambda: sampled.perturb(X.assign(debt=1.5)),
        lambda: sampled.perturb(X * 365),
        lambda: additive.perturb(X.rename_axis("id")),
        lambda: private_labels.perturb_labels(np.sort(y)),
        lambda: counting.perturb(X),
        lambda: PPFDTClassifier(sampled).fit(X, y),
        lambda: PPFDTClassifier(additive).fit(X / 100, y),
        lambda: PPFDTClassifier().partial_fit(X, y + 1, classes=[0, 1]),
        lambda: PPFDTClassifier().fit(X, y).set_params(tau=0.3).partial_fit(X, y),
        lambda: PPFDTClassifier(max_memory_mb=0.001).fit(X, y),
        lambda: PPFDTClassifier().fit([counts, counts]),
        lambda: PPFDTClassifier().fit(counts),
        lambda: model.predict(X.rename(columns={"age": "years"})),
        lambda: model.predict(X * np.inf),
        lambda: PPFDTClassifier(sampled).fit(reports, y).predict(reports, perturbed=False),
        lambda: load_bytes(saved).partial_fit(X, y),
        lambda: load_bytes(b"age,label\n" * 10),
        lambda: load_bytes(saved[:-1]),
        lambda: load_bytes(saved + b"\0"),
        lambda: load_bytes(saved[:8] + (99).to_bytes(4, "little") + saved[12:]),
    ]
    quotes = re.findall(r"(?m)^- `(.+?)`:", (DOCS / "errors.md").read_text(encoding="utf-8"))
    for quote, mistake in zip(quotes, mistakes, strict=True):
        assert quote in message_of(mistake)
