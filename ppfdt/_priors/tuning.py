"""When the priors change. None of these constants changes what a saved model predicts."""

WINDOW_ROWS = 16384  # recent rows that are kept
MOST_WINDOWS = 4  # their worth, that weighted rows may count as in one fit
GAUSSIAN_SHARE = 0.4  # of the draws. The histograms make the rest
YOUNG_STOP_EVERY, OLD_STOP_EVERY = 16, 8192  # rows between stops, at least and at most
STOP_EVERY = 2048  # at most, under drift
FEWEST_KEPT = 256  # rows, after a drift
REFRESH = 2  # growth in a class that is worth a new estimate
FULL_WINDOW_REFRESH = 1.5  # less growth that is worth one, whenever the window is full
FORGETFUL_REFRESH = 0.05  # new rows, as a share of all, that are worth one under drift
MOSTLY = 0.6  # of a class's rows must still be in the window for a fit from scratch
DECAY = 0.5  # rows that fade from a class of several components, for each that arrives
FOLLOWING = 0.5  # a class keeps about sqrt(this * enough rows * all its rows) in its statistics
