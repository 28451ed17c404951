"""Tables made up with Faker and NumPy, as people write them for a demonstration: no real table lies behind them."""

import numpy as np
import pandas as pd
from faker import Faker

FAKER_FIELDS = ["state", "color_name", "credit_card_provider", "day_of_week", "month_name", "boolean", "year"]
FAKER_FIELDS += ["latitude", "longitude", "zipcode", "date_this_decade", "date_of_birth", "random_int", "pyfloat"]


def made_up(seed: int) -> pd.DataFrame:
    random, faker = np.random.default_rng(seed), Faker()
    faker.seed_instance(seed)
    rows, columns = int(random.choice([250, 500, 1000, 1000, 1000])), []
    # Each author has habits: some draw everything uniformly, and some derive half of the columns from the others.
    habits = random.dirichlet([0.6, 1.2, 1.5, 1.2, 0.7, 0.8])
    for _ in range(random.integers(5, 17)):
        kind = random.choice(["faker", "category", "uniform", "bell", "skewed", "derived"], p=habits)
        numbers = [column for column in columns if column.dtype.kind in "if" and column.std() > 0]
        if kind == "faker":
            field = getattr(faker, random.choice(FAKER_FIELDS))
            columns.append(np.array([str(field()) for _ in range(rows)]))
        elif kind == "category":
            count = random.choice([2, 2, 3, 3, 4, 5, 6, 8, 12])
            chances = random.integers(1, 9, count) if random.random() < 0.5 else np.ones(count)
            columns.append(random.choice(list("abcdefghijkl"[:count]), rows, p=chances / chances.sum()))
        elif kind == "derived" and len(numbers) >= 2:
            columns.append(_derived(random, *random.permutation(numbers)[:2]))
        else:
            columns.append(_drawn(random, kind, rows))
    table = pd.DataFrame({f"column {position}": column for position, column in enumerate(columns)})
    if random.random() < 0.25:
        table.insert(0, "id", np.arange(rows) + 1)
    if random.random() < 0.2:
        table = table.mask((random.random(table.shape) < 0.05) & (random.random(table.shape[1]) < 0.3))
    return table


def _drawn(random: np.random.Generator, kind: str, rows: int) -> np.ndarray:
    scale = random.choice([1, 2, 5]) * 10.0 ** random.choice([0, 1, 1, 2, 2, 3, 4, 5])
    if kind == "uniform":
        values = random.uniform(random.choice([0, 0.1, 0.2, 0.5]) * scale, scale, rows)
        return np.floor(values) if scale > 2 and random.random() < 0.55 else _rounded(random, values)
    if kind == "skewed":
        choices = random.exponential(1, rows), random.lognormal(0, 0.6, rows), random.gamma(2, 0.5, rows)
        if random.random() < 0.3:
            return random.poisson(random.choice([0.5, 1, 2, 3, 5, 10]), rows)
        return _rounded(random, scale * choices[random.integers(3)])
    return _rounded(random, random.normal(scale, scale * random.choice([0.1, 0.2, 0.3, 0.5]), rows))


def _derived(random: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    score = first / first.std() + random.normal() * second / second.std()
    score += random.normal(0, random.choice([0.2, 0.5, 1]), len(first))
    choice = random.random()
    if choice < 0.2:
        return (first * second).round(2)
    if choice < 0.45:
        return (score > np.quantile(score, random.uniform(0.5, 0.9))).astype(int)
    return _rounded(random, score * 10.0 ** random.integers(0, 5))


def _rounded(random: np.random.Generator, values: np.ndarray) -> np.ndarray:
    if random.random() < 0.25:
        values = values.clip(*(float(f"{limit:.2g}") for limit in np.quantile(values, [0.02, 0.98])))
    return values.round(random.choice([0, 0, 1, 2, 2, 12] if values.std() > 2 else [1, 2, 3, 12]))
