"""A model of noisy counts: its finished tables, and the sums of the counts that it learns from."""

from typing import Any

import numpy as np

from ppfdt._learning.budget import Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources.counted import Counted, grid_for
from ppfdt._learning.sources.mixture import Fitted
from ppfdt._model_file.fields import COUNT, FLAG, MOST_ROWS, Range, Section, finished, whole
from ppfdt._output.container import Arrays, Header, require
from ppfdt._priors.counted.additive import Additive
from ppfdt._priors.counted.mixture import CountedMixture
from ppfdt._priors.counted.model import CountModel
from ppfdt._priors.counted.totals import Group, Totals
from ppfdt._priors.counted.tuning import MOST_GROUPS
from ppfdt._priors.sampled.mixture import SampledPriors
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise._count_plan import MOST_PAIRS, bins_of_columns
from ppfdt.noise._noisy_counts import read_plan

EFFECT = Range(-1e9, 1e9)
ID_BYTES = 16


def write_mixtures(priors: SampledPriors) -> tuple[Header, Arrays]:
    assert isinstance(priors.histogram, CountedMixture)
    model = priors.histogram.model
    own = {"shares": model.shares, "weights": model.weights, **model.additive._asdict()}
    own |= {
        name: np.array([getattr(model, name)]) for name in ("mixture_weight", "trust", "caution")
    }
    return {"per_class": model.weights.shape[1]}, finished("counted", own)


def read_mixtures(settings: Settings, record: Any, stored: Arrays) -> SampledPriors:
    of_draws = Section(stored, "predictor").take("shares", "float64", (3,), FLAG)
    require(of_draws.tolist() == [0, 1, 0], "it draws from priors that it lacks")
    take = Section(stored, "counted").take
    n_places = int(bins_of_columns(settings.channel).sum())
    shape = settings.classes, whole(record, "per_class", 1, 1024)
    model = CountModel(
        take("shares", "float32", (n_places, *shape), Range(0, 1.001)),
        take("weights", "float32", shape, Range(1e-30, 1.001)),
        Additive(
            take("effects", "float64", (n_places, settings.classes), EFFECT),
            take("intercepts", "float64", (settings.classes,), EFFECT),
        ),
        take("mixture_weight", "float64", (1,), FLAG).item(),
        take("trust", "float64", (1,), FLAG).item(),
        take("caution", "float64", (1,), Range(1, 1e9)).item(),
    )
    return SampledPriors.of(CountedMixture(grid_for(settings), model))


def write(source: Counted, position: int) -> tuple[Header, Arrays]:
    totals = source.totals
    levels, cells, variances = map(np.array, zip(*totals.groups, strict=True))
    ids = np.frombuffer(bytes.fromhex("".join(sorted(totals.ids))), np.uint8)
    own = {"pairs": totals.plan.pairs, "levels": levels, "cells": cells, "variances": variances}
    record = {"pairs": len(totals.plan.pairs), "groups": len(levels), "releases": len(totals.ids)}
    return record, finished("totals", own | {"ids": ids.reshape(-1, ID_BYTES)})


def read(
    settings: Settings, budget: Budget, predictor: Predictor, header: Any, stored: Arrays
) -> Counted:
    assert isinstance(predictor.priors, SampledPriors)
    record, take = header["prior"], Section(stored, "totals").take
    pairs = take("pairs", "int32", (whole(record, "pairs", 0, MOST_PAIRS), 2), COUNT)
    plan = read_plan(settings.channel, settings.classes, pairs)
    n_groups = whole(record, "groups", 1, MOST_GROUPS)
    shape = n_groups, settings.classes, int(plan.starts[-1]) // settings.classes
    levels = take("levels", "int64", (n_groups,), Range(-64, 64))
    require((np.diff(levels) > 0).all(), "its groups of counts are out of order")
    cells = take("cells", "int64", shape, Range(-MOST_ROWS, MOST_ROWS))
    variances = take("variances", "float64", (n_groups, len(plan.sizes)), Range(1e-6, 1e30))
    ids = take("ids", "uint8", (whole(record, "releases", 1, MOST_ROWS), ID_BYTES), COUNT)
    groups = tuple(map(Group, levels.tolist(), cells, variances))
    totals = Totals(plan, groups, frozenset(own.tobytes().hex() for own in ids))
    fitted = Fitted(predictor.priors.histogram, predictor.blend.class_priors)
    return Counted(settings, budget, totals, fitted)
