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

CHUNK = 2**14
DRAWS, ORDER, CLASSES = range(3)  # purposes of random keys


def prepare(
    X: Any, y: Any, schema: Schema, noise: Noise | None, random_state: Any
) -> tuple[Learner, Batch]:
    """Give a learner that has seen no row, and the rows as it would take them."""
    labels, rows = with_public_classes(noise, Labels.infer(y)), schema.extend(X)[1]
    given = _model_file.completed(
        {"noise": noise, "max_memory_mb": None}, _model_file.FIXED["tree"]
    )
    learner = Learner.create(given, schema, labels, draw_seed(random_state))
    codes = labels.encode(y, len(rows))
    learner.check(schema, labels, rows, codes)
    return learner, learner.batch_of(rows, codes, None)


def learn_priors(settings: Settings, batch: Batch) -> FrozenPriors | None:
    """Stream the rows through an engine without trees, shuffled, since they are all at hand."""
    if not settings.restored:
        return None
    budget, random = plan(settings), np.random.default_rng(settings.key(ORDER))
    order = random.permutation(len(batch))
    engine = Engine.start(replace(settings, tree_ids=()), budget, batch[order[: budget.warm_up]], 1)
    for at in range(engine.position, len(batch), CHUNK):
        engine.learn(batch[order[at : at + CHUNK]], 1)
    return engine.source.final_priors(engine.trees, engine.position)


def posterior_means(
    W: np.ndarray, channel: Channel, y: Any = None, *, random_state: Any = None
) -> np.ndarray:
    """Give each noisy row's expected original, using its label if there is one."""
    y = np.zeros(len(W), int) if y is None else y
    learner, batch = prepare(W, y, Schema.infer(W), None, random_state)
    settings, batch.channel = replace(learner.settings, channel=channel, restored=True), channel
    priors, means = learn_priors(settings, batch), W.astype(np.float64)
    if not priors:
        return means
    size = max(1, CHUNK * 64 // (64 + settings.classes))
    for at in range(0, len(batch), size):
        piece = batch[at : at + size]
        known = 1.0 * (piece.labels[:, None] == np.arange(settings.classes))
        sample = priors.layout.project(piece.rows)
        means[at : at + size] = priors.expected(piece.rows, sample, dict.fromkeys((0, 1), known))
    return means
