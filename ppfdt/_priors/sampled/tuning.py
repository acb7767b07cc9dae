"""Beliefs and limits for sampled rows. None of them changes what a saved model predicts."""

from typing import NamedTuple


class Pace(NamedTuple):
    first_reports: int  # per column, that the evidence is diluted to in the first stage
    steps: int  # of L-BFGS, in each stage but the last
    last_steps: int


# Beliefs about log shares, as deviations
POOL_SPREAD, POOL_ENDS, POOL_JITTER = 2.0, 2.5, 0.7  # a smooth curve; piles at the bounds; any bin
GAP_LOG_SHARE = -2.0  # of a column's missing values, beside one of its bins
TREND, CURVE, STEPS, ENDS = 1.0, 0.75, 0.35, 0.25  # the parts of an effect of size 1 on a number
CURVE_LENGTH = 0.25  # of the column's range
CATEGORY = 0.5  # an effect of size 1 on a category
RANK_SHARE = 0.5  # of the distance between bins is by rank, so that a skewed column is resolved
EFFECT_SIZES = 0.02, 0.15, 0.3, 0.6, 1.2, 2.4, 4.8, 9.6  # that a class may have on a column
FIRST_SIZES = 1.0, 0.6, 1.0, 1.5, 1.5, 1.0, 0.4, 0.1  # columns' worth of belief in each
SHARED_SIZE = 1.2  # of a component's effect in all classes
OWN_SIZE, OWN_SHARE = 0.3, 0.3  # of its effect in one: this much, and this share of the class's

# The temperature
CORRELATION = 0.2  # assumed between any two columns' evidence, where the reports do not show it
MOST_SHOWN = 0.75  # of it, that a few components can take up
HALF_SHOWN = 200  # informative pairs, at which they take up half as much
DOUBT = 1.5  # log odds that the columns tell anything, at which their evidence is halved

# The fit
COMPONENTS = {10: 8, 1000: 16}  # per class, from so many informative pairs
FLIPPED_COMPONENTS = 128  # in all, if labels are private, since then each report asks every one
WITHOUT_COMPONENTS = Pace(1000, 30, 60)
WITH_COMPONENTS = Pace(10000, 40, 120)  # on less evidence than this, the components would merge
WEIGHT_GROWTH = 8  # at most, from one stage to the next

# The stream
JOINT_PLACES = 2**20  # in all the distinct reports that are kept
MOST_COUNTS = 16  # that a heavy row adds to its cells. It is still one report
MARK_EVERY = 1024  # rows, between tests for drift
FALSE_ALARM = 1e-8  # the chance that one of them finds a change where there is none
CLASS_MEMORY = 16384  # rows, over which the classes' counts fade by a factor of e under drift
