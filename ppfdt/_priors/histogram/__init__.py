"""For each class, a mixture whose components are products of one histogram per column.

An original value lies in a bin b, and its report in a cell r. With the channel T, the components'
weights and their histograms `shares`, a row of reports has the chance

    p(row | class) = sum_c weight[c] prod_j sum_b T[j][r_j][b] shares[j][b][c]

The E step shares each row among its class's components, and gives counts[column][cell][component].
The M step deconvolves those into shares[column][bin][component], by Richardson and Lucy's method.

`prior` follows the stream, `fit` has the steps of EM, and `mixture` is the result. `grid` lays out
the bins and cells, `cells` finds a value's, and `kernels` has the other compiled loops.
"""
