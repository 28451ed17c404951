"""The two watermarks that the RINTAW paper compares with, as its Appendix A.1 describes them. Both edit cells."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rintaw_sampler import Key

PAIRS = 5  # WGTD's m: [0, 1) is cut into twice as many intervals
KEY_CELL_EVERY, REACH, DOMAINS = 10, 25.0, 500  # TabularMark's 10% of rows, p and k


def _keyed(key: Key, use: str) -> np.random.Generator:
    return np.random.default_rng(list(key.subkey(use)))


def _z(green: np.ndarray) -> float:
    """The one-proportion test of green against a half."""
    return float(2 * green.sum() - len(green)) / math.sqrt(max(1, len(green)))


def green_intervals(key: Key, column: str) -> np.ndarray:
    """WGTD's list for one column: one interval of each consecutive pair."""
    return 2 * np.arange(PAIRS) + _keyed(key, f"wgtd {column}").integers(2, size=PAIRS)


def wgtd_mark(table: pd.DataFrame, numeric: Sequence[str], key: Key, random: np.random.Generator) -> pd.DataFrame:
    """WGTD (He et al., 2024): a fractional part outside the green intervals is redrawn in the nearest of them."""
    marked = table.copy()
    for name in numeric:
        values, green = table[name].to_numpy(float), green_intervals(key, name)
        place = values % 1 * 2 * PAIRS
        nearest = green[np.abs(place[:, None] - (green + 0.5)).argmin(1)]
        moved = np.floor(values) + (nearest + random.random(len(values))) / (2 * PAIRS)
        marked[name] = np.where(np.isin(np.floor(place), green), values, moved)
    return marked


def wgtd_z(table: pd.DataFrame, numeric: Sequence[str], key: Key) -> float:
    """Tests the green share of all numeric cells that are left."""
    green = [np.zeros(0, bool)]
    for name in table.columns.intersection(numeric):
        values = table[name].to_numpy(float)
        green.append(np.isin(np.floor(values[~np.isnan(values)] % 1 * 2 * PAIRS), green_intervals(key, name)))
    return _z(np.concatenate(green))


def _key_cells(key: Key, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """TabularMark's rows, one in each ten, and which domains are green for each: [cells] and [cells, DOMAINS]."""
    cells = rows // KEY_CELL_EVERY
    places = KEY_CELL_EVERY * np.arange(cells) + _keyed(key, "key cells").integers(KEY_CELL_EVERY, size=cells)
    lots = _keyed(key, "domains").random((cells, DOMAINS))
    return places, lots < np.median(lots, 1, keepdims=True)


def tabularmark_mark(table: pd.DataFrame, column: str, key: Key, random: np.random.Generator) -> pd.DataFrame:
    """TabularMark (Zheng et al., 2024): each key cell gains noise from one of its green domains of [-p, p]."""
    places, green = _key_cells(key, len(table))
    domains = (random.random(green.shape) * green).argmax(1)
    values = table[column].to_numpy(float, copy=True)
    values[places] += (domains + random.random(len(places))) * 2 * REACH / DOMAINS - REACH
    return table.assign(**{column: values})


def tabularmark_z(table: pd.DataFrame, original: pd.DataFrame, column: str, key: Key) -> float:
    """Tests the green share of the key cells' differences from the original, matching rows by position.

    The domains repeat beyond ±p. If those differences counted as red, merely being near the original would score.
    """
    places, green = _key_cells(key, min(len(table), len(original)))
    cells = table[column].to_numpy(float)[places] if column in table else np.full(len(places), np.nan)
    domains = np.floor((cells - original[column].to_numpy(float)[places] + REACH) * DOMAINS / (2 * REACH))
    present = np.flatnonzero(~np.isnan(cells))
    return _z(green[present, (domains[present] % DOMAINS).astype(int)])
