"""Make a predictor for rows whose noise is not the one that it has learnt from."""

from dataclasses import replace

import numpy as np

from ppfdt._priors.foreign import priors_through
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._scoring.predictor import Predictor
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Channel

TREE_TRUST = 4  # the power of the signal's share, as which the trees' weight falls


def facing(
    predictor: Predictor, channel: Channel, categorical: np.ndarray, offsets: np.ndarray | None
) -> Predictor:
    """Give a predictor whose noisy rows come through `channel`.

    `offsets` shift the cuts under the threshold rule. Without them or priors, a report is taken
    for its original.
    """
    if not predictor.priors:
        if offsets is None:
            return predictor
        trees = [shifted(tree, categorical, offsets) for tree in predictor.trees]
        return replace(predictor, trees=trees)
    priors, blend = priors_through(predictor.priors, channel), predictor.blend
    own = predictor.priors.layout.channel
    signal = own.signal_variance(predictor.stream_stats.spread)
    learnt, wanted = own.signal_share(signal), channel.signal_share(signal)
    # The blend was learnt for no noise and for its own. Between them it is interpolated.
    cleaner = np.clip((wanted - learnt) / (1 - learnt + 1e-9), 0, 1)
    between = np.array([cleaner, 1 - cleaner])
    weights, power = np.tensordot(between, blend.weights, 1), between @ blend.sharpness
    # Trees answer for the expected original, so they are overconfident under stronger noise.
    lost = weights[:, 0] * (1 - min(wanted / learnt, 1) ** TREE_TRUST)
    weights[:, 0] -= lost
    weights[:, 1 if priors.gaussian else 2] += lost
    if priors.histogram and (channel.sampling or not priors.gaussian):
        weights[:] = 0, 0, 1
    if isinstance(priors.histogram, SampledMixture):
        priors.histogram.report_temperature = priors.histogram.temperature**cleaner
    blend = blend._replace(
        weights=np.stack([blend.weights[0], weights]),
        sharpness=np.array([blend.sharpness[0], power]),
    )
    return replace(predictor, priors=priors, blend=blend)


def shifted(tree: TreePredictor, categorical: np.ndarray, offsets: np.ndarray) -> TreePredictor:
    """Share all of a tree but its cuts for noisy rows."""
    arrays = tree.arrays()
    twin = TreePredictor(categorical, tree.classes, tree.linear, tree.quadratic)
    nodes = arrays.nodes.copy()
    nodes["cuts"][:, 1] = nodes["cuts"][:, 0] + offsets[nodes["feature"]]
    twin.bind(tree.node_arrays() | {"nodes": nodes})
    twin.bind_effects(arrays.effects, tree.n_places)
    twin.n_nodes, twin.clock, twin.most_places = tree.n_nodes, tree.clock, tree.most_places
    for name in ("limits", "class_weights", "bias"):
        getattr(twin.arrays(), name)[:] = getattr(arrays, name)
    return twin
