"""DuckDB connections, and the SQL that turns cells into values and back."""

import glob
import re
from pathlib import Path

import duckdb

from ._options import ReadOptions

BAD_VALUE = "ppfdt: unreadable value"

# Each cursor needs these anew.
SESSION_SETTINGS = (
    "SET enable_progress_bar = false;"  # it would be drawn on standard output
    "SET disable_parquet_prefetching = true;"  # it holds several whole row groups in memory
    "SET streaming_buffer_size = '64MB';"  # so that reading goes on while a batch is in use
)

GAPS = ("", "?")
# These mean a gap among numbers only: among categories, NA is a country and None is an answer.
NUMBER_GAPS = ("na", "n/a", "#n/a", "nan", "null", "none")
_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # trim's

# What a spreadsheet would run, behind any number of the apostrophes that stop it.
_FORMULA = r"(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"[+-](\d+\.?\d*|\.\d+)?"

# A number as people write it: with any marks, a sign, a currency, or a short unit.
NUMBER_LIKE = (
    "[-+(\u2212\u2013 ]*(?:[$€£¥₹] ?|[A-Z]{3} )?-?[.,]?[0-9][0-9.,'\u2019 \u00a0\u202f]*"
    "(?:[eE][-+]?[0-9]+)?(?:[-%$€£¥₹)]|[ \u00a0][A-Za-z°]{1,5}|[kKmM]|[kcm][gm])?"
)


def connect(**settings: str | int | bool) -> duckdb.DuckDBPyConnection:
    """Open a private database that fetches no extension and writes no file of its own."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "preserve_insertion_order": True,
            "temp_directory": "",
            **settings,
        }
    )
    connection.execute(SESSION_SETTINGS)
    return connection


def literal(text: str) -> str:
    """Quote a value."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quote a column's name."""
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """Quote a path so that it is one local file, and never a pattern or a URL."""
    return literal(glob.escape(str(path.absolute())))


def neutralised(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    pattern = literal(f"^'*{_FORMULA}")
    return (
        f"CASE WHEN regexp_matches({text}, {pattern}) "
        f"AND NOT regexp_full_match({text}, {literal(_HARMLESS)}) "
        f"THEN '''' || {text} ELSE {text} END"
    )


def restored(text: str) -> str:
    """Undo `neutralised`."""
    pattern = literal(f"^'+{_FORMULA}")
    return (
        f"CASE WHEN prefix({text}, '''') AND regexp_matches({text}, {pattern}) "
        f"THEN substr({text}, 2) ELSE {text} END"
    )


def restore_name(name: str) -> str:
    """Undo `neutralised` for a header, which is read without SQL."""
    return name[1:] if re.match(f"'+{_FORMULA}", name) else name


def category(text: str, options: ReadOptions) -> str:
    """Trim text, and make its gaps NULL."""
    gaps = ", ".join(map(literal, (*GAPS, *(options.missing or ()))))
    return f"CASE WHEN trim({text}) NOT IN ({gaps}) THEN trim({text}) END"


def category_of(text: str, options: ReadOptions) -> str | None:
    """Do as `category`, without SQL."""
    trimmed = text.strip(_SPACES)
    return None if trimmed in (*GAPS, *(options.missing or ())) else trimmed


def is_present(text: str, options: ReadOptions) -> str:
    """Test that text in a column of numbers or booleans is not a gap."""
    gaps = ", ".join(map(literal, NUMBER_GAPS))
    return f"coalesce(lower({category(text, options)}) NOT IN ({gaps}), false)"


def try_number(text: str, options: ReadOptions) -> str:
    """Read text as a number with the chosen marks, or else as NULL."""
    valid = f"NOT contains({text}, '_')"  # DuckDB would read the age band 10_19 as 1019
    if options.missing:
        valid += f" AND {category(text, options)} IS NOT NULL"
    if options.thousands:
        mark = "[ \u00a0\u202f]" if options.thousands == " " else f"[{options.thousands}]"
        grouped = literal(rf"\s*[-+]?\d{{1,3}}({mark}\d{{3}})+([{options.decimal_mark}]\d*)?\s*")
        text = (
            f"CASE WHEN regexp_full_match({text}, {grouped}) "
            f"THEN regexp_replace({text}, {literal(mark)}, '', 'g') ELSE {text} END"
        )
    if options.decimal_mark == ",":  # a point that remains becomes a comma, which no number holds
        text = f"translate({text}, ',.', '.,')"
    return f"CASE WHEN {valid} THEN TRY_CAST({text} AS DOUBLE) END"


def strict(attempt: str, text: str, options: ReadOptions) -> str:
    """Give `attempt`, but stop the query where it is NULL for text that is not a gap."""
    failure = f"CASE WHEN {is_present(text, options)} THEN error({literal(BAD_VALUE)}) END"
    return f"coalesce({attempt}, {failure})"
