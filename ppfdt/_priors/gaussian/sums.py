"""Add up Gaussian mixtures that were learnt from different rows."""

from functools import partial

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.gaussian.moments import Moments, diagonal
from ppfdt._priors.layout import Layout
from ppfdt._priors.nearest import join_nearest


def pooled_moments(layout: Layout, first: Moments, second: Moments) -> Moments:
    """Join two mixtures in the layout's units. A class keeps the larger number of components."""
    both = Moments.join(first, second)
    kept = []
    for label in np.unique(both.owner):
        most = max(np.count_nonzero(first.owner == label), np.count_nonzero(second.owner == label))
        components = [both[index] for index in np.argwhere(both.owner == label)]
        kept += join_nearest(components, int(most), partial(negative_log_likelihood, layout))
    return Moments.join(*kept)


def negative_log_likelihood(layout: Layout, component: Moments) -> float:
    """Give one component's loss on its own rows: their count times its entropy, less a constant."""
    _, log_determinants = np.linalg.slogdet(component.covariance + diagonal(layout.floor))
    category_entropy = scipy.special.entr(component.categories.clip(0)).sum()
    return float(component.count[0] * (log_determinants.sum() / 2 + category_entropy))
