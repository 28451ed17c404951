"""Dates, times and durations in folded text, as seconds. Each parser gives NaN for other text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .spellings import Flags, Floats, matches

DAY = 86_400
# Two-digit years fall in the hundred years from this one: birthdays need the past more than plans need the future.
FIRST_SHORT_YEAR = 1940

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "|".join([*_MONTHS, "january|february|march|april|june|july|august|sept|september|october|november|december"])
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2}

_CLOCK = r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[ap])\.?m\.?)?"
_OFFSET = r"(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d)(?::(?P<zone_second>\d\d))?)?"
_ZONE = rf" ?(?:(?P<zone>{'|'.join(_ZONES)})|z|utc|gmt)?(?:{_OFFSET})?"
_ORDINAL = "(?:st|nd|rd|th)?"
_GAP = r"(?:[-/ ]|[.,年月] ?)"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH}){_ORDINAL}(?P<gap>{_GAP})(?P<b>\d\d?|{_MONTH}){_ORDINAL}{_GAP}(?P<c>\d{{4}}|\d\d?)日?"
    rf"(?:(?:t|,? +| at ){_CLOCK}{_ZONE})?"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ t]\d\d:\d\d:\d\d(?:\.\d{1,6})?)?"
_DURATION = rf"(?:(?P<day>-?\d+) days?,? ?)?(?:(?P<sign>[+-]?){_CLOCK})?"
_ISO_DURATION = (
    r"(?P<sign>-?)p(?:(?P<day>-?\d+)d)?t(?:(?P<hour>\d+)h)?(?:(?P<minute>\d+)m)?(?:(?P<second>\d+(?:\.\d+)?)s)?"
)


class _Parts:
    """The named groups of a pattern, for the texts that match it."""

    def __init__(self, texts: pa.Array, pattern: str) -> None:
        self.groups = pc.extract_regex(texts, f"^(?:{pattern})$")

    def length(self, name: str) -> Floats:
        return np.asarray(pc.binary_length(self.groups.field(name)), float)

    def starts(self, name: str, text: str) -> Flags:
        return np.asarray(pc.starts_with(self.groups.field(name), text))

    def number(self, name: str, words: dict[str, int] | None = None) -> Floats:
        """A group's value, 0 if it is absent. A word counts as the longest start of it that is in words."""
        encoded = pc.dictionary_encode(self.groups.field(name))
        values = [
            (words or {}).get(text, (words or {}).get(text[:3])) if text.isalpha() else float(text or 0)
            for text in encoded.dictionary.to_pylist()
        ]
        return np.array(values, np.float64)[np.asarray(encoded.indices, np.intp)]

    def clock(self) -> Floats:
        return self.number("hour") * 3600 + self.number("minute") * 60 + self.number("second")

    def time_of_day(self) -> Floats:
        clock = self.clock()
        return np.where(self.length("half") > 0, clock % (DAY / 2) + self.starts("half", "p") * DAY / 2, clock)

    def sign(self) -> Floats:
        return np.where(self.starts("sign", "-"), -1.0, 1.0)


def parse_dates(texts: pa.Array) -> Floats:
    """Seconds since 1970 in UTC. The other dates of the column decide 01/02/2024 by a vote; a tie is month first."""
    seconds = np.full(len(texts), np.nan)
    if matches(texts, _ISO_DATE).all():
        try:
            micros = np.asarray(pc.ascii_upper(texts).cast(pa.timestamp("us")).cast(pa.int64()))
            return np.asarray(micros // 10**6 + micros % 10**6 / 10**6)
        except pa.ArrowInvalid:  # One of them is a day such as 30 February.
            pass
    found = matches(texts, _DATE)
    if found.any():
        parts = _Parts(texts.filter(found), _DATE)
        zone = parts.number("zone_hour") * 3600 + parts.number("zone_minute") * 60 + parts.number("zone_second")
        zone = parts.sign() * zone + parts.number("zone", _ZONES) * 3600
        seconds[found] = _days(parts) * DAY - zone + parts.time_of_day()
    return seconds


def _days(parts: _Parts) -> Floats:
    # A month's name reads as its number negated, which keeps it apart from digits.
    a, b, c = (parts.number(name, {month: -1 - i for i, month in enumerate(_MONTHS)}) for name in "abc")
    year_first = (parts.length("a") == 4) & (a >= 0)
    is_free = ~year_first & (a > 0) & (b > 0) & ~parts.starts("gap", ".")
    votes = int(np.sum(is_free & (a > 12) & (b <= 12))) - int(np.sum(is_free & (b > 12) & (a <= 12)))
    month_first = (a < 0) | (is_free & (a <= 12) & ((b > 12) | (votes <= 0)))
    year = np.where(parts.length("c") == 2, (c - FIRST_SHORT_YEAR) % 100 + FIRST_SHORT_YEAR, c)
    year = np.where(year_first, a, year)
    month = np.abs(np.where(month_first, a, b))
    day = np.where(year_first, c, np.where(month_first, b, a))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).view("datetime64[M]")
    start, end = ((months + np.timedelta64(step, "M")).astype("datetime64[D]").view(np.int64) for step in (0, 1))
    is_real = (year_first | (parts.length("c") > 1)) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.asarray(np.where(is_real, start + day - 1, np.nan))


def parse_durations(texts: pa.Array) -> Floats:
    """Seconds in a duration, or since midnight."""
    seconds = np.full(len(texts), np.nan)
    if (found := matches(texts, _DURATION)).any():
        parts = _Parts(texts.filter(found), _DURATION)
        seconds[found] = parts.number("day") * DAY + parts.sign() * parts.time_of_day()
    if (found := matches(texts, _ISO_DURATION)).any():
        parts = _Parts(texts.filter(found), _ISO_DURATION)
        seconds[found] = parts.sign() * (parts.number("day") * DAY + parts.clock())
    return seconds
