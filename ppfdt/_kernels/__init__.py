"""Low-level parts that the loops share: vector kernels, tiles of rows, random bits and threads."""
