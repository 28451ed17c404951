"""Signs that a table was not read as it was meant, so that "not found" says little."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from ..tables.sample import Sample

MOSTLY = 0.5
SOME = 0.005  # of the distinct texts
# What is said of a table in which some texts match.
_DAMAGED_TEXT = {
    r"\x{fffd}|^\?{2,}$|^\pL{0,9}\?+\pL{1,9}$": "Some letters were lost when it was saved, and stand as ? or \ufffd.",
    r"^#{3,}$": "Some cells were saved as ####, from a column that was too narrow.",
}


def misreading(sample: Sample) -> str | None:
    """Why the table was probably misread, and what to do."""
    cause = _cause(sample)
    return cause and f'It may have been misread. {cause} Test the original, or save it again as "CSV UTF-8" or Parquet.'


def _cause(sample: Sample) -> str | None:
    cells = sample.cells
    names = [str(column.name) for column in cells.columns]
    texts = cells.texts["text"].cast(pa.large_string())
    if len(texts) and sample.columns <= 3 and pc.mean(pc.match_substring_regex(texts, r"^[\[{]")).as_py() > MOSTLY:
        return "Its cells are lists or records, which may hold the real columns."
    if sample.columns == 1 and len(texts) > MOSTLY * len(cells.levels):
        return "It has one column, of text, so its separator may be an unusual one."
    if sum(bool(re.match(r"Unnamed: \d", name)) for name in names) > MOSTLY * len(names):
        return "Most columns have no name, so a title may have been taken for its header."
    if any(len(re.findall(r"[,;|\t]", name)) >= 2 for name in names if len(name) > 40 or len(names) <= 2):
        return "A column's name holds separators, so its cells may not have been split."
    if float(cells.tally.sum() / cells.counts.sum()) < 0.25 * len(names):
        return "Most of its cells are empty, so its rows may not line up with its header."
    if any(way.startswith("code page") for way in sample.others):
        return "It is not in UTF-8, and its code page had to be guessed."
    shares = {cause: pc.mean(pc.match_substring_regex(texts, mark)).as_py() for mark, cause in _DAMAGED_TEXT.items()}
    return next((cause for cause, share in shares.items() if (share or 0) > SOME), None)
