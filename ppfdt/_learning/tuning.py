"""The engine's tuning constants. None of them changes what a saved model predicts."""

# The start
BRIEF_WARM_UP = 1024  # rows held back where no prior needs them, or where change is expected
START_BITS = 3  # significant, in the rows from which a model starts if it is read in the warm-up
FEWEST_ROWS = 64  # held back, however little memory there is
REPLAYED_ROWS, MOST_REPLAYS = 65536, 32  # the held rows are drawn again until trees see so many

# The start of a tree with leaf models and without draws
LEVEL_VALUES = 2**21  # at most, in the rows held back for it
RESTARTED_SHARE = 0.5  # a tree from `fit` starts again from later rows, once its own are so few
RESTART_BITS = 2  # significant, in the rows from which it does
HELD_OUT_SHARE = 0.125  # of those, that choose its depth
ROOT_ROWS, MOST_ROOT_PASSES = 16384, 16  # that the root's model learns before it may split
MOST_LEVELS, LEVEL_PATIENCE = 16, 2  # levels in all, and past the best
BLIND_LEVELS = 4  # at least, below a root whose model has learnt nothing
LEVEL_DELTA = 1e-3  # the `delta` at which a split needs an evidence of 0
ROOT_EVIDENCE = 2  # more, for the first split
LEVEL_GRACE = 0.25  # of the grace period, in rows that a leaf needs
TOLERATED_LOSS, PROOF = 1, 3  # standard errors: behind the best level; ahead, after a trial
INTERACTION_ROWS, INTERACTIONS = 4096, 2**17  # at most, where products of features are screened
FEWEST_OTHERS = 6  # rows held out that are not of the commonest class, for a proof to count

# Bagging. Trees on a shared prior's draws are as accurate with half the rows each. That is
# measured on steady streams only, so a forest that adapts to drift keeps the full rate.
BAGGING_MEAN, BAGGING_MEAN_ON_DRAWS = 1.0, 0.5

MOST_ORDINARY = 4  # times a class's mean weight. A heavier one tells no more of the typical weight

NEGLIGIBLE_NOISE = 1e-6  # of a column's spread: float32, in which leaves learn, cannot show it

# Rows held out
HOLD_OUT_EVERY = 32  # rows of the stream, for each that trees skip so that it can judge them
JUDGED_ROWS, JUDGED_SHARE = 2048, 0.25  # at most, of the rows at hand
BLIND_DRAWS = 8  # for each of them

# Evidence, in units of log likelihood
MEMORY_ROWS = 10000  # held out, over which it fades by a factor of e
FIRST_WEIGHTS = (0.5, 0.25, 0.25), (0, 0.85, 0.15)  # of the members: original, noisy rows
UNSEEN_GAP_WEIGHTS = 0.5, 0, 0.5  # for original rows with gaps, if the stream has had none
FIRST_ROWS = 40  # the weight of the first beliefs
MEMBER_PENALTY, MEMBER_PENALTY_PER_ROW = (
    1,
    0.003,
)  # that a member must earn, once and per row, to be worth its time in scoring
RENTED_WORK, MOST_RENTS = 1000, 6  # operations per row that one rent pays for; rents at most
GAP_BORROWING = 0.05  # of the evidence from complete rows, that counts for rows with gaps
CLEAR_LEAD = 2  # that the base rate must have over a model, for any pull
LEAST_CHANCE = 1e-3  # so that one row held out cannot decide

# Sampled rows
CHECKPOINT_BITS = 5  # significant, in the rows of a model. So at most a 16th of them are waiting
IMITATED_ROWS, IMITATED_VALUES = 32768, 2**22  # at most, that a mixture makes up for each tree
