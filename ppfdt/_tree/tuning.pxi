# The tree's tuning constants. None of them changes what a saved model predicts.

# Growth
cdef double TIE_SHARE = 1.0 / 256  # of the stream, that a leaf with a model sees before a tie
cdef double TIE_ROOTS = 2  # the same for other leaves, in square roots of the stream's length
cdef double PATIENCE = 16  # times the rows that a tie needs, after which any gain splits
cdef double CHECK_GROWTH = 1.5  # in a large leaf's rows, from one split check to the next
cdef int CATEGORY_ORDERS = 4  # classes by whose share the categories are sorted and tried
cdef double SUBSET_FREEDOM = 0.64  # per category, that the best of their subsets gains by chance
cdef float MAX_COUNTS = 8  # that a heavy row adds to the splitter. It is still one observation

# Memory
cdef enum:  # a constant to the compiler, so that no row needs a division
    REVIEW_EVERY = 1 << 14  # rows, after which the slots go to the best leaves
cdef int TYPICAL_ENTRIES = 4096  # in one search tree by the time that its leaf splits

# Leaf models
cdef float CLIP = 4  # spreads from the centre, so that an outlier cannot throw the weights
cdef float RATE = 1  # step = rate / sqrt((START_GRADIENTS + squared gradients) * inputs)
cdef float RATE_ON_DRAWS = 0.5  # lower, since draws are replayed
cdef float START_GRADIENTS = 4  # keeps the first steps small
cdef float INTERCEPT_RATE = 1  # intercepts' step = rate / (INTERCEPT_GRADIENTS + squared gradients)
cdef float INTERCEPT_GRADIENTS = 4  # keeps their first steps small
cdef float INTERCEPT_ROWS = 24  # of its parent's, whose gradients a child's intercepts start with
cdef float RECENCY = 3  # row t weighs about t ** (RECENCY - 1) in the average of the weights
cdef int AVERAGE_EVERY = 8  # rows between updates of that average
cdef float INHERITED_GRADIENTS = 0.5  # of its parent's, so that a small child stays near that
cdef float INHERITED_STEPS = 0.7  # of its share of the parent's rows, that its average starts with
cdef float EFFECT_RATE = 0.4  # as RATE, for the effect of a rare category
cdef float EFFECT_GRADIENTS = 0.25  # as START_GRADIENTS, for the same

# Drift
cdef enum:
    WATCH_EVERY = 4  # rows, for each that the detectors see
cdef double DRIFT_DELTA = 1e-5  # ADWIN's confidence
cdef double LEAST_RISE = 0.03  # in error rate. A long window would otherwise flag trifles
cdef double BLAME = 0.85  # the share of the excess errors that pins a change on one child
cdef double LEAST_EXCESS = 16  # errors, for a child to be blamed at all
cdef float FORGETFUL_ROWS = 10000  # that a leaf's model remembers
cdef float FIRST_SHIFT_RATE = 0.06  # of the gradient steps that follow the classes' recent shares
cdef float LEAST_SHIFT_RATE = 0.03  # the bounds within which that rate is learnt
cdef float MAX_SHIFT_RATE = 2
cdef float SHIFT_META_RATE = 0.02  # of the steps that learn that rate's logarithm
cdef float SHIFT_ROWS = 150  # over which that shift fades, leaving lasting change to the models
