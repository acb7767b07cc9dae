"""Bytes to Arrow batches and back.

`opening` chooses a `Reader` for an input: `delimited`, `json_lines`, `arff` or `parquet`. The text
formats get their characters from a `Feed`, which is a `File` or `StandardInput`, so one parser
serves both files and pipes. A reader only cuts rows into cells: `ppfdt.cli.reading` gives them
their meaning.
"""
