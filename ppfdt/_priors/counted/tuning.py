"""Beliefs and limits for noisy counts. None of them changes what a saved model predicts."""

# Adding up releases
MAX_GROUPS = 8  # of like releases, that are kept apart
UNLIKE_ERRORS = 3  # standard errors by which groups must differ, to be taken for unlike people

CLASS_SPREAD = 0.6  # the believed deviation of a class's rows, relative to their mean

# Beliefs about log shares, as standard deviations. Those for numbers are shared with sampled rows.
POOL_SPREAD = 2.5  # of any one bin
CATEGORY = 1.0  # an effect of size 1 on a category

# The mixtures
COMPONENTS = 8  # per class, in each of the two: one for each lane of the kernel
JITTER = 0.5  # of the cells' deviation: what is added for one, and taken away for the other
FIRST_SPREAD = 0.3  # of the components at the start, relative to the belief's
FIRST_INFORMATION = 1000  # on a column's best known direction, to which evidence is first diluted
STEPS = 30, 30, 60  # of L-BFGS, in each stage
MEMORY = 6  # steps, that L-BFGS remembers

# The additive model
MADE_UP_ROWS = 8192  # by each mixture, at most
MADE_UP_VALUES = 2**22  # in them, or in their components' densities
MAX_DIRECTIONS = 1024  # in all the columns
ADDITIVE_STEPS = 40
CORRECTION_RIDGE = 64  # rows, per squared deviation of the belief
NOISE_RIDGE = 3  # times the noise in a row of the corrected normal equations
LEAST_CURVATURE = 0.5  # of the mixture's, that the corrected equations may have in any direction

# The answer
LEAST_GAIN = 0.002  # in log likelihood per row, for which the mixture is worth its time in scoring
SIGNIFICANT_ERRORS = 3  # standard errors, from which the classes' contrast or a total counts
CERTAIN_ERRORS = 5  # standard errors, from which that contrast counts in full
CHANCE_ERRORS = 2  # standard errors, within which an estimate is taken for chance
LEAST_CAUTION = 1.1  # that is worth its time in scoring
