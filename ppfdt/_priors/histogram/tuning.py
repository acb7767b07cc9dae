"""The histogram mixture's tuning constants. None of them changes what a saved model predicts."""

# The grid
TAIL = 0.0005  # of the reports, that lie beyond it on each side
EVEN_SHARE = 0.4  # of the edges are spaced evenly, and the rest by rank
OUTGROWN = 0.02  # of a column's new reports must lie beyond the grid for it to be laid afresh

# Components
MAX_COMPONENTS = 16  # per class
ROWS_PER_COMPONENT = 150  # at least
LLOYD_STEPS = 3  # of the k-means that starts them

# EM. A deconvolution is one step of Richardson and Lucy's.
POOL_DECONVOLUTIONS = 100  # of all the classes together, which every component starts from
EM_STEPS = 20  # of a fit from scratch
DECONVOLUTIONS = 3  # in each of those steps
REFRESH_DECONVOLUTIONS = 12  # in the M step of online EM
MAX_SLOWNESS = 6  # times as many, at most, below SNR 1: they converge as the signal's share squared
POOL_PULL = 2  # rows' worth of the pooled histogram that each component is given
SMOOTHING = 0.15  # of a component's ratio to a pool, towards its neighbouring bins'
SMOOTHED_ROWS = 500  # in a class, beyond which it is smoothed less against the pool of all classes
ENOUGH_ROWS = 2000  # per component. Beyond them most rows are skipped or, under drift, forgotten
