"""How often tables made without the key are called marked. Each trial has a fresh key."""

import math

import numpy as np

from rintaw_sampler import detect

from .common import fresh_key, parser, real_tables, show

ALPHAS = (0.05, 0.01, 0.001)
ROWS = 5000


def main() -> None:
    args = parser(__doc__, trials=2000).parse_args()
    random = np.random.default_rng(args.seed)
    tables = {n: t.sample(min(ROWS, len(t)), random_state=random) for n, t in real_tables(args, "all").items()}
    tables["20 rows, repeated"] = next(iter(tables.values())).iloc[np.arange(ROWS) % 20]
    each = math.ceil(args.trials / len(tables))
    p = {name: np.array([detect(t, fresh_key(random)).p_value for _ in range(each)]) for name, t in tables.items()}
    p["all"] = np.concatenate(list(p.values()))
    lines = [[name, len(values), *(int((values <= alpha).sum()) for alpha in ALPHAS)] for name, values in p.items()]
    lines.append(["allowed on average", "", *(len(p["all"]) * alpha for alpha in ALPHAS)])
    show(["table", "keys", *(f"p ≤ {alpha}" for alpha in ALPHAS)], lines)


if __name__ == "__main__":
    main()
