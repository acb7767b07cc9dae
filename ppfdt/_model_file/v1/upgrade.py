"""Rename the arrays of format 1, and work out those that it did not store."""

import math
from typing import Any

import numpy as np

from ppfdt._learning.settings import Settings
from ppfdt._model_file.fields import COUNT, Range, Section, finished, whole
from ppfdt._model_file.v1.mixture import MixtureUnits, finish_mixture
from ppfdt._output.container import Arrays, Header, require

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
    """What this does not itself compute with is left for the current reader to check."""
    old, only = header["engine"], header["scoring_only"] is True
    units = MixtureUnits(settings, whole(header["budget"], "block", 8, 1024))
    budget = header["budget"] | {"block": units.size, "histograms": 0, "places": 0}
    budget["pool_bytes"] = budget["pool_bytes"] or 2**62  # histograms had no pool
    header = header | {"budget": budget, "tree_ids": list(settings.tree_ids), "predictor": None}
    if "held.labels" in stored:
        stored["held.weights"] = np.ones(stored["held.labels"].shape)
    if old is None:
        return header, stored

    require(len(old["trees"]) == len(settings.tree_ids), "it has the wrong number of trees")
    evidence = Section(stored, "engine").take("evidence", "float64", (3,), COUNT)
    arrays = moved(stored, "engine", "predictor")
    shifts = []
    for index, sizes in enumerate(old["trees"]):
        made, shift = finish_tree(Section(dict(stored), f"tree{index}"), sizes, settings)
        arrays |= finished(f"tree{index}", made)
        shifts.append(shift)
        for name, array in moved(stored, f"tree{index}", "").items():
            if name[1:] in PREDICTING:
                arrays[f"tree{index}{name}"] = array
            elif not only:
                arrays[f"grower{index}.{RENAMED.get(name[1:], name[1:])}"] = array
        if not only:
            arrays[f"grower{index}.on_trial"] = np.zeros_like(made["verdict"])
    trees = [sizes | {"places": 0} for sizes in old["trees"]]
    predictor = {"rows": old["position"], "events": old["events"], "trees": trees}
    predictor |= {"mixture": None, "quadratic": False}
    engine: Header = {"slots": [sizes["slots"] for sizes in old["trees"]], "prior": None}
    engine["unit"] = 1.0

    if settings.restored:
        record, section = old["restoration"], Section(stored, "restoration")
        components = whole(record, "components", 1, 1024 * settings.classes)
        predictor["mixture"] = {"components": components, "block": units.size, "histograms": 0}
        seen = section.take("seen", "float64", (settings.classes,), COUNT)
        arrays |= finish_mixture(units, section, Section(stored, "mixture"), components)
        covers = not np.delete(seen, arrays["mixture.owner"]).any()
        tilt = np.clip(np.sum(shifts, axis=0, dtype=float) / len(shifts), -30, 30)
        arrays["predictor.shares"], arrays["predictor.sharpness"] = np.eye(3)[0], np.ones(2)
        arrays["predictor.weights"] = blend(settings, units.signal_share, seen, covers, evidence)
        arrays["predictor.class_priors"], arrays["predictor.doubt"] = seen + 0.1, np.zeros(1)
        arrays["predictor.class_factors"] = arrays["tree0.class_weights"] * np.exp(tilt)
        if not only:
            engine["prior"] = {"oldest": record["epoch"], "summed": record["absorbed"]}
            fitted = section.take("modelled", "float64", seen.shape, COUNT)
            arrays |= {"prior.class_rows": seen, "prior.fitted_rows": fitted}
            arrays |= moved(stored, "restoration", "prior") | moved(stored, "running", "prior")
            arrays["prior.window_repeats"] = np.ones(arrays["prior.window_labels"].shape, np.uint8)
    return header | {"predictor": predictor, "engine": None if only else engine}, arrays | stored


def moved(stored: Arrays, prefix: str, new: str) -> Arrays:
    names = [name for name in stored if name.startswith(f"{prefix}.")]
    return {new + name.removeprefix(prefix): stored.pop(name) for name in names}


def finish_tree(section: Section, sizes: Any, settings: Settings) -> tuple[Arrays, np.ndarray]:
    """Give the arrays that format 1 lacked, and the shift of each class's logit."""
    nodes, classes = (whole(sizes, "nodes", 1, 2**31),), (settings.classes,)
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
    made = {
        "class_weights": weights,
        "bias": bias,
        "uses_model": (settings.linear & (lead > -4)).astype(np.uint8),
        "verdict": verdicts(section, nodes, whole(sizes, "clock", 0, 2**53), settings),
    }
    return made, shift


def verdicts(section: Section, nodes: tuple[int], clock: int, settings: Settings) -> np.ndarray:
    """Repeat each node's last split check, from the gains that it recorded."""
    rows = section.take("checked", "int64", nodes, COUNT)
    gain, second = (section.take(name, "float64", nodes, COUNT) for name in ("gain", "runner_up"))
    is_split = section.take("left", "int32", nodes, Range(0, nodes[0] - 1)) != np.arange(*nodes)
    gain_range = 1 if settings.criterion == "gini" else math.log2(settings.classes)
    bound = gain_range * np.sqrt(-math.log(settings.delta) / 2 / np.maximum(rows, 1))
    wait = (settings.splitter != "bst") * (clock / 256 if settings.linear else 2 * clock**0.5)
    close = gain - second <= bound
    cases = is_split, rows == 0, gain <= 0, close & (bound >= settings.tau), close & (rows < wait)
    return np.select(cases, [5, 0, 1, 2, 3], 4).astype(np.uint8)


def blend(
    settings: Settings, signal: float, seen: np.ndarray, covers: bool, evidence: np.ndarray
) -> np.ndarray:
    """Give the members' weights, by the rules of format 1."""
    rows, right, wrong = evidence
    proven = right - wrong > 0.005 * rows + 2 * math.sqrt(right + wrong)
    is_short = seen.sum() * min(2 * signal, 1) ** 2 < 2**18
    trust = signal**4 / 2 if covers else 1.0
    trust *= trust >= 0.05
    votes = settings.linear and covers and (proven or is_short)
    trees = np.array([[1 - 0.5 * votes, 1], [trust, max(trust, 0.5)]])
    return np.stack([trees, 1 - trees, 0 * trees], axis=2)
