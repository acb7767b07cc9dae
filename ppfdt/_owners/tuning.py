"""The pool's tuning constants. None of them changes what a saved model predicts."""

# Grouping noises. Each of the first four counts as a mismatch of 1
HEAVIER, LIGHTER = 0.22, 0.45  # log of a noise's variance over the declared one, or under it
MOVED_BOUND = 0.1  # of a column's range
OTHER_LAW, UNLIKE = 3, 16  # the mismatch of another law; the most that one column can have
NARROW_GROUPS, WIDENING = 4, 1.25  # each further group widens the tolerance by this factor

# A model's weight beside others is rows ** ROWS_POWER * (the signal's share) ** SIGNAL_POWER
ROWS_POWER, SIGNAL_POWER = 0.75, 3
SILENT_ROWS = 50000  # of other groups, over which a group's weight fades by e under drift
FAINTEST = 0.02  # of the largest say. A model with less on every class and row is not asked
MOST_POOLING_STEPS = 16
TELLING_ROWS = 200  # from which a model must share a class with the others
SHARED_ROWS = 10  # that it must have of such classes, as they must
COMMON_ROWS = 100  # of a class in one model, from which it must be told from the other such classes

# The gate, which tells whose population a row is from
GATE_ROWS, GATE_VALUES = 1024, 2**22  # at most: made up by each model; in all the work on them
GATE_SHIFT = 0.3  # deviations, by which a model's mean must differ from the others'
GATE_CATEGORY_SHARE = 0.05  # of one model's rows, that a category must have
GATE_RIDGE, GATE_STEPS = 5.0, 60
FEWEST_GATE_ROWS = 64  # made up by each model, or there is no gate
