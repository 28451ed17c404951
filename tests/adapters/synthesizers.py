"""Small SDV models, made the same way on SDV 1 and SDV 2."""

import copy
import warnings
from functools import cache

import numpy as np
import pandas as pd

NUMBER = {"sdtype": "numerical"}
CATEGORY = {"sdtype": "categorical"}
MODELLED = {
    "age": NUMBER,
    "income": NUMBER,
    "hours": NUMBER,
    "low": NUMBER,
    "high": NUMBER,
    "plan": CATEGORY,
    "region": CATEGORY,
}
GENERATED = {
    "id": {"sdtype": "id", "regex_format": r"ID_\d{4}"},
    "account": {"sdtype": "id"},
    "email": {"sdtype": "email"},
    "name": {"sdtype": "name"},
}


def is_sdv2():
    import sdv

    return not sdv.__version__.startswith("1.")


def people(n=400):
    source = np.random.default_rng(0)
    low = source.uniform(0, 50, n).round(2)
    return pd.DataFrame(
        {
            "id": [f"ID_{row:04}" for row in range(n)],
            "age": source.integers(18, 90, n),
            "email": [None if row % 10 == 0 else f"user{row}@example.com" for row in range(n)],
            "income": source.lognormal(10, 0.4, n).round(2),
            "account": np.arange(n) * 7,
            "hours": np.where(source.random(n) < 0.1, np.nan, source.normal(40, 8, n).round(1)),
            "low": low,
            "high": (low + source.uniform(1, 50, n)).round(2),
            "name": [f"Person {row}" for row in range(n)],
            "plan": source.choice(["free", "team", "firm"], n),
            "region": source.choice(["north", "south", "east", "west"], n),
        }
    )


def training(data):
    return {"people": data} if is_sdv2() else data


def frame(reply):
    """The table in a reply, which must have the form that this version of SDV returns."""
    assert isinstance(reply, dict if is_sdv2() else pd.DataFrame)
    return reply["people"] if is_sdv2() else reply


def fit(data, columns, kind="GaussianCopula", constraints=(), **keys):
    from sdv import single_table
    from sdv.metadata import Metadata

    described = {"columns": {str(name): columns[name] for name in data.columns}, **keys}
    options = {"default_distribution": "norm"} if kind == "GaussianCopula" else {"epochs": 1, "batch_size": 100}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        metadata = Metadata.load_from_dict({"tables": {"people": described}})
        model = getattr(single_table, f"{kind}Synthesizer")(metadata, **options)
        if constraints:
            model.add_constraints(list(constraints))
        model.fit(training(data))
    return model


def fit_people(kind="GaussianCopula", constraints=()):
    return fit(people(), MODELLED | GENERATED, kind, constraints, primary_key="id", alternate_keys=["account"])


_fitted = cache(fit_people)


def fresh(kind="GaussianCopula"):
    """A model that has never been sampled, as if just loaded."""
    return copy.deepcopy(_fitted(kind))
