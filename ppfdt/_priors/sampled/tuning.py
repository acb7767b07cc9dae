"""Beliefs and limits for sampled rows. None of them changes what a saved model predicts."""

# Beliefs about log shares, as deviations
POOL_SPREAD, POOL_ENDS, POOL_JITTER = 2.0, 2.5, 0.7  # a smooth curve; piles at the bounds; any bin
GAP_LOG_SHARE = -2.0  # of a column's missing values, beside one of its bins
TREND, CURVE, STEPS, ENDS = 1.0, 0.75, 0.35, 0.25  # the parts of an effect of size 1 on a number
CURVE_LENGTH = 0.25  # of the column's range
CATEGORY = 0.5  # an effect of size 1 on a category
RANK_SHARE = 0.5  # of the distance between bins is by rank, so that a skewed column is resolved
EFFECT_SIZES = 0.02, 0.15, 0.3, 0.6, 1.2, 2.4, 4.8, 9.6  # that a class may have on a column
FIRST_SIZES = 1.0, 0.6, 1.0, 1.5, 1.5, 1.0, 0.4, 0.1  # columns' worth of belief in each
SHARED_SIZE, OWN_SIZE = 1.2, 0.3  # of a component's effect in all classes; in each class
WEIGHT_SPREAD = 1.0  # of a component's log weight

# Dependence that the reports do not show
DOUBT=4
OWN_SHARE=.3
MANY_PAIRS=1000
CORRELATION = 0.2  # assumed between the evidence of any two columns, within a class
HALF_SHOWN = 300  # informative pairs, at which half of it is shown

# The fit
MOST_COMPONENTS = 16  # per class
FEWEST_PAIRS = 10  # informative ones, for more than one component
POOL_STEPS, STEPS_OF_FIT = 40, 120  # of L-BFGS
