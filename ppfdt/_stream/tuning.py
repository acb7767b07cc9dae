"""The engine's tuning constants. None of them changes what a saved model predicts."""

# The start
BRIEF_WARM_UP = 1024  # rows held back where no prior needs them, or where change is expected
FEWEST_ROWS = 64  # held back, however little memory there is
REPLAYED_ROWS, MOST_REPLAYS = 65536, 32  # the held rows are drawn again until trees see so many
PRETRAINED_ROWS, MOST_PRETRAININGS = 4096, 8  # without draws, only the root's model sees them again

# Bagging. Trees on a shared prior's draws are as accurate with half the rows each. That is
# measured on steady streams only, so a forest that adapts to drift keeps the full rate.
BAGGING_MEAN, BAGGING_MEAN_ON_DRAWS = 1.0, 0.5

# The blend
HOLD_OUT_EVERY = 32  # rows, for each that trees skip so that it can judge them
VOTE = 0.5  # the prior's weight on original rows, while it votes
SHORT_STREAM = 2**18  # rows, up to which it always votes
LEAST_GAIN = 0.005  # in accuracy on rows held out, for it to keep voting after that
FADE = 0.9  # of that evidence, each time that more is added
LEAST_WEIGHT = 0.05  # of the trees on noisy rows, below which they are not asked
WEIGHT_ON_GAPS = 0.5  # at least, since only the trees know what a missing value means
