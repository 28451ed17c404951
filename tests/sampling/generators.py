"""Small generators for the sampler's tests."""

import numpy as np
import pandas as pd


def table(n, random):
    return pd.DataFrame(
        {
            "age": random.integers(18, 90, n),
            "income": random.lognormal(10, 1, n).round(2),
            "hours": random.normal(40, 8, n),
            "score": random.random(n),
            "plan": random.choice(["free", "team", "firm"], n),
            "active": random.random(n) < 0.7,
        }
    )


class Toy:
    """Records what it was asked for, and what it gave."""

    def __init__(self, reply=None, seed=0):
        self.random = np.random.default_rng(seed)
        self.reply = reply
        self.asked, self.given = [], []

    def sample(self, num_rows):
        self.asked.append(num_rows)
        rows = self.reply(num_rows, self.random) if self.reply else table(num_rows, self.random)
        self.given.append(rows)
        return rows

    @property
    def drawn(self):
        return sum(map(len, self.given))
