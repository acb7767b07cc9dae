"""The Gaussian mixture's tuning constants. None of them changes what a saved model predicts."""

# Shape
FULL_COVARIANCE = 104  # values. Wider rows are cut into blocks, so that cost grows linearly
BLOCK = 32  # values in such a block
MOST_COMPONENTS = 16  # per class
CLEAN_FLOOR = 0.01  # variance added to a clean column, or a component collapses onto one value

# Shrinkage
PLAIN_GAP = 3  # standard errors from the pooled value, beyond which an estimate keeps its gap
DRAW_RIDGE, VOTE_RIDGE = 2, 1.5  # times the noise and the relative error of a sample covariance
CATEGORY_PULL = 8  # rows' worth of the pooled category shares that each component is given

# Fitting from scratch
ROWS_TO_SPLIT = 5  # per value, that each half of a component must keep
TRIAL_STEPS, FINAL_STEPS, GAP_STEPS = 10, 5, 6  # of EM: after a split, at the end, to fill gaps
PRICE_PER_PARAMETER, PRICE_PER_ROW = 0.5, 0.001  # in log likelihood, that a component must add

# Following a stream
WINDOW_ROWS = 16384  # recent rows that are kept
STOP_EVERY, YOUNG_STOP_EVERY = 2048, 256  # rows; the second holds just after a start
REFRESH, FULL_WINDOW_REFRESH = 2, 1.2  # growth in a class that is worth a new estimate
FORGETFUL_REFRESH = 0.05  # new rows, as a share of all, that are worth one under drift
REFIT = 1.4  # growth in a class that is worth a fit from scratch
MOSTLY = 0.6  # of a class's rows must still be in the window for that
ROWS_PER_VALUE = 100  # that estimate a component well enough, were there no noise
DECAY = 0.5  # rows that fade from a class of several components, for each that arrives
