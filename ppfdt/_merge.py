"""Make one model of several that were learnt apart."""

from collections.abc import Iterable, Mapping
from typing import Any

from ppfdt import _model_file
from ppfdt._estimator import StreamClassifier
from ppfdt._forest import PPFDTForestClassifier
from ppfdt._input.categories import spelling
from ppfdt._learning.settings import MAX_TREES
from ppfdt._owners.committee import Committee
from ppfdt._scoring.decision import thresholds_by_label


def merge(models: Iterable[StreamClassifier]) -> PPFDTForestClassifier:
    """Give one forest that averages models which were learnt apart.

    A model counts for more the more rows it has learnt and the less noise they had. The models
    need the same columns, in any order. Their noises, settings, categories and classes may differ.

    Parameters
    ----------
    models : iterable of PPFDTClassifier or PPFDTForestClassifier
        Fitted, with at most 1,000 trees in all. They may be for scoring only, or merged
        themselves. They are not changed.

    Returns
    -------
    PPFDTForestClassifier
        It holds no rows and cannot learn more. Its `noise` is None unless all have the same one,
        and likewise its `decision_threshold`.

    Examples
    --------
    >>> from ppfdt import GaussianNoise, PPFDTClassifier, merge
    >>> from ppfdt.datasets import make_waveform
    >>> models = []
    >>> for owner, noise in enumerate([GaussianNoise(0.5), GaussianNoise(1.0)]):
    ...     X, y = make_waveform(1000, random_state=owner)
    ...     models.append(PPFDTClassifier(noise).fit(noise.perturb(X), y))
    >>> merge(models).n_samples_seen_
    2000
    """
    if isinstance(models, StreamClassifier | str) or not isinstance(models, Iterable):
        raise TypeError(f"merge takes a list of fitted models, not a {type(models).__name__}.")
    members = []
    thresholds = []  # for each model, by label
    n_trees = 0
    for model in models:
        if not isinstance(model, StreamClassifier):
            raise TypeError(f"merge takes ppfdt trees and forests, not a {type(model).__name__}.")
        scoring_copy = _model_file.scoring_copy(model._fitted())
        members += scoring_copy.members
        # A bare threshold is for a model's own second class, and the forest may have more.
        thresholds.append(thresholds_by_label(model.decision_threshold, model.classes_.tolist()))
        n_trees += scoring_copy.read(lambda scorer: len(scorer.trees))
        if n_trees > MAX_TREES:
            raise ValueError(f"The models have more than {MAX_TREES:,} trees in all.")
    if not members:
        raise ValueError("merge needs at least one model.")
    noise = _unanimous([member.given["noise"] for member in members])
    comparable = [_by_spelling(by_label) for by_label in thresholds]
    threshold = thresholds[0] if _unanimous(comparable) else None
    forest = PPFDTForestClassifier(noise, n_trees, decision_threshold=threshold)
    parameters = forest.get_params()
    given = {name: parameters[name] for name in _model_file.FIXED["forest"]}
    forest._learner = Committee.merged(given, members)
    return forest


def _by_spelling(thresholds: Mapping[Any, Any]) -> dict[Any, Any]:
    """Key thresholds so that two spellings of one class, such as 1 and "1", are equal."""
    return {spelling(label): threshold for label, threshold in thresholds.items()}


def _unanimous(values: list[Any]) -> Any:
    """Give the value that all have, or None if they differ."""
    return values[0] if values.count(values[0]) == len(values) else None
