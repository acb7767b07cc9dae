"""Rename the arrays of format 1, and work out those that it did not store."""

import math
from typing import Any

import numpy as np

from ppfdt._learning.settings import Settings
from ppfdt._model_file.fields import COUNT, Range, Section, in_section, read_integer
from ppfdt._model_file.v1.mixture import MixtureUnits, finish_mixture
from ppfdt._output.container import Arrays, Header, require

# A tree's arrays that stay with the tree. The others go to its grower, some under new names.
PREDICTING = (
    "left", "feature", "cuts", "missing_right", "members", "class_counts", "majority", "centre",
    "scale", "weights", "category_weights", "depth", "since", "gain", "input_limits",
)  # fmt: skip
RENAMED = {
    "started": "opened", "seen": "rows", "checked": "last_check", "due": "next_check",
    "first_label": "only_label", "working": "iterates", "category_working": "category_iterates",
    "energy": "squared_gradients", "lead": "advantage", "tilt": "prior_shift",
}  # fmt: skip


def upgrade(header: Header, stored: Arrays, settings: Settings) -> tuple[Header, Arrays]:
    """Give the contents in format 2. Only the arrays that it computes with are checked."""
    old = header["engine"]
    scoring_only = header["scoring_only"] is True
    units = MixtureUnits(settings, read_integer(header["budget"], "block", 8, 1024))
    budget = header["budget"] | {"block": units.size, "histograms": 0, "places": 0}
    budget["pool_bytes"] = budget["pool_bytes"] or 2**62  # histograms had no pool
    header = header | {"budget": budget, "tree_ids": list(settings.tree_ids), "predictor": None}
    if "held.labels" in stored:
        stored["held.weights"] = np.ones(stored["held.labels"].shape)
    if old is None:
        return header, stored

    require(len(old["trees"]) == len(settings.tree_ids), "it has the wrong number of trees")
    evidence = Section(stored, "engine").take("evidence", "float64", (3,), COUNT)
    arrays = moved(stored, "engine.", "predictor.")
    shifts = []
    for index, sizes in enumerate(old["trees"]):
        new_arrays, shift = finish_tree(Section(dict(stored), f"tree{index}"), sizes, settings)
        arrays |= in_section(f"tree{index}", new_arrays)
        shifts.append(shift)
        for name, array in moved(stored, f"tree{index}.", "").items():
            if name in PREDICTING:
                arrays[f"tree{index}.{name}"] = array
            elif not scoring_only:
                arrays[f"grower{index}.{RENAMED.get(name, name)}"] = array
        if not scoring_only:
            arrays[f"grower{index}.on_trial"] = np.zeros_like(new_arrays["verdict"])
    predictor = {
        "rows": old["position"],
        "events": old["events"],
        "trees": [sizes | {"places": 0} for sizes in old["trees"]],
        "mixture": None,
        "quadratic": False,
    }
    slots = [sizes["slots"] for sizes in old["trees"]]
    engine: Header = {"slots": slots, "prior": None, "unit": 1.0}

    if settings.restored:
        record = old["restoration"]
        section = Section(stored, "restoration")
        components = read_integer(record, "components", 1, 1024 * settings.classes)
        predictor["mixture"] = {"components": components, "block": units.size, "histograms": 0}
        class_rows = section.take("seen", "float64", (settings.classes,), COUNT)
        arrays |= finish_mixture(units, section, Section(stored, "mixture"), components)
        has_every_class = not np.delete(class_rows, arrays["mixture.owner"]).any()
        tilt = np.clip(np.sum(shifts, axis=0, dtype=float) / len(shifts), -30, 30)
        arrays["predictor.shares"] = np.array([1.0, 0, 0])  # every draw is from the Gaussians
        arrays["predictor.sharpness"] = np.ones(2)
        arrays["predictor.weights"] = blend(
            settings, units.signal_share, class_rows, has_every_class, evidence
        )
        arrays["predictor.class_priors"] = class_rows + 0.1
        arrays["predictor.doubt"] = np.zeros(1)
        arrays["predictor.class_factors"] = arrays["tree0.class_weights"] * np.exp(tilt)
        if not scoring_only:
            engine["prior"] = {"oldest": record["epoch"], "summed": record["absorbed"]}
            fitted = section.take("modelled", "float64", class_rows.shape, COUNT)
            arrays |= {"prior.class_rows": class_rows, "prior.fitted_rows": fitted}
            arrays |= moved(stored, "restoration.", "prior.") | moved(stored, "running.", "prior.")
            arrays["prior.window_repeats"] = np.ones(arrays["prior.window_labels"].shape, np.uint8)
    header |= {"predictor": predictor, "engine": None if scoring_only else engine}
    return header, arrays | stored


def moved(stored: Arrays, prefix: str, new: str) -> Arrays:
    """Remove the arrays whose names have a prefix, and give them with a new one in its place."""
    names = [name for name in stored if name.startswith(prefix)]
    return {new + name.removeprefix(prefix): stored.pop(name) for name in names}


def finish_tree(section: Section, sizes: Any, settings: Settings) -> tuple[Arrays, np.ndarray]:
    """Give the arrays that format 1 lacked, and the shift of each class's logit."""
    nodes = (read_integer(sizes, "nodes", 1, 2**31),)
    classes = (settings.classes,)
    totals = section.take("class_totals", "float64", classes, COUNT)
    section.require((totals == 0) | (totals > 1e-9), "a class has a sliver of a row")
    shift = section.take("tilt", "float32", classes, Range(-1e3, 1e3))
    if settings.class_weight == "balanced":
        rows = max(totals.sum(), 1)
        weights = rows / settings.classes / np.where(totals > 0, totals, rows)
    else:
        weights = np.array(settings.class_weight or np.ones(classes))
    known = (weights > 0) & (totals > 0)
    bias = np.where(known, np.log(np.where(known, weights, 1)) + shift, -30).astype(np.float32)
    lead = section.take("lead", "float32", nodes, Range(-1e6, 1e6))
    new_arrays = {
        "class_weights": weights,
        "bias": bias,
        "uses_model": (settings.linear & (lead > -4)).astype(np.uint8),
        "verdict": verdicts(section, nodes, read_integer(sizes, "clock", 0, 2**53), settings),
    }
    return new_arrays, shift


def verdicts(section: Section, nodes: tuple[int], clock: int, settings: Settings) -> np.ndarray:
    """Repeat each node's last split check, from the gains that it recorded."""
    rows = section.take("checked", "int64", nodes, COUNT)
    gain = section.take("gain", "float64", nodes, COUNT)
    runner_up = section.take("runner_up", "float64", nodes, COUNT)
    is_split = section.take("left", "int32", nodes, Range(0, nodes[0] - 1)) != np.arange(*nodes)
    gain_range = 1 if settings.criterion == "gini" else math.log2(settings.classes)
    bound = gain_range * np.sqrt(-math.log(settings.delta) / 2 / np.maximum(rows, 1))
    tie_rows = clock / 256 if settings.linear else 2 * clock**0.5
    if settings.splitter == "bst":
        tie_rows = 0
    close = gain - runner_up <= bound
    cases = {  # by the verdict's code. The first that holds counts
        5: is_split,
        0: rows == 0,  # not yet checked
        1: gain <= 0,
        2: close & (bound >= settings.tau),
        3: close & (rows < tie_rows),
    }
    weak_gain = 4
    return np.select(list(cases.values()), list(cases), weak_gain).astype(np.uint8)


def blend(
    settings: Settings,
    signal: float,
    class_rows: np.ndarray,
    has_every_class: bool,
    evidence: np.ndarray,
) -> np.ndarray:
    """Give the members' weights, by the rules of format 1."""
    rows, right, wrong = evidence
    proven = right - wrong > 0.005 * rows + 2 * math.sqrt(right + wrong)
    is_short = class_rows.sum() * min(2 * signal, 1) ** 2 < 2**18
    trust = signal**4 / 2 if has_every_class else 1.0
    trust *= trust >= 0.05
    votes = settings.linear and has_every_class and (proven or is_short)
    trees = np.array([[1 - 0.5 * votes, 1], [trust, max(trust, 0.5)]])
    return np.stack([trees, 1 - trees, 0 * trees], axis=2)
