"""Numbers that may be dates or durations, as one program or another stores them."""

import re
from collections.abc import Sequence

import numpy as np

from ..format.dates import DAY
from ..format.spellings import Floats

YEAR = 365.25 * DAY
# Where each program counts from, in seconds since 1970.
SPREADSHEET, SAS, SPSS = -25_569 * DAY, -3653 * DAY, -141_428 * DAY
JULIAN, DOT_NET = -2_440_587.5 * DAY, -719_162 * DAY
# Program: (start, seconds in a unit) for each way in which it stores dates.
COUNTS: dict[str, list[tuple[float, float]]] = {
    "spreadsheet": [(SPREADSHEET, DAY)],
    "Unix": [(0, 1e-3), (0, 1e-6), (0, 1e-9), (0, DAY), (SPSS, 1), (JULIAN, DAY), (DOT_NET, 1e-7)],
    "SAS, Stata": [(SAS, DAY), (SAS, 1e-3)],
}
USUAL_YEARS, NAMED_YEARS = (1990, 2050), (1902, 2100)  # that dates lie within; the second with a name to suggest them
LEAST_COUNT = 3000  # smaller numbers are not taken for dates
FEWEST = 20  # distinct numbers, for a pattern in their digits to mean anything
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
    return [
        {i: doubts[i][program] for i, program in way} for way in dict.fromkeys(tuple(w.items()) for w in ways) if way
    ]


def meanings(name: str, numbers: Floats) -> dict[str, Floats]:
    """What a column's sorted numbers would be in seconds, by the program or mishap that would have made them."""
    if not len(numbers) or not max(-numbers[0], numbers[-1]) < 1e19:
        return {}
    found = _durations(name, numbers)
    if max(-numbers[0], numbers[-1]) <= LEAST_COUNT:
        return found
    for program, counts in COUNTS.items():
        for start, unit in counts:
            if program not in found and _are_dates(name, numbers, start, unit):
                found[program] = start + numbers * unit if unit >= 1 else start + numbers / round(1 / unit)
                found[program] = found[program].round(3) if unit == DAY else found[program]
    if 1e7 < np.median(np.abs(numbers)) < 1e10 and numbers[-1] < 1e12:
        found |= _other_seconds(numbers)
    return found


def _are_dates(name: str, numbers: Floats, start: float, unit: float) -> bool:
    low, middle, high = 1970 + (start + numbers[[0, len(numbers) // 2, -1]] * unit) / YEAR
    size = max(-numbers[0], numbers[-1])
    if unit < 1 and abs(start) < 1e9:  # Few other numbers are this large. Birthdays lie on both sides of the start.
        return bool(size * unit > 3 * YEAR and abs(middle - 1970) < 130 and low > 1600)
    first, last = NAMED_YEARS if _DATE_NAME.search(name) else USUAL_YEARS
    if start == SPREADSHEET:
        first = min(first, 1954)
    elif unit == DAY and start != JULIAN and (numbers % 1).any():
        return False
    if 9999 < high < 10_001 and len(numbers) > 1:  # stands for "no end"
        high = 1970 + (start + numbers[-2] * unit) / YEAR
    return bool(first < low and high < last + 1 and (size > 20_000 or start != SPREADSHEET))


def _other_seconds(numbers: Floats) -> dict[str, Floats]:
    found = {}
    if numbers[0] > 19_000_000 and numbers[-1] <= 99_991_231 and (numbers % 10_000 <= 1231).all():  # 20240131
        months = ((numbers // 10_000 - 1970) * 12 + numbers // 100 % 100 - 1).astype(np.int64).view("datetime64[M]")
        return dict.fromkeys(COUNTS, (months.astype("datetime64[D]").view(np.int64) + numbers % 100 - 1) * DAY)
    # No day is over 12, so nothing showed whether the day or the month came first.
    days = (numbers // DAY).astype(np.int64).view("datetime64[D]")
    months = days.astype("datetime64[M]")
    day, month = (days - months).view(np.int64), months.view(np.int64) % 12
    if day.max() < 12 and (day != month).any():
        swapped = (months + (day - month)).astype("datetime64[D]") + month
        found["day for month"] = numbers + (swapped - days).view(np.int64) * DAY
    # Midnight in some zone, with its summer time, and then given in UTC.
    if len(numbers) >= FEWEST and (times := numbers % DAY).any() and np.ptp((times + DAY / 2) % DAY) <= 3600:
        found["zone"] = np.round(numbers / DAY) * DAY
    # Seconds since 1960 look like dates ten years on.
    if 2027 < 1970 + np.median(numbers) / YEAR < 2050:
        found["SAS, Stata"] = numbers + SAS
    return found


def _durations(name: str, numbers: Floats) -> dict[str, Floats]:
    """Whole seconds that are counted in a smaller unit, or as fractions of a day."""
    if len(numbers) < FEWEST and not _DURATION_NAME.search(name):
        return {}
    some = numbers[:: 1 + len(numbers) // 100]
    if numbers[-1] < 10_000:
        is_short_decimal = np.abs(some * 1e4 - (some * 1e4).round()).max() < 1e-3
        is_days = not is_short_decimal and np.abs(some * DAY - (some * DAY).round()).max() < 0.01
        return {"spreadsheet length": (numbers * DAY).round()} if is_days else {}
    for per_second in 1e9, 1e6, 1e3:
        # Dates are such multiples too, but their least is most of their greatest.
        if numbers[0] < numbers[-1] / 4 and not (some % per_second).any():
            is_round_sum = not (some % (10 * per_second)).any() and (some % (60 * per_second)).any()
            return {} if is_round_sum else dict.fromkeys(["Unix length", "SAS, Stata length"], numbers / per_second)
    return {}
