import numpy as np
import pandas as pd

NUMBERS = ["age", "income", "balance", "credit_score", "months_with_us", "commute_km"]


def jittered(table, size=0.1):
    noise = np.random.default_rng(0).normal(size=(len(table), len(NUMBERS)))
    return table.assign(**(table[NUMBERS] + size * table[NUMBERS].std().to_numpy() * noise))


def as_features(table):
    """Joined, imputed, one-hot encoded, standardised and renamed. Also gives the name that each column had."""
    random = np.random.default_rng(0)
    table = table.assign(
        foreign=random.normal(size=len(table)), income=table.income.mask(random.random(len(table)) < 0.2)
    )
    table = (
        pd.get_dummies(table.fillna({"income": table.income.mean()}))
        .astype(float)
        .sample(frac=1, axis=1, random_state=0)
    )
    names = {f"f{place}": name for place, name in enumerate(table)}
    return ((table - table.mean()) / table.std()).set_axis(list(names), axis=1), names
