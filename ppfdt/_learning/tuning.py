"""The engine's tuning constants. None of them changes what a saved model predicts.

A constant named `..._BITS` sets a schedule: something is done whenever the number of rows has no
more significant bits than that. With 2, that is at 8, 12, 16, 24, 32, 48 and so on.
"""

# The warm-up
BRIEF_WARM_UP = 1024  # rows held back where no prior needs them, or where change is expected
MIN_ROWS = 64  # held back, however little memory there is
START_BITS = 3  # for rebuilding a model that is read during its warm-up
REPLAYED_ROWS = 65536  # the held rows are drawn again until the trees have seen so many
MAX_REPLAYS = 32

# The start by levels, of a tree with leaf models and without draws
LEVEL_VALUES = 2**21  # at most, in the rows held back for it
RESTARTED_SHARE = 0.5  # a tree from `fit` restarts once its rows are this share of the later ones
RESTART_BITS = 2  # for those restarts
HELD_OUT_SHARE = 0.125  # of the rows, that choose the depth
ROOT_ROWS = 16384  # that the root's model learns before it may split
MAX_ROOT_PASSES = 16
MAX_LEVELS = 16
LEVEL_PATIENCE = 2  # levels that are tried past the best one
BLIND_LEVELS = 4  # at least, below a root whose model has learnt nothing
LEVEL_DELTA = 1e-3  # the `delta` at which a split needs an evidence of 0
ROOT_EVIDENCE = 2  # the further evidence that the first split needs
LEVEL_GRACE = 0.25  # the share of the grace period that a leaf needs in rows
TOLERATED_LOSS = 1  # standard errors, by which a deeper level may trail the best and be chosen
PROOF = 3  # standard errors, by which a model must lead to have proved itself
MIN_OTHERS = 6  # rows held out that are not of the commonest class, for a proof to count
INTERACTION_ROWS = 4096  # at most, in which products of features are screened
INTERACTIONS = 2**17  # the most products that are screened

# The Poisson mean of online bagging. Trees on a shared prior's draws are as accurate with half the
# rows each. That is measured on steady streams only, so a forest under drift keeps the full rate.
BAGGING_MEAN = 1.0
BAGGING_MEAN_ON_DRAWS = 0.5

MAX_ORDINARY = 4  # times its class's mean, at which a weight is cut to estimate the typical one

NEGLIGIBLE_NOISE = 1e-6  # of a column's spread: float32, in which leaves learn, cannot show it

# Rows held out, from which the blend is learnt
HOLD_OUT_EVERY = 32  # the trees skip one row in so many
JUDGED_ROWS = 2048  # the most that are scored at once
JUDGED_SHARE = 0.25  # and the largest share of the rows at hand
BLIND_DRAWS = 8  # originals that are drawn for each, without its label

# The blend's weights are for (the trees, the Gaussian mixture, the histogram mixture)
FIRST_WEIGHTS = (
    (0.5, 0.25, 0.25),  # the prior's mode for original rows
    (0, 0.85, 0.15),  # and for noisy rows
)
FIRST_ROWS = 40  # the strength of that prior, in rows held out
UNSEEN_MISSING_WEIGHTS = (0.5, 0, 0.5)  # for incomplete originals, if the stream has had none
MEMORY_ROWS = 10000  # held out, over which the evidence fades by a factor of e
MISSING_BORROWING = 0.05  # of the evidence from complete rows, that counts for incomplete ones

# The log likelihood that a member of the blend must gain, to be worth its time in scoring
MEMBER_PENALTY = 1  # once
MEMBER_PENALTY_PER_ROW = 0.003  # for each row held out, and each unit of scoring cost
OPERATIONS_PER_COST = 1000  # per scored row, in one such unit
MAX_COST = 6  # units, for one mixture

# Calibration
CLEAR_LEAD = 2  # in log likelihood, that the base rate must have over a model for any pull
LEAST_PROBABILITY = 1e-3  # added to that of each label, so that one row held out cannot decide

# Sampled rows and counts
CHECKPOINT_BITS = 5  # for the counts that are fitted. So at most a 16th of the rows are waiting
IMITATED_ROWS = 32768  # the most synthetic rows that a mixture makes for each tree
IMITATED_VALUES = 2**22  # and the most values in the work on them
