"""Models of the original rows, p(x | class), learnt from noisy ones. docs/method.md has the method.

Each is a finite mixture for every class. It is called a prior because a row's original is drawn
from the posterior p(x | report, class), which is in proportion to p(report | x) p(x | class).

    gaussian/   Gaussian mixtures, by EM, for additive noise
    histogram/  mixtures of products of histograms, by EM and deconvolution, for the same rows
    sampled/    a histogram mixture, by L-BFGS, for rows that each send a few columns
    counted/    a histogram mixture and an additive model, for noisy contingency tables

`window` trains the first two on a stream, and `frozen` holds any of them for drawing and scoring.

Shapes are written as [row][feature]. These words name axes and arrays throughout:

    report     a row after the noise. The channel is p(report | original)
    feature    a column, in the table's order
    value      a numeric column, standardised. A mixture's columns are the values, and then the
               categorical columns
    slot       a category's index among those of all the categorical columns
    bin, cell  a range of one column's originals, and a range of its reports
    shares     probabilities that add up to 1
    owner      [component]: its class. All the classes' components lie in one array, by class
    starts     [class + 1]: each class's first component, and then the number of components
    position   a row's index in the stream
"""
