"""The Gaussian mixture's tuning constants. None of them changes what a saved model predicts."""

MAX_COMPONENTS = 8  # per class

# Shrinkage
SIGNIFICANT_Z = 3  # standard errors from the pooled value, beyond which a difference is kept
CATEGORY_PULL = 8  # rows' worth of the pooled category shares that each component is given
# The ridge on the originals' covariance is one of these, times the noise's covariance, times the
# relative error of a sample covariance.
DRAW_RIDGE = 2  # for draws
VOTE_RIDGE = 1.5  # for scoring original rows

# Fitting from scratch
ROWS_TO_SPLIT = 5  # per value, that each half of a component must keep
TRIAL_PULL = 2  # rows' worth of the pooled covariance, per value, in the quick M step
IMPUTATION_STEPS = 6  # of EM, for a class's first component if values are missing
TRIAL_STEPS = 10  # of EM, after a split
FINAL_STEPS = 5  # of EM, at the end
PENALTY_PER_PARAMETER = 0.8  # log likelihood that a split must gain, for each parameter it adds
PENALTY_PER_ROW = 0.002  # and for each row of the class

# Following a stream
ROWS_PER_VALUE = 100  # that estimate a component well enough, were there no noise
