"""`PPFDTClassifier`, the single tree: its parameters. Its methods are in `_estimator`."""

from typing import Any, Self

from ppfdt._estimator import StreamClassifier
from ppfdt.noise import Noise


class PPFDTClassifier(StreamClassifier):
    """A decision tree learnt in one pass from rows that carry noise of a known distribution.

    Given `random_state`, the model depends on the sequence of rows alone: not on batch sizes,
    threads, or predictions and saves in between.

    Parameters
    ----------
    noise : Noise, default=None
        The noise that was added to the training rows. With None this is a plain Hoeffding tree.
    method : {"restore", "threshold"}, default="restore"
        "restore" learns the distribution of the originals and grows the tree from posterior
        draws. "threshold" is the paper's rule, which shifts each cut by a constant.
    threshold : "auto" or float, default="auto"
        For ``method="threshold"``: a noisy row goes left when the probability that its original
        does is above this. "auto" is 0.3 for Gaussian noise and 0.5 for the others. For the
        probability at which a class is predicted, see `decision_threshold`.
    splitter : {"histogram", "bst"}, default="histogram"
        "histogram" keeps 32 bins per leaf and feature. "bst" keeps every distinct value, and
        checks a leaf exactly every `grace_period` rows.
    leaf_prediction : {"adaptive", "majority"}, default="adaptive"
        An adaptive leaf answers with a logistic model, and under restoration the mixtures may vote
        beside it. A majority leaf answers with its classes' frequencies.
    criterion : {"entropy", "gini"}, default="entropy"
        The impurity whose decrease ranks the splits.
    delta : float, default=1e-3
        The chance of a wrong split that the Hoeffding bound allows.
    tau : float, default=0.1
        Once the bound is below this, the best split is taken even if another is as good.
    grace_period : int, default=200
        The fewest rows that a leaf sees between checks: the paper's n_min.
    max_depth : int, default=None
        The greatest depth of a leaf. None is no limit, and 0 is a single leaf.
    max_memory_mb : float or None, default=1024
        The cap on `memory_bytes_`, in MiB. At the cap the least promising leaves stop counting.
    categorical_features : list of names or positions, or a mask, default=None
        Columns to treat as categorical, beside those of a text, category or boolean type.
    class_weight : "balanced" or mapping, default=None
        Weights for the classes, in splits and in predictions. "balanced" follows the stream.
    adapt_to_drift : bool, default=False
        Watch for change, replace stale subtrees, and let the leaves and the priors forget.
    shuffle : "auto" or bool, default="auto"
        Whether `fit` takes the rows in a random order. "auto" does if they look sorted or
        grouped, unless `adapt_to_drift`. `partial_fit` always keeps their order.
    decision_threshold : float, mapping or None, default=None
        `predict` gives the second of two classes when its probability is above this. A mapping
        such as ``{"fraud": 0.2}`` names the class. None gives the most probable class. It may be
        changed after training, and is saved with the model.
    perturbed : bool, default=False
        Whether rows to be scored carry the noise, when the call does not say.
    n_jobs : int, default=None
        Threads. None is one and -1 is every core. One tree trains on two at most, and only
        under restoration without `adapt_to_drift`.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the posterior draws and the shuffling.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    n_leaves_ : int
    memory_bytes_ : int
    feature_importances_ : ndarray of shape (n_features,)
    drift_events_ : list of named tuples

    Examples
    --------
    >>> from ppfdt import GaussianNoise, PPFDTClassifier
    >>> from ppfdt.datasets import make_waveform
    >>> X, y = make_waveform(30_000, random_state=0)
    >>> noise = GaussianNoise.from_snr(X, snr=1.0)
    >>> model = PPFDTClassifier(noise).fit(noise.perturb(X[:20_000]), y[:20_000])
    >>> model.score(X[20_000:], y[20_000:]) > 0.83
    True
    """

    def __init__(
        self,
        noise: Noise | None = None,
        *,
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
        self.noise = noise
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

    @classmethod
    def paper(cls, noise: Noise | None = None, **overrides: Any) -> Self:
        """Make the published algorithm, with its parameters and nothing added.

        Parameters
        ----------
        noise : Noise, default=None
        **overrides
            Any other parameter of the class.

        Returns
        -------
        PPFDTClassifier
        """
        published: dict[str, Any] = {
            "method": "threshold",
            "splitter": "bst",
            "leaf_prediction": "majority",
            "delta": 1e-7,
            "tau": 0.05,
            "grace_period": 200,
            "shuffle": False,
        }
        return cls(noise, **(published | overrides))
