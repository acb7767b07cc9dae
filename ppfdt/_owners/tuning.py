"""The committee's tuning constants. None of them changes what a saved model predicts."""

# Grouping noises. Each of the first three counts as a mismatch of 1
HEAVIER = 0.22  # the log of a noise's variance over the declared one
LIGHTER = 0.45  # the log of the declared variance over the noise's
MOVED_BOUND = 0.1  # of a column's range
OTHER_LAW = 3  # the mismatch of another distribution
MAX_MISMATCH = 16  # of one column
NARROW_GROUPS = 4  # up to so many groups, the tolerance is 1
WIDENING = 1.25  # each further group multiplies it by this

# A model's weight beside others is rows ** ROWS_POWER * (the signal's share) ** SIGNAL_POWER
ROWS_POWER = 0.75
SIGNAL_POWER = 3
SILENT_ROWS = 50000  # of other groups, over which a group's weight fades by e under drift
FAINTEST = 0.02  # of the largest weight. A model with less on every class and row is not asked
MAX_POOLING_STEPS = 16

# Models that have met different classes
LINKED_ROWS = 200  # from which a model must share a class with the others
SHARED_ROWS = 10  # that it must have of such classes, as they must
COMMON_ROWS = 100  # of a class in one model, from which it must be told from the other such classes

# The pool's gate, which tells whose population a row is from
GATE_ROWS = 1024  # the most synthetic rows from each model
MIN_GATE_ROWS = 64  # from each, or there is no gate
GATE_VALUES = 2**22  # at most, in all the work on those rows
GATE_SHIFT = 0.3  # standard deviations, by which a model's mean must differ from the others'
GATE_CATEGORY_SHARE = 0.05  # of one model's rows, that a category must have
GATE_RIDGE = 5.0  # the L2 penalty on the slopes
GATE_STEPS = 60  # of L-BFGS
