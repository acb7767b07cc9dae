"""For each class, a mixture of Gaussians times independent categorical columns.

Under additive noise of diagonal covariance N, a component N(mean, C) of originals gives reports
w ~ N(mean, C + N). So EM fits the reports, and N is subtracted afterwards. Given a report,

    x | w ~ N(mean + G (w - mean), C - G C)      with G = C (C + N)^-1

Covariances are block-diagonal, and are held as [component][block][value][value].

`prior` follows the stream, and keeps `moments`. `fit` runs batch EM, with the steps `expect` and
`maximise`. `estimate` and `shrink` are the last, full M step, whose result is a `mixture`. That is
evaluated by `density` and `draw` for reports, and by `originals`, all on top of `lanes`.
"""
