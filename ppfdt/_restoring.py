"""Learn the priors of some rows at hand, for `Restorer` and the audit."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppfdt import _model_file
from ppfdt._input.checks import draw_seed
from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._learning.engine import Engine
from ppfdt._learning.learner import Learner
from ppfdt._learning.plan import plan
from ppfdt._learning.settings import Settings, with_public_classes
from ppfdt._priors.base import Batch
from ppfdt._priors.frozen import FrozenPriors
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel

CHUNK_ROWS = 2**14

# Purposes, from which `Settings.key` derives independent random keys
DRAWS = 0
ORDER = 1
CLASSES = 2


def prepare(
    X: Any, y: Any, schema: Schema, noise: Noise | None, random_state: Any
) -> tuple[Learner, Batch]:
    """Give a learner that has seen no row, and the rows as a checked batch for it."""
    labels = with_public_classes(noise, Labels.infer(y))
    _, rows = schema.extend(X)
    chosen = {"noise": noise, "max_memory_mb": None}
    given = _model_file.completed(chosen, _model_file.FIXED["tree"])
    learner = Learner.create(given, schema, labels, draw_seed(random_state))
    codes = labels.encode(y, len(rows))
    learner.check(schema, labels, rows, codes)
    return learner, learner.batch_of(rows, codes, None)


def learn_priors(settings: Settings, batch: Batch) -> FrozenPriors | None:
    """Fit the priors to all the rows, or give None if the rows have no noise to undo.

    The rows are shuffled and streamed through an engine that has no trees.
    """
    if not settings.restored:
        return None
    budget = plan(settings)
    order = np.random.default_rng(settings.key(ORDER)).permutation(len(batch))
    without_trees = replace(settings, tree_ids=())
    engine = Engine.start(without_trees, budget, batch[order[: budget.warm_up]], 1)
    for start in range(engine.position, len(batch), CHUNK_ROWS):
        engine.learn(batch[order[start : start + CHUNK_ROWS]], 1)
    return engine.source.final_priors(engine.trees, engine.position)


def posterior_means(
    W: np.ndarray, channel: Channel, y: Any = None, *, random_state: Any = None
) -> np.ndarray:
    """Give the expected original of each noisy row in W, using its label if there is one."""
    y = np.zeros(len(W), int) if y is None else y
    learner, batch = prepare(W, y, Schema.infer(W), None, random_state)
    settings = replace(learner.settings, channel=channel, restored=True)
    batch.channel = channel
    priors = learn_priors(settings, batch)
    means = W.astype(np.float64)
    if not priors:
        return means
    chunk_rows = max(1, CHUNK_ROWS * 64 // (64 + settings.classes))  # fewer under many classes
    for start in range(0, len(batch), chunk_rows):
        chunk = batch[start : start + chunk_rows]
        one_hot = 1.0 * (chunk.labels[:, None] == np.arange(settings.classes))
        class_posteriors = {0: one_hot, 1: one_hot}  # for the Gaussians and the histograms
        sample = priors.layout.project(chunk.rows)
        means[start : start + chunk_rows] = priors.expected(chunk.rows, sample, class_posteriors)
    return means
