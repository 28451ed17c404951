"""Numbers that may be dates or durations, as one program or another stores them.

Each rule here is needed by a form of leak in `benchmarks.files_leaks`.
"""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np

from ..format.dates import DAY
from ..format.spellings import Floats

# For each program, the ways in which it stores a date: the instant that it counts from, and the unit that it counts.
COUNTS: dict[str, list[tuple[str, str]]] = {
    "spreadsheet": [("1899-12-30", "D")],
    "Unix": [
        *(("1970-01-01", unit) for unit in ("ms", "us", "ns", "D")),
        ("1582-10-14", "s"),  # SPSS
        ("-4713-11-24T12", "D"),  # SQLite's Julian days
        ("0001-01-01", "100ns"),  # .NET
    ],
    "SAS, Stata": [("1960-01-01", "D"), ("1960-01-01", "ms")],
}
# A count of days or seconds is taken for dates only if they would all lie within these years.
USUAL_YEARS = range(1990, 2051)
# These wider years hold if the column's name suggests dates, and for the median of a count of smaller units.
NAMED_YEARS = range(1902, 2101)
# A spreadsheet's dates are tried from this year on, or its columns of birthdays would be missed.
FIRST_SPREADSHEET_YEAR = 1954
# Many databases use a date in this year for "no end".
LAST_YEAR = 9999
# Seconds since 1960 look like dates ten years on, so a column whose median is in these years is also tried as such.
FUTURE_YEARS = range(2027, 2050)
# Smaller numbers are not taken for dates, nor larger ones for days of a duration.
MIN_COUNT = 3000
# A pattern in the digits means something only among so many distinct numbers.
MIN_NUMBERS = 20
MONTHS = 12
YEAR = 365.25 * DAY

_DATE_NAME = re.compile("date|datum|fecha|time|day|dob|birth|born|when|created|updated|start|^end|^at$|ed(at|on)$")
_DURATION_NAME = re.compile("duration|dauer|elapsed|wait|delay|time|length|span|stay")


def redatings(names: Sequence[str], columns: Sequence[Floats]) -> list[dict[int, Floats]]:
    """The ways to read a table's doubtful columns, each as seconds by place. `columns` are their sorted levels."""
    doubts = {i: found for i, column in enumerate(columns) if (found := meanings(names[i], column))}
    # The columns of one file nearly always come from one program, and another column may look like its dates by chance.
    ways = [{i: next(iter(found)) for i, found in doubts.items()}]
    for program in dict.fromkeys(program for found in doubts.values() for program in found):
        dates, lengths = program.removesuffix(" length"), program
        ways.append({i: each for i, found in doubts.items() for each in (dates, lengths) if each in found})
    ways += [{i: program for i, program in way.items() if _DATE_NAME.search(names[i])} for way in ways]
    distinct = dict.fromkeys(tuple(way.items()) for way in ways if way)
    return [{i: doubts[i][program] for i, program in way} for way in distinct]


def meanings(name: str, numbers: Floats) -> dict[str, Floats]:
    """What a column's sorted numbers would be in seconds, by the program or mishap that would have made them."""
    if not len(numbers) or not (size := max(-numbers[0], numbers[-1])) < np.iinfo(np.int64).max:
        return {}
    found = _durations(name, numbers)
    if size <= MIN_COUNT:
        return found
    for program, counts in COUNTS.items():
        for start, unit in counts:
            if program not in found and _are_dates(name, numbers, start, unit):
                found[program] = _as_seconds(numbers, start, unit)
    return found | (_packed_dates(numbers) or _misread_dates(numbers))


def _as_seconds(numbers: Floats, start: str, unit: str) -> Floats:
    """Seconds since 1970. A fraction of a day is not exact, so it is taken to the nearest millisecond."""
    first = float(np.datetime64(start, "s").astype(np.int64))
    if unit == "D":
        return (first + numbers * DAY).round(3)
    return first + numbers / _per_second(unit)


def _per_second(unit: str) -> float:
    return float(np.timedelta64(1, "s") / np.timedelta64(1, unit))  # type: ignore[call-overload]


def _year(seconds: float) -> int:
    return 1970 + int(seconds // YEAR)


def _are_dates(name: str, numbers: Floats, start: str, unit: str) -> bool:
    probes = numbers[[0, len(numbers) // 2, max(0, len(numbers) - 2), -1]]
    low, middle, next_highest, high = map(_year, _as_seconds(probes, start, unit))
    if unit in ("ms", "us", "ns"):  # Few other numbers are this large. Birthdays lie on both sides of the start.
        start_year = _year(_as_seconds(np.zeros(1), start, unit)[0])
        return max(start_year - low, high - start_year) > 2 and middle in NAMED_YEARS and low > 0

    years = NAMED_YEARS if _DATE_NAME.search(name) else USUAL_YEARS
    high = next_highest if high == LAST_YEAR else high
    if (start, unit) in COUNTS["spreadsheet"]:
        return min(years.start, FIRST_SPREADSHEET_YEAR) <= low and FIRST_SPREADSHEET_YEAR < high < years.stop
    has_clock = unit != "D" or "T" in start  # Of the counts of days, only Julian ones hold the time of day too.
    return low in years and high in years and (has_clock or not (numbers % 1).any())


def _packed_dates(numbers: Floats) -> dict[str, Floats]:
    """Dates that are written as 20240131."""
    if len(f"{numbers[-1]:.0f}") != len("YYYYMMDD"):
        return {}
    try:
        days = np.array([date.fromisoformat(f"{number:.0f}") for number in numbers], "datetime64[D]")
    except ValueError:
        return {}
    return dict.fromkeys(COUNTS, days.astype(float) * DAY)


def _misread_dates(numbers: Floats) -> dict[str, Floats]:
    """Other readings of numbers that already look like seconds since 1970."""
    typical = _year(np.median(np.abs(numbers)))
    if not _year(0) < typical < NAMED_YEARS.stop or _year(numbers[-1]) > LAST_YEAR:
        return {}
    found = {}
    days = (numbers // DAY).astype(np.int64).view("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, month = (days - months).view(np.int64), months.view(np.int64) % MONTHS
    if day.max() < MONTHS and (day != month).any():  # Nothing showed whether the day or the month came first.
        swapped = (months + (day - month)).astype("datetime64[D]") + month
        found["day for month"] = numbers + (swapped - days).view(np.int64) * DAY

    # Midnight in some zone, with its summer time, may have been given in UTC.
    times = numbers % DAY
    if len(numbers) >= MIN_NUMBERS and times.any() and np.ptp((times + DAY / 2) % DAY) <= 1 / _per_second("h"):
        found["zone"] = np.round(numbers / DAY) * DAY
    if _year(np.median(numbers)) in FUTURE_YEARS:
        found["SAS, Stata"] = _as_seconds(numbers, "1960-01-01", "s")
    return found


def _durations(name: str, numbers: Floats) -> dict[str, Floats]:
    """Whole seconds that are counted in a smaller unit, or as fractions of a day."""
    if len(numbers) < MIN_NUMBERS and not _DURATION_NAME.search(name):
        return {}
    some = numbers[:: 1 + len(numbers) // 100]
    if numbers[-1] <= MIN_COUNT:
        is_short_decimal = np.allclose(some, some.round(4), rtol=0, atol=1e-7)
        is_days = not is_short_decimal and np.allclose(some * DAY, (some * DAY).round(), rtol=0, atol=0.01)
        return {"spreadsheet length": (numbers * DAY).round()} if is_days else {}
    for seconds in (numbers / _per_second(unit) for unit in ("ns", "us", "ms")):
        # Dates are whole seconds too, but their least is most of their greatest.
        if numbers[0] < numbers[-1] / 4 and not (seconds % 1).any():
            is_round_sum = not (seconds % 10).any() and (seconds % 60).any()
            return {} if is_round_sum else dict.fromkeys(["Unix length", "SAS, Stata length"], seconds)
    return {}
