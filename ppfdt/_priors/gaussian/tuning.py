"""The Gaussian mixture's tuning constants. None of them changes what a saved model predicts."""

MOST_COMPONENTS = 8  # per class

# Shrinkage
PLAIN_GAP = 3  # standard errors from the pooled value, beyond which an estimate keeps its gap
DRAW_RIDGE, VOTE_RIDGE = 2, 1.5  # times the noise and the relative error of a sample covariance
CATEGORY_PULL = 8  # rows' worth of the pooled category shares that each component is given

# Fitting from scratch
ROWS_TO_SPLIT = 5  # per value, that each half of a component must keep
TRIAL_PULL = 2  # rows' worth of the pooled covariance, per value, in those steps
TRIAL_STEPS, FINAL_STEPS, GAP_STEPS = 10, 5, 6  # of EM: after a split, at the end, to fill gaps
PENALTY_PER_PARAMETER, PENALTY_PER_ROW = 0.8, 0.002  # in log likelihood, that a component must add

# Following a stream
ROWS_PER_VALUE = 100  # that estimate a component well enough, were there no noise
