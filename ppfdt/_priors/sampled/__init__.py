"""The histogram mixture as it is learnt from rows that each send a few of their columns.

A report's likelihood runs over the columns that it sent, with the channel T:

    p(report | class) = sum_c weight[c] prod_{j sent} sum_b T[j][cell_j][b] shares[j][b][c]

Such reports say too little for EM or for draws. So they are only counted, and the mixture is the
maximum a posteriori estimate under Gaussian priors on its log shares. Those are called beliefs
here, since a prior is the mixture itself. The pool is the distribution of all classes together.

`tally` counts a stream into `reports`, on the noise's `grid`, and `drift` tests the counts for a
change. `fit` finds the `mixture` from the `likelihood` and the `beliefs`, and tempers it for the
columns' `dependence`.
"""
