"""Helpers that compare tables by canonical value."""

import numpy as np
import pandas as pd

from rintaw_sampler.format.values import distinct_values, normal_name


def canonical(cells, precision=np.float64):
    """Each cell as a float, as normalised text, or as None if it is missing."""
    codes, numbers, is_text, texts = distinct_values(
        cells if isinstance(cells, pd.Series) else pd.Series(cells, dtype=object)
    )
    entries = np.array([None if np.isnan(number) else float(precision(number)) for number in numbers], object)
    entries[is_text] = texts.to_pylist()
    return entries[codes].tolist()


def content(table):
    """What the mark sees of a table."""
    return {normal_name(name): canonical(table[name], np.float32) for name in table}
