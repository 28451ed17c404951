"""The table that examples use."""

import numpy as np
import pandas as pd


def customers(rows: int, seed: int | None = 0) -> pd.DataFrame:
    """A made-up table of bank customers. With no seed, each call gives new ones."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, rows)
    income = np.exp(random.normal(10.2 + age / 120, 0.45))
    score = random.normal(560 + 1.5 * age + income / 1500, 55)
    return pd.DataFrame(
        {
            "age": age,
            "income": income.round(),
            "balance": (income * random.gamma(1.5, 0.15, rows)).round(2),
            "credit_score": score.round().astype(int),
            "months_with_us": random.integers(1, 6 * (age - 16)),
            "products": 1 + random.poisson(1.1, rows),
            "region": random.choice(["north", "east", "south", "west", "islands"], rows, p=[0.3, 0.25, 0.2, 0.2, 0.05]),
            "plan": np.where(income > random.normal(50_000, 15_000, rows), "premium", "basic"),
            "commute_km": random.gamma(2, 7, rows).round(1),
            "left": random.random(rows) < 1 / (1 + np.exp((score - 580) / 60)),
        }
    )
