"""Output: atomic writes, the binary container of model and counts files, and text for users."""
