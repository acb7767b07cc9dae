"""`PPFDTForestClassifier`, the forest: its parameters. Its methods are in `_estimator`."""

from typing import Any

from ppfdt._estimator import StreamClassifier
from ppfdt.noise import Noise


class PPFDTForestClassifier(StreamClassifier):
    """Bagged `PPFDTClassifier` trees, each with its own draws from one shared restoration.

    It has the single tree's methods and attributes, and the same model for any `n_jobs`.

    Parameters
    ----------
    noise : Noise, default=None
        The noise that was added to the training rows.
    n_estimators : int, default=10
        The number of trees, up to 1,000. They share `max_memory_mb`.
    max_features : float or int, default=0.7
        The share of the features that each leaf may split on, drawn anew for each leaf. An
        integer is their number.
    method, threshold, splitter, leaf_prediction, criterion, delta, tau, grace_period
        As in `PPFDTClassifier`.
    max_depth, max_memory_mb, categorical_features, class_weight, adapt_to_drift
        As in `PPFDTClassifier`.
    shuffle, decision_threshold, perturbed
        As in `PPFDTClassifier`.
    n_jobs : int, default=None
        Threads, each of which trains whole trees. None is one and -1 is every core.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the bagging, the feature subsets, the posterior draws and the shuffling.

    Examples
    --------
    >>> from ppfdt import GaussianNoise, PPFDTForestClassifier
    >>> from ppfdt.datasets import make_waveform
    >>> X, y = make_waveform(15_000, random_state=0)
    >>> noise = GaussianNoise.from_snr(X, snr=4.0)
    >>> forest = PPFDTForestClassifier(noise, n_estimators=3, n_jobs=2)
    >>> forest.fit(noise.perturb(X[:10_000]), y[:10_000]).score(X[10_000:], y[10_000:]) > 0.83
    True
    """

    _kind = "forest"

    def __init__(
        self,
        noise: Noise | None = None,
        n_estimators: int = 10,
        *,
        max_features: float = 0.7,
        method: str = "restore",
        threshold: str | float = "auto",
        splitter: str = "histogram",
        leaf_prediction: str = "adaptive",
        criterion: str = "entropy",
        delta: float = 1e-3,
        tau: float = 0.1,
        grace_period: int = 200,
        max_depth: int | None = None,
        max_memory_mb: float | None = 1024,
        categorical_features: Any = None,
        class_weight: Any = None,
        adapt_to_drift: bool = False,
        shuffle: bool | str = "auto",
        decision_threshold: Any = None,
        perturbed: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so it cannot be inherited.
        self.noise = noise
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.method = method
        self.threshold = threshold
        self.splitter = splitter
        self.leaf_prediction = leaf_prediction
        self.criterion = criterion
        self.delta = delta
        self.tau = tau
        self.grace_period = grace_period
        self.max_depth = max_depth
        self.max_memory_mb = max_memory_mb
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.adapt_to_drift = adapt_to_drift
        self.shuffle = shuffle
        self.decision_threshold = decision_threshold
        self.perturbed = perturbed
        self.n_jobs = n_jobs
        self.random_state = random_state
