"""The schedule on which the priors learn. None of it changes what a saved model predicts."""

WINDOW_ROWS = 16384  # recent rows that are kept
MAX_WINDOWS = 4  # weighted rows may count as this many windows of rows in one fit
GAUSSIAN_SHARE = 0.4  # of the draws. The histograms make the rest

# Rows between stops, the positions at which the priors may change
MIN_STOP_EVERY = 16
MAX_STOP_EVERY = 8192
DRIFT_STOP_EVERY = 2048  # at most, when adapting to drift

# When a stop refreshes the priors
REFRESH_GROWTH = 2  # the factor by which some class's rows have grown since the last refresh
FULL_WINDOW_GROWTH = 1.5  # the same, at a stop where the window is full
DRIFT_REFRESH_SHARE = 0.05  # when adapting to drift: new rows, as a share of the earlier ones
REFIT_SHARE = 0.6  # of a class's rows must still be in the window for a fit from scratch

# What the statistics keep
MIN_KEPT = 256  # rows, after a drift
DECAY = 0.5  # rows that fade from a class of several components, for each that arrives
SUBSAMPLING = 0.5  # a class keeps about sqrt(this * enough rows * all its rows) in its statistics
