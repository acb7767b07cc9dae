"""Predictors for rows whose noise is not the one that the model has learnt from."""

from dataclasses import replace

import numpy as np

from ppfdt._priors.foreign import priors_through
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._scoring.predictor import GAUSSIANS, HISTOGRAMS, TREES, Predictor
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Channel

# Under stronger noise, the trees' weight falls as this power of the ratio of the signal's shares.
TREE_TRUST = 4


def for_channel(
    predictor: Predictor, channel: Channel, categorical: np.ndarray, offsets: np.ndarray | None
) -> Predictor:
    """Give a predictor whose noisy rows come through `channel`.

    `offsets` shift the cuts under the threshold rule. Without them or priors, a noisy row is
    taken for its original.
    """
    if not predictor.priors:
        if offsets is None:
            return predictor
        trees = [shifted(tree, categorical, offsets) for tree in predictor.trees]
        return replace(predictor, trees=trees)
    priors = priors_through(predictor.priors, channel)
    blend = predictor.blend
    learnt_channel = predictor.priors.layout.channel
    signal = learnt_channel.signal_variance(predictor.stream_stats.spread)
    learnt_share = learnt_channel.signal_share(signal)
    new_share = channel.signal_share(signal)

    # The blend was learnt for no noise and for the model's noise. Between them it is interpolated.
    cleanness = np.clip((new_share - learnt_share) / (1 - learnt_share + 1e-9), 0, 1)
    interpolation = np.array([cleanness, 1 - cleanness])  # [original, noisy]
    weights = np.tensordot(interpolation, blend.weights, 1)  # [complete, incomplete][member]
    power = interpolation @ blend.sharpness

    # Trees answer for the expected original, so they are overconfident under stronger noise.
    lost = weights[:, TREES] * (1 - min(new_share / learnt_share, 1) ** TREE_TRUST)
    weights[:, TREES] -= lost
    weights[:, GAUSSIANS if priors.gaussian else HISTOGRAMS] += lost
    if priors.histogram and (channel.sampling or not priors.gaussian):
        weights[:] = 0
        weights[:, HISTOGRAMS] = 1
    if isinstance(priors.histogram, SampledMixture):
        priors.histogram.report_temperature = priors.histogram.temperature**cleanness
    blend = blend._replace(
        weights=np.stack([blend.weights[0], weights]),
        sharpness=np.array([blend.sharpness[0], power]),
    )
    return replace(predictor, priors=priors, blend=blend)


def shifted(tree: TreePredictor, categorical: np.ndarray, offsets: np.ndarray) -> TreePredictor:
    """Give a tree whose cuts for noisy rows have these offsets. It shares the other node arrays."""
    arrays = tree.arrays()
    copy = TreePredictor(categorical, tree.classes, tree.linear, tree.quadratic)
    nodes = arrays.nodes.copy()
    nodes["cuts"][:, 1] = nodes["cuts"][:, 0] + offsets[nodes["feature"]]
    copy.bind(tree.node_arrays() | {"nodes": nodes})
    copy.bind_effects(arrays.effects, tree.n_effect_rows)
    copy.n_nodes = tree.n_nodes
    copy.clock = tree.clock
    copy.max_effect_rows = tree.max_effect_rows
    for name in ("limits", "class_weights", "bias"):
        getattr(copy.arrays(), name)[:] = getattr(arrays, name)
    return copy
