"""Grow a small tree on each prior's draws, to learn which priors make good trees."""

from dataclasses import replace

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.base import Batch
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import tree_probabilities
from ppfdt._stream import tuning
from ppfdt._stream.blend import blind_draws, of_labels, unsettled
from ppfdt._stream.evidence import TRIPLES, Evidence, faded, log_likelihoods
from ppfdt._stream.settings import Settings
from ppfdt._tree.learn import learn

# Pilots are the same whatever the model's own trees are like.
PILOT = {
    "splitter": "histogram", "linear": True, "criterion": "entropy", "delta": 1e-3, "tau": 0.1,
    "grace_period": 200, "max_depth": None, "class_weight": None, "adapt_to_drift": False,
    "feature_share": 1.0,
}  # fmt: skip
PILOT_BYTES = 2**26


def weigh_priors(
    evidence: Evidence, priors: Priors, settings: Settings, known: Batch, unseen: Batch, key: int
) -> Evidence:
    """Add the evidence of `unseen` rows, which the priors have not been fitted to."""
    frozen, layout = priors.freeze(), priors.layout
    unseen = unseen[np.diff(priors.gaussian.frozen.starts)[unseen.labels] > 0]
    evidence = replace(evidence, piloted=priors.class_rows.sum())
    if not len(unseen) or not len(known):
        return evidence
    draws = blind_draws(frozen, unseen, priors.class_rows, key)
    chances = np.zeros((3, len(unseen)))
    scale = np.where(settings.categorical, 1, 1 / layout.spread)
    for index in (0, 1, 2) if frozen.histogram else (0, 2):
        alone = frozen.only(index)
        pilot = Grower(replace(settings, **PILOT))  # type: ignore[arg-type]
        pilot = Grower(pilot.settings, 0, 2**20, max(1, PILOT_BYTES // pilot.unit_bytes()[1]))
        pilot.plant(layout.centre, scale)
        for count in range(min(max(tuning.PILOT_ROWS // len(known), 1), tuning.MOST_PILOT_PASSES)):
            rows = alone.draw(known, key, -(count + 1) * len(known))
            learn(pilot, rows, known.labels, known.weights, None)
        shares = tree_probabilities([pilot.freeze()], draws.reshape(-1, draws.shape[2]))
        shares = np.ascontiguousarray(shares.T).reshape(settings.classes, len(draws), len(unseen))
        chances[index] = of_labels(shares, unseen.labels)
    # The flat prior's tree is the softest, and so gains most from the scatter of the draws.
    doubt = tuning.FLAT_DOUBT * len(unseen) * unsettled(shares) * TRIPLES[:, 2]
    scores = log_likelihoods(chances) - doubt
    return replace(evidence, shares=faded(evidence.shares, len(unseen), scores))
