"""One model from the rows of several owners.

`committee` keeps a learner for each `grouping` of like noises, or for each merged model, and
weighs their answers by a `mixing`. `summary` instead adds up the statistics of learners that share
one noise, as Dask's lanes do, with `recode` to match their categories and `profile` to compare
their rows.
"""
