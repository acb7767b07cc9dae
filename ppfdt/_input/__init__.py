"""Turn users' tables, labels and parameters into checked arrays and values."""
