"""Learn the distribution of the original rows from noisy ones."""
