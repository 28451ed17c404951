"""Undoes what other programs do to text and dates.

The generator may have given the cells just as they are, so a mended table is only ever another way to read it.
"""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..files.guesses import each_text
from ..format.values import cell_text

FIRST_ROWS = 64  # show how a column spells its dates
TRIED_ROWS, TRIED_TEXTS = 2000, 30  # show whether a column's letters outside ASCII were misread
MISREAD_AS = [f"sloppy-windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1257)]
MISREAD_AS += ["latin-1", "mac-roman", "cp437", "cp850", "gbk", "cp932"]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
# Spellings that have no canonical value as a date or a duration, and how to give them one.
_SPELLINGS = {
    rf"(\d\d?){_MONTH}(\d\d|\d{{4}})": r"\1 \2 \3",  # SAS, Stata
    rf"(\d\d?){_MONTH}(\d\d|\d{{4}})[: ]+({_CLOCK})": r"\1 \2 \3 \4",
    rf"{_MONTH}(\d{{4}})": r"1 \1 \2",
    r"(\d{4})m(\d\d?)": r"\1-\2-1",
    r"(\d\d-\w{3}-\d+|\d{4}-\d\d-\d\d)[ -](\d\d)\.(\d\d)\.(\d\d(?:\.\d+)?(?: [ap]m)?)": r"\1 \2:\3:\4",  # Oracle, Db2
    r"(\d{4})(\d\d)(\d\d)t(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)z?": r"\1-\2-\3 \4:\5:\6",
    rf"(?:\w{{3}} )?{_MONTH} +(\d\d?) ({_CLOCK})(?: \w{{3,4}})? (\d{{4}})": r"\1 \2 \4 \3",  # C, Java
    rf"{_MONTH} +(\d\d?) (\d{{4}}) +(\d\d?:\d\d:\d\d):(\d+[ap]m)": r"\1 \2 \3 \4.\5",  # SQL Server
    rf"{_MONTH}  (\d) (\d{{4}}(?: +{_CLOCK}[ap]m)?)": r"\1 \2 \3",
    r"/date\((-?\d+)(?:[+-]\d{4})?\)/": r"\1e-3",  # .NET
    r"(?:interval ')?\+?(\d+)[ .](\d\d:\d\d:\d\d(?:\.\d+)?)(?:' day to second)?": r"\1 days \2",  # Spark, Oracle, .NET
    r"(p\d+d)": r"\1t",
    r"(\d+h)?(\d+m)?(\d+(?:\.\d+)?s)": r"pt\1\2\3",  # Go
    r"(-?\d+(?:\.\d+)?) secs": r"\1",  # R
    r"0000-00-00(?: 00:00:00)?": "",  # MySQL
    # A zone that was added later leaves the clock as it was.
    rf"(.+[ t]{_CLOCK}) ?(?:[+-](?:0[1-9]|1\d|00:?[1-5]\d)[:\d]*|[ecmp][sd]t|ces?t|bst|[a-z]+/\w+)(?:\[.*\])?": r"\1",
    rf"(.+[ t]{_CLOCK})(?:z|\+00:00)\[.*\]": r"\1",
}
_ANY_SPELLING = re.compile(f"^(?:{'|'.join(_SPELLINGS)})$", re.IGNORECASE | re.MULTILINE)


def mended(rows: pd.DataFrame, texts: pa.ChunkedArray) -> pd.DataFrame:
    """The rows with their dates in a known spelling and without a zone, and their misread UTF-8 read again.

    The rows themselves if there is nothing to mend. `texts` are their canonical texts.
    """
    words = [name for name, dtype in rows.dtypes.items() if dtype.kind in "OUM"]
    columns = {name: column for name in words if (column := _mended_dates(rows[name])) is not None}
    if columns:
        rows = pd.DataFrame({**dict(rows.items()), **columns}, copy=False)
    is_plain = not len(texts) or pc.all(pc.string_is_ascii(texts.cast(pa.large_string()))).as_py()
    if is_plain and "".join(map(str, rows.columns)).isascii():
        return rows
    return _read_again(rows, [text for name in words for text in _outside_ascii(rows[name])])


def _read_again(rows: pd.DataFrame, texts: list[str]) -> pd.DataFrame:
    """ftfy judges each text by itself, and so passes over short ones. A whole table's texts show the code page."""
    from ftfy import fix_encoding  # It also brings the "sloppy" code pages, which have a letter for every byte.

    def undone(text: str, code_page: str) -> str:
        try:
            return text.encode(code_page).decode()
        except UnicodeError:
            return text

    texts += [name for name in map(str, rows.columns) if not name.isascii()]
    counts = {page: sum(undone(text, page) != text for text in texts) for page in MISREAD_AS}
    page = max(counts, key=counts.__getitem__)
    if 2 * counts[page] <= len(texts) and all(fix_encoding(text) == text for text in texts):
        return rows
    return each_text(lambda text: text if text.isascii() else fix_encoding(undone(text, page)), rows, names=True)


def _outside_ascii(column: pd.Series) -> list[str]:
    cells = column.array[:: 1 + len(column) // TRIED_ROWS].tolist() if column.dtype.kind != "M" else []
    return list(dict.fromkeys(cell for cell in cells if isinstance(cell, str) and not cell.isascii()))[:TRIED_TEXTS]


def _mended_dates(column: pd.Series) -> pd.Series | None:
    if column.dtype.kind == "M":
        zone = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)
        return None if zone is None or str(zone) == "UTC" else column.dt.tz_localize(None)
    first = {str(cell) for cell in column.array[:FIRST_ROWS].tolist()}
    if not _ANY_SPELLING.search("\n".join(text for text in first if len(text) <= 64)):
        return None
    cells = pa.array(map(cell_text, column.tolist()), pa.string(), mask=column.isna().to_numpy())
    for pattern, replacement in _SPELLINGS.items():
        cells = pc.replace_substring_regex(cells, f"(?i)^{pattern}$", replacement)
    return pd.Series(pd.arrays.ArrowExtensionArray(cells), column.index)
