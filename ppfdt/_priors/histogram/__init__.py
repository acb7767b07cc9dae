"""The histogram mixture: per class, components that are products of one histogram per column."""
