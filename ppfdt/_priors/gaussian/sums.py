"""Add up Gaussian mixtures that were learnt from different rows."""

from functools import partial

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._priors.gaussian.moments import Moments, diagonal
from ppfdt._priors.layout import Layout
from ppfdt._priors.nearest import join_nearest


def pooled(layout: Layout, first: Moments, second: Moments) -> Moments:
    """Leave each class as many components as the one with more had. Units are the layout's."""
    both, kept = Moments.join(first, second), []
    for label in np.unique(both.owner):
        most = max(np.count_nonzero(own.owner == label) for own in (first, second))
        components = [both[each] for each in np.argwhere(both.owner == label)]
        kept += join_nearest(components, int(most), partial(loss, layout))
    return Moments.join(*kept)


def loss(layout: Layout, one: Moments) -> float:
    volume = np.linalg.slogdet(one.covariance + diagonal(layout.floor))[1].sum() / 2
    return float(one.count[0] * (volume + scipy.special.entr(one.categories.clip(0)).sum()))
