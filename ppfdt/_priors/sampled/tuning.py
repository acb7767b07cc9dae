"""Beliefs and limits for sampled rows. None of them changes what a saved model predicts."""

from typing import NamedTuple


class Annealing(NamedTuple):
    """The stages in which a fit gives the likelihood its full weight."""

    first_reports: int  # per column, that the evidence is diluted to in the first stage
    steps: int  # of L-BFGS, in each stage but the last
    last_steps: int


# The belief about the pool's log shares, as standard deviations
POOL_SPREAD = 2.0  # of a smooth curve over a number's bins, and of a category
POOL_ENDS = 2.5  # of a pile at either bound
POOL_JITTER = 0.7  # of any one bin
MISSING_LOG_SHARE = -2.0  # the mean for a column's missing values, where each bin has 0

# The belief about an effect of size 1, as standard deviations. The first four are for numbers.
TREND = 1.0  # of a straight line
CURVE = 0.75  # of a smooth curve
STEPS = 0.35  # of a rough one
ENDS = 0.25  # of either end bin
CATEGORY = 0.5
CURVE_LENGTH = 0.25  # the curves' length scale, as a share of the column's range
RANK_SHARE = 0.5  # of the distance between bins is by rank, so that a skewed column is resolved

# The sizes of effects
EFFECT_SIZES = 0.02, 0.15, 0.3, 0.6, 1.2, 2.4, 4.8, 9.6  # that a class may have on a column
SIZE_PSEUDO_COUNTS = 1.0, 0.6, 1.0, 1.5, 1.5, 1.0, 0.4, 0.1  # columns' worth of belief in each
SHARED_SIZE = 1.2  # of a component's effect in all classes
SPECIFIC_SIZE = 0.3  # of its effect in one class: this much,
SPECIFIC_SHARE = 0.3  # plus this share of the class's size

# The temperature
CORRELATION = 0.2  # assumed between any two columns' evidence, where the reports do not show it
MAX_SHOWN = 0.75  # of it, that a few components can take up
HALF_SHOWN = 200  # informative pairs, at which they take up half as much
DOUBT = 1.5  # log odds that the columns tell anything, at which their evidence is halved

# The fit
COMPONENTS = {10: 8, 1000: 16}  # informative pairs -> components per class
FLIPPED_COMPONENTS = 128  # in all, if labels are private, since then a report may be from any
WITHOUT_COMPONENTS = Annealing(first_reports=1000, steps=30, last_steps=60)
# On less evidence than this, the components would merge.
WITH_COMPONENTS = Annealing(first_reports=10000, steps=40, last_steps=120)
WEIGHT_GROWTH = 8  # of the likelihood, at most, from one stage to the next

# The stream
JOINT_CELLS = 2**20  # cells, in all the distinct reports that are kept
MAX_COUNTS = 16  # that a heavy row adds to its cells. It is still one report
MARK_EVERY = 1024  # rows, between tests for drift
FALSE_ALARM = 1e-8  # the chance that one of them finds a change where there is none
CLASS_MEMORY = 16384  # rows, over which the classes' counts fade by a factor of e under drift
