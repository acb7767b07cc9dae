"""The engine's tuning constants. None of them changes what a saved model predicts."""

# The start
BRIEF_WARM_UP = 1024  # rows held back where no prior needs them, or where change is expected
FEWEST_ROWS = 64  # held back, however little memory there is
REBUILD_BITS = 4  # significant, in the rows from which a model that is read meanwhile is built
REPLAYED_ROWS, MOST_REPLAYS = 65536, 32  # the held rows are drawn again until trees see so many
PRETRAINED_ROWS, MOST_PRETRAININGS = 4096, 8  # without draws, only the root's model sees them again

# The start of a tree with leaf models and without draws
LEVEL_VALUES = 2**21  # at most, in the rows held back for it
RESTARTED_SHARE = 0.5  # a tree from `fit` starts again from later rows, once its own are so few
RESTART_BITS = 2  # significant, in the rows from which it does
HELD_OUT_SHARE = 0.125  # of those, that choose its depth
ROOT_ROWS, MOST_ROOT_PASSES = 16384, 16  # that the root's model learns before it may split
MOST_LEVELS, LEVEL_PATIENCE = 16, 4  # levels in all, and past the best
LEVEL_DELTA = 1e-3  # the `delta` at which a split needs an evidence of 0
ROOT_EVIDENCE = 2  # more, for the first split
LEVEL_GRACE = 0.25  # of the grace period, in rows that a leaf needs
TOLERATED_LOSS, PROOF = 1, 3  # standard errors: behind the best level; ahead, after a trial
SQUARES_LEAD, SQUARES_ROWS = 2, 16384  # likewise, of a root with squares over the tree without
INTERACTION_ROWS, INTERACTIONS = 4096, 2**17  # at most, where products of features are screened
FEWEST_OTHERS = 6  # rows held out that are not of the commonest class, for a proof to count
POWERS = 0, 0.2, 0.35, 0.5, 0.65, 0.8, 1  # that calibrate the answers, beside the base rate
LEAST_CHANCE = 1e-3  # so that one row held out cannot decide

# Bagging. Trees on a shared prior's draws are as accurate with half the rows each. That is
# measured on steady streams only, so a forest that adapts to drift keeps the full rate.
BAGGING_MEAN, BAGGING_MEAN_ON_DRAWS = 1.0, 0.5

MOST_ORDINARY = 4  # times a class's mean weight. A heavier one tells no more of the typical weight

NEGLIGIBLE_NOISE = 1e-6  # of a column's spread: float32, in which leaves learn, cannot show it

# Rows held out
HOLD_OUT_EVERY = 32  # rows of the stream, for each that trees skip so that it can judge them
JUDGED_ROWS, JUDGED_SHARE = 2048, 0.25  # at most, of the rows at hand, at the start and by pilots
BLIND_DRAWS = 8  # for each of them
PILOT_ROWS, MOST_PILOT_PASSES = 8192, 8  # draws that a pilot tree learns
PILOT_GROWTH = 4  # in the stream, after which the shares are learnt again

# Evidence, in units of log likelihood
MEMORY_ROWS = 10000  # held out, over which it fades by a factor of e
FIRST_SHARES = 0.4, 0.58, 0.02  # of the Gaussian, histogram and flat priors
FIRST_WEIGHTS = (0.5, 0.25, 0.25), (0, 0.85, 0.15)  # of the members: original, noisy rows
GAUSSIAN_MISFIT = 0.01  # below which histograms have no shape to add, and the next two hold instead
GAUSSIAN_SHARES, GAUSSIAN_WEIGHTS = (0.98, 0, 0.02), ((0.6, 0.4, 0), (0, 1, 0))
UNSEEN_GAP_WEIGHTS = 0.5, 0, 0.5  # for original rows with gaps, if the stream has had none
FIRST_ROWS = 40  # the weight of the first beliefs
FLAT_DOUBT = 0.05  # per row, against the flat prior, where reports settle nothing
PRICE, RENT = 1, 0.002  # that a member must earn, once and per row, to be worth its time in scoring
GAP_BORROWING = 0.05  # of the evidence from complete rows, that counts for rows with gaps
SHARPNESS_PULL = 10  # times the squared log of a power, against it
BEATEN_BY, DOUBT = 3, 0.8  # if the base rate leads the blend by so much, it gets this weight

# Sampled rows
CHECKPOINT_BITS = 5  # significant, in the rows of a model. So at most a 16th of them are waiting
IMITATED_ROWS, IMITATED_VALUES = 32768, 2**22  # at most, that a mixture makes up for each tree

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
