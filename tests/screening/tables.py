"""Small made-up tables with the habits of recorded data, and a crude imitation of them."""

import numpy as np
import pandas as pd


def recorded(rows=1000, seed=0):
    random = np.random.default_rng(seed)
    product = random.zipf(1.5, rows) % 30
    price = np.round(random.lognormal(3, 0.8, 30)) + 0.99
    count = random.geometric(0.3, rows)
    age = random.gamma(9, 4.5, rows).round()
    return pd.DataFrame(
        {
            "product": [f"item {chr(97 + code % 26)}{code // 26}" for code in product],
            "aisle": np.array(["north", "south", "east", "west"])[product % 4],
            "price": price[product],
            "count": count,
            "total": (price[product] * count).round(2),
            "age": np.where(random.random(rows) < 0.4, (age / 5).round() * 5, age).astype(int),
            "tip": np.where(random.random(rows) < 0.1, np.nan, random.choice([0, 0, 1, 2, 5, 10, 20], rows)),
        }
    )


def imitated(real, seed=0):
    """Blurs the numbers, clips them to their range, and draws the text afresh."""
    random = np.random.default_rng(seed)
    columns = {}
    for name, column in real.items():
        if column.dtype.kind in "if":
            blurred = (column + random.normal(0, column.std() / 3, len(real))).clip(column.min(), column.max())
            columns[name] = blurred.round(2 if name in ("price", "total") else 0).astype(column.dtype)
        else:
            columns[name] = random.choice(column.to_numpy(), len(real))
    return pd.DataFrame(columns)
