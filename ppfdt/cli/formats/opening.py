"""Choose the reader of an input, by its name or else by its first line."""

import math
import os
import re
from contextlib import ExitStack

from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.delimited import Delimited
from ppfdt.cli.formats.files import File, explaining_read_errors
from ppfdt.cli.formats.json_lines import JsonLines
from ppfdt.cli.formats.parquet import Parquet, parts_in
from ppfdt.cli.formats.reader import Reader
from ppfdt.cli.formats.sidecar import noise_beside
from ppfdt.cli.formats.text import HEAD_LINES, Expected, Feed, TextReader, has_bad_bytes

COUNTS_ENDING = ".counts"

_PARQUET = (".parquet", ".parq", ".pq")
_is_json_object = re.compile(r"""\s*\{\s*["'}]""").match
_is_json_document = re.compile(r"\s*(\[\s*(\{|$)|\{\s*$)").match


def open_reader(
    path: str, options: ReadOptions, expected: Expected, resources: ExitStack
) -> Reader:
    """Open a file, a folder, or all of standard input."""
    with explaining_read_errors("standard input" if path == "-" else path, options):
        if path != "-" and os.path.isdir(path):
            return Parquet(path, parts_in(path))
        file = File(path, options, resources)
        if file.ending == COUNTS_ENDING:
            raise ValueError("It holds counts and no rows, so only `ppfdt train` takes it.")
        with file.binary() as content:
            has_magic = content.read(5) == b"PAR1\x15"  # and the start of its first page
        if has_magic or file.ending in _PARQUET:
            return Parquet(file.title, [(file.seekable, {})])
        reader = open_text(file, options, expected, scans_keys=expected.takes_all)
    noise = noise_beside(path)
    if noise:
        reader.fingerprint = noise.fingerprint
    return reader


def open_text(feed: Feed, options: ReadOptions, expected: Expected, scans_keys: bool) -> TextReader:
    """Open text of any format. `scans_keys` is as for `JsonLines`."""
    skip = options.skip or 0
    first = _first_line(feed, skip)
    if "\0" in first or has_bad_bytes(first):
        raise UnicodeError
    if first.lstrip().lower().startswith(("@relation", "@attribute")):
        from ppfdt.cli.formats.arff import Arff

        return Arff(feed)
    if _is_json_document(first):
        raise ValueError(
            "It is a JSON array or document, and not JSON Lines. Write one object on each line, "
            "as jq -c '.[]' does."
        )
    if any(map(_is_json_object, [first, *feed.head(skip + 2, 0)[skip:]])):  # the first may be junk
        return JsonLines(feed, expected, skip, scans_keys)
    return Delimited(feed, options, expected)


def _first_line(feed: Feed, skip: int) -> str:
    """Wait for a line that is not blank, and pass over those that may be ARFF's comments."""
    n_wanted = skip + 1
    patience = math.inf
    while len(feed.head(n_wanted, patience)) == n_wanted:
        lines = feed.head(2 * n_wanted + HEAD_LINES, 0)[skip:]
        for line in lines:
            if line.strip() and not line.lstrip().startswith("%"):
                return line
        n_wanted = skip + len(lines) + 1
        if any(map(str.strip, lines)):  # what looks like a comment may be a header
            patience = 1.0
    return ""
