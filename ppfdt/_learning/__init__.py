"""Learning one stream. Each layer calls the next:

`learner`   the lock, and all that callers can do with a model
`intake`    encodes a table as a `Batch`, and checks it at the `gate`
`stream`    holds back the first rows, which are the warm-up
`engine`    the training loop: a source turns noisy rows into training rows for the `trees`
"""
