"""The histogram mixture that is fitted to noisy counts."""
