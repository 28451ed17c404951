"""Takes away what formatting alone would tell a detector: types, rounding, and the writer's habits."""

import io

import numpy as np
import pandas as pd

# A double holds this many decimal digits for certain.
MAX_DIGITS = 15


def level(real: pd.DataFrame, synthetic: pd.DataFrame) -> pd.DataFrame:
    """The real rows and then the synthetic ones, in the real columns' types and rounding, through one CSV writer."""
    text = pd.concat([real, conformed(real, synthetic)], ignore_index=True).to_csv(index=False)
    return pd.read_csv(io.StringIO(text), low_memory=False, float_precision="round_trip")


def conformed(real: pd.DataFrame, synthetic: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: conform(real[name], synthetic[name]) for name in real})


def conform(real: pd.Series, synthetic: pd.Series) -> pd.Series:
    """A synthetic column with the real one's type, decimals, significant digits and step (such as 0.005 or 100)."""
    if real.dtype.kind == "M":
        step = next((unit for unit in ("D", "h", "min", "s") if real.dt.round(unit).equals(real)), "us")
        return pd.to_datetime(synthetic).dt.round(step).astype(real.dtype)
    if real.dtype.kind not in "iuf":
        return synthetic
    # Through text, so that a float32 counts as the decimal that a file would show.
    known = real.dropna().drop_duplicates().astype(str).astype(float).to_numpy()
    known = known[np.isfinite(known)]
    values = pd.to_numeric(synthetic).to_numpy(float, na_value=np.nan)
    decimals = next((d for d in range(MAX_DIGITS) if (known.round(d) == known).all()), None)
    if decimals is not None and np.abs(known).max(initial=0) * 10**decimals < 10**MAX_DIGITS:
        multiple = max(1, np.gcd.reduce(np.rint(known * 10**decimals).astype(np.int64)))
        values = np.rint(values * 10**decimals / multiple) * multiple / 10**decimals
    digits = next((d for d in range(1, MAX_DIGITS + 1) if all(_significant(v, d) == v for v in known)), None)
    # Short values are no sign of a limit on digits: 99 is followed by 101.
    if digits is not None and decimals != 0 and digits > 2:
        values = np.array([_significant(value, digits) for value in values.tolist()])
    column = pd.Series(values + 0.0, index=synthetic.index)
    return column if real.dtype.kind != "f" and column.hasnans else column.astype(real.dtype)


def _significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
