"""How often tables made without the key are called marked. Each trial has a fresh key."""

import math

import numpy as np
import pandas as pd

from rintaw_sampler import detect

from .common import fresh_key, parser, real_tables, show

ALPHAS = (0.05, 0.01, 0.001)
ROWS = 2000
KINDS = ("the key alone", "with the table as its own reference", "with 1,000 recipients")
NAMES = [f"customer {i}" for i in range(1000)]


def p_values(table: pd.DataFrame, trial: int, random: np.random.Generator) -> tuple[int, float]:
    """The kind of test, which goes by turns, and its p-value. With names, that is no more than any name's."""
    options = [{}, {"reference": table}, {"recipients": NAMES}][trial % len(KINDS)]
    return trial % len(KINDS), detect(table, fresh_key(random), **options).p_value


def main() -> None:
    args = parser(__doc__, trials=2000).parse_args()
    random = np.random.default_rng(args.seed)
    tables = {n: t.sample(min(ROWS, len(t)), random_state=random) for n, t in real_tables(args, "all").items()}
    tables["20 rows, repeated"] = next(iter(tables.values())).iloc[np.arange(ROWS) % 20]
    each = math.ceil(args.trials / len(tables))
    found = {name: np.array([p_values(t, trial, random) for trial in range(each)]) for name, t in tables.items()}
    every = np.concatenate(list(found.values()))
    p = {label: every[every[:, 0] == kind, 1] for kind, label in enumerate(KINDS)} | {"all": every[:, 1]}
    lines = [[name, len(values), *(int((values <= alpha).sum()) for alpha in ALPHAS)] for name, values in p.items()]
    lines.append(["allowed on average", "", *(len(p["all"]) * alpha for alpha in ALPHAS)])
    show(["test", "keys", *(f"p ≤ {alpha}" for alpha in ALPHAS)], lines)


if __name__ == "__main__":
    main()
