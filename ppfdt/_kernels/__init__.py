"""What every loop stands on: vector kernels, tiles of rows, random bits and threads."""
