"""From the cells of some inputs to the values that a model or a noise takes.

A command opens `Inputs` (files) or a `Pipe`. Both are `Columns`, which settles each column's `Kind`
from the options, the file's types or a `ColumnSurvey` of its text. The command then makes a
`Request`, and gets Arrow batches that `values.convert` has converted and checked. A bad row is a
`Fault`: it stops a file, and a pipe may set it aside.
"""
