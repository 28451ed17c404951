"""Made-up related tables and sequences."""

import numpy as np
import pandas as pd

LINKS = [
    ("regions", "code", "customers", "region"),
    ("customers", "id", "orders", "customer_id"),
    ("products", "sku", "orders", "sku"),
    ("orders", "order_id", "parcels", "order_id"),
]


def shop(n, source):
    """Customers under a look-up table, orders with two parents and some null keys, and their parcels."""
    customers = pd.DataFrame(
        {
            "id": np.arange(n),
            "region": source.choice(list("NESW"), n),
            "age": source.integers(18, 90, n),
            "income": source.lognormal(10, 0.5, n).round(),
            "height": source.normal(170, 9, n).round(1),
        }
    )
    owners = np.repeat(np.arange(n), source.poisson(2.5, n))
    rows = len(owners)
    orders = pd.DataFrame(
        {
            "order_id": [f"O{row:06}" for row in range(rows)],
            "customer_id": pd.Series(owners, dtype="Int64").mask(source.random(rows) < 0.05),
            "sku": source.integers(30, size=rows),
            "amount": (customers["income"].to_numpy()[owners] / 500 * source.lognormal(0, 0.5, rows)).round(2),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(source.integers(700, size=rows), "D"),
        }
    )
    sent = orders["order_id"].repeat(source.poisson(0.7, rows)).to_numpy()
    parcels = pd.DataFrame(
        {"order_id": sent, "grams": source.integers(50, 900, len(sent)), "km": source.integers(900, size=len(sent))}
    )
    return {
        "regions": pd.DataFrame({"code": list("NESW"), "tax": [0.1, 0.2, 0.15, 0.0]}),
        "products": pd.DataFrame({"sku": range(30), "price": np.arange(30) * 1.5}),
        "customers": customers,
        "orders": orders,
        "parcels": parcels,
    }


def visits(n, source):
    """Patients numbered from 0, with about six visits each, in order."""
    patients = np.repeat(np.arange(n), 1 + source.poisson(5, n))
    rows = len(patients)
    return pd.DataFrame(
        {
            "patient_id": patients,
            "day": pd.Series(source.integers(1, 60, rows)).groupby(patients).cumsum(),
            "pulse": (source.normal(70, 8, n)[patients] + source.normal(0, 5, rows)).round(1),
            "weight": (source.normal(75, 12, n)[patients] + source.normal(0, 2, rows)).round(1),
            "ward": source.choice(list("ABCDE"), rows),
        }
    )


def generator(make, seed=0):
    """A function of n that counts the entities it has been asked for."""
    source = np.random.default_rng(seed)

    def draw(n):
        draw.asked += n
        return make(n, source)

    draw.asked = 0
    return draw


def assert_keys_hold(tables, links=LINKS):
    for parent, primary_key, child, foreign_key in links:
        assert tables[parent][primary_key].is_unique
        assert tables[child][foreign_key].dropna().isin(tables[parent][primary_key]).all()
