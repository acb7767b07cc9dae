"""Tell whether rows are sorted by class, which misleads a stream learner."""

import numpy as np

SORTED_BELOW = 0.02  # changes of class, as a share of those in shuffled rows


def is_sorted(counts: np.ndarray, changes: int) -> bool:
    """Compare the changes of class from row to row with those that shuffled rows would have."""
    shuffled = counts.sum() - (counts.astype(float) ** 2).sum() / counts.sum()
    return shuffled > 5 * len(counts) and changes - len(counts) < SORTED_BELOW * shuffled


def looks_sorted(codes: np.ndarray, classes: int) -> bool:
    """Apply `is_sorted` to labels that are all at hand."""
    changes = int(np.count_nonzero(codes[1:] != codes[:-1]))
    if changes - classes >= SORTED_BELOW * len(codes):  # the usual case, which needs no counts
        return False
    counts = np.bincount(codes)
    return is_sorted(counts[counts > 0], changes)
