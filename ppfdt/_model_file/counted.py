"""Store a model of noisy counts: its fitted mixture, and the summed counts that it learns from."""

from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.counted import Counted
from ppfdt._learning.sources.mixture import Fitted, grid_for
from ppfdt._model_file.fields import (
    COUNT,
    FLAG,
    MAX_ROWS,
    Range,
    Section,
    in_section,
    read_integer,
)
from ppfdt._model_file.sampled import check_histograms_alone
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.counted.additive import Additive
from ppfdt._priors.counted.mixture import CountedMixture
from ppfdt._priors.counted.model import CountModel
from ppfdt._priors.counted.totals import Group, Totals
from ppfdt._priors.counted.tuning import MAX_GROUPS
from ppfdt._priors.sampled.mixture import SampledPriors
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise._count_plan import MAX_PAIRS, bins_of_columns
from ppfdt.noise._noisy_counts import read_plan

EFFECT = Range(-1e9, 1e9)
ID_BYTES = 16


def write_mixtures(priors: SampledPriors) -> tuple[Header, Arrays]:
    assert isinstance(priors.histogram, CountedMixture)
    model = priors.histogram.model
    arrays = {
        "shares": model.shares,
        "weights": model.weights,
        "effects": model.additive.effects,
        "intercepts": model.additive.intercepts,
        "mixture_weight": np.array([model.mixture_weight]),
        "trust": np.array([model.trust]),
        "caution": np.array([model.caution]),
    }
    return {"per_class": model.weights.shape[1]}, in_section("counted", arrays)


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> SampledPriors:
    check_histograms_alone(stored)
    section = Section(stored, "counted")
    n_bins = int(bins_of_columns(settings.channel).sum())  # of all the columns
    components = settings.classes, read_integer(record, "per_class", 1, 1024)
    shares = section.take("shares", "float32", (n_bins, *components), Range(0, 1.001))
    weights = section.take("weights", "float32", components, Range(1e-30, 1.001))
    effects = section.take("effects", "float64", (n_bins, settings.classes), EFFECT)
    intercepts = section.take("intercepts", "float64", (settings.classes,), EFFECT)
    model = CountModel(
        shares,
        weights,
        Additive(effects, intercepts),
        section.take_number("mixture_weight", FLAG),
        section.take_number("trust", FLAG),
        section.take_number("caution", Range(1, 1e9)),
    )
    return SampledPriors.of(CountedMixture(grid_for(settings), model))


def write(source: Counted, position: int) -> tuple[Header, Arrays]:
    totals = source.totals
    levels, cells, variances = map(np.array, zip(*totals.groups, strict=True))
    id_bytes = bytes.fromhex("".join(sorted(totals.ids)))
    arrays = {
        "pairs": totals.plan.pairs,
        "levels": levels,
        "cells": cells,
        "variances": variances,
        "ids": np.frombuffer(id_bytes, np.uint8).reshape(-1, ID_BYTES),
    }
    record = {"pairs": len(totals.plan.pairs), "groups": len(levels), "releases": len(totals.ids)}
    return record, in_section("totals", arrays)


def read(
    settings: Settings, budget: Budget, predictor: Predictor, header: Any, stored: Arrays
) -> Counted:
    assert isinstance(predictor.priors, SampledPriors)
    record = header["prior"]
    section = Section(stored, "totals")
    n_pairs = read_integer(record, "pairs", 0, MAX_PAIRS)
    pairs = section.take("pairs", "int32", (n_pairs, 2), COUNT)
    plan = read_plan(settings.channel, settings.classes, pairs)

    n_groups = read_integer(record, "groups", 1, MAX_GROUPS)
    levels = section.take("levels", "int64", (n_groups,), Range(-64, 64))
    require((np.diff(levels) > 0).all(), "its groups of counts are out of order")
    shape = n_groups, settings.classes, int(plan.starts[-1]) // settings.classes
    cells = section.take("cells", "int64", shape, Range(-MAX_ROWS, MAX_ROWS))
    variances = section.take("variances", "float64", (n_groups, len(plan.sizes)), Range(1e-6, 1e30))
    groups = tuple(map(Group, levels.tolist(), cells, variances))

    n_releases = read_integer(record, "releases", 1, MAX_ROWS)
    ids = section.take("ids", "uint8", (n_releases, ID_BYTES), COUNT)
    totals = Totals(plan, groups, frozenset(id_bytes.tobytes().hex() for id_bytes in ids))
    fitted = Fitted(predictor.priors.histogram, predictor.blend.class_priors)
    return Counted(settings, budget, totals, fitted)
