"""A classifier fitted to noisy counts of columns and of pairs. docs/counts.md has the method.

The bins of all the columns are numbered end to end, and [bin] here means that axis. A class's
cells are those bins' counts, and then each pair's table, flattened. A histogram mixture expects

    count[y][a][b] = rows[y] * sum_c weights[y][c] shares[a][y][c] shares[b][y][c]

rows of class y in bins a and b.

`totals` adds up releases into `tables`. `fit` matches a mixture to those under its `beliefs`, and
an `additive` model imitates it. `scatter` corrects that for the correlations which the mixture
missed. `model` weighs the parts, and `mixture` puts the result in the form that scores rows.
"""
