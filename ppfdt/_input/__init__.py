"""From the user's X and y to the float matrix and the class codes that the core reads.

`tables` gives one interface to every kind of table. A `Schema` describes the columns and encodes
rows, and `Labels` does likewise for y. `notation`, `dates` and `cell_counts` read text, for the
command line too.
"""
