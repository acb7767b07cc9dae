"""When the priors change. None of these constants changes what a saved model predicts."""

WINDOW_ROWS = 16384  # recent rows that are kept
MOST_WINDOWS = 4  # their worth, that weighted rows may count as in one fit
YOUNG_STOP_EVERY, STOP_EVERY, OLD_STOP_EVERY = 256, 2048, 8192  # rows, as the stream goes on
REFRESH, FULL_WINDOW_REFRESH = 2, 1.2  # growth in a class that is worth a new estimate
FORGETFUL_REFRESH = 0.05  # new rows, as a share of all, that are worth one under drift
REFIT = 1.4  # growth in a class that is worth a fit from scratch
MOSTLY = 0.6  # of a class's rows must still be in the window for that
DECAY = 0.5  # rows that fade from a class of several components, for each that arrives
SHARES = 0.4, 0.6, 0.0  # of the draws: from the Gaussians, from the histograms, and unchanged
