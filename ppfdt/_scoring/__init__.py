"""Answer rows from a finished predictor. Nothing here learns."""
