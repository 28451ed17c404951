"""The shares of alpha that a search hands out add up to at most 1, on every path."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.entity_data import coarse_sequences
from rintaw_sampler import Layered, Paper, detect, detect_model, locate, scan, select
from rintaw_sampler.demo import customers
from rintaw_sampler.detection import conclusion, keyed_readings, models, search

NAMES = ["acme", "birch", "cedar"]


@pytest.fixture(scope="module")
def files(key, tmp_path_factory):
    """A record with mixed recipients, noise signs and sequences, and tables that take every branch of the search."""
    folder, random = tmp_path_factory.mktemp("alpha"), np.random.default_rng(0)
    marking = {"key": key, "record": folder / "record", "seed": 0}
    copies = [select(customers(500, seed=i), recipient=name, **marking) for i, name in enumerate(NAMES[:2])]
    answers = select(pd.DataFrame(random.integers(4, size=(1200, 5))).add_prefix("q"), recipient="acme", **marking)
    for month in ("may", "june"):  # These have the candidates of the first copy, so that the table matches them.
        select(customers(500, seed=0), key, recipient="acme", release=month, record=folder / "releases", seed=0)
    mixed = pd.concat(copies, ignore_index=True).assign(
        id=range(500), user_id=np.arange(500) // 4, day=45_000 + np.arange(500) % 300, city="ZÃ¼rich"
    )
    mixed.loc[::2, "income"] *= 1.01
    (folder / "tables").mkdir()
    tables = {"mixed": mixed, "again": mixed[:200], "answers": answers, "visits": coarse_sequences(20, random, 10)}
    for name, table in tables.items():
        table.to_csv(folder / "tables" / f"{name}.csv", index=False)
    return folder, tables


@pytest.fixture
def spent(monkeypatch):
    """Adds up the weight of every hypothesis that reaches a verdict, for each of the two promises."""
    totals = {"mark": 0.0, "names": 0.0}

    def counting(readings, key, names, alpha):
        for reading in readings:
            count = len(names if reading.names is None else reading.names)
            outcomes = [outcome for outcome, _ in conclusion.mark_outcomes([reading], key, names)]
            # Of a test's three outcomes, the last is the best of so many names.
            multiplicities = [1, 1, count] if count else [1, 1]
            totals["mark"] += (
                np.reshape([each.weight for each in outcomes], (-1, len(multiplicities))).sum(0) @ multiplicities
            )
        # With an alpha of 1, every name is listed for every test.
        totals["names"] += sum(outcome.weight for _, outcome in conclusion.name_outcomes(readings, key, names, 1.0))
        return conclusion.conclude(readings, key, names, alpha)

    monkeypatch.setattr(search, "conclude", counting)
    monkeypatch.setattr(models, "conclude", counting)
    monkeypatch.setattr(models.ModelTest, "verdict", models.ModelTest.search)  # Its advice makes no accusation.
    monkeypatch.setattr(keyed_readings, "CONCLUSIVE", 0.0)  # The search never stops early.
    return totals


PATHS = {
    "one table": lambda key, folder, tables: detect(tables["mixed"], key, recipients=NAMES),
    "a method": lambda key, folder, tables: detect(tables["answers"], key, recipients=NAMES, method=Layered()),
    "the paper": lambda key, folder, tables: detect(tables["answers"], key, recipients=NAMES, method=Paper()),
    "a reference": lambda key, folder, tables: detect(
        customers(200), key, recipients=NAMES, reference=customers(200, seed=5).add_prefix("x")
    ),
    "sequences": lambda key, folder, tables: detect(tables["visits"], key, recipients=NAMES, entity="patient_id"),
    "mixed recipients": lambda key, folder, tables: detect(tables["mixed"], key, record=folder / "record"),
    "paired columns": lambda key, folder, tables: detect(
        tables["mixed"][["age", "balance", "income"]].rename(columns={"income": "pay"}),
        key,
        record=folder / "record",
        columns={"pay": "income"},
    ),
    "a join": lambda key, folder, tables: detect(tables["mixed"][["age", "balance"]], key, record=folder / "record"),
    "noise signs": lambda key, folder, tables: locate(tables["answers"], key, folder / "record"),
    "releases": lambda key, folder, tables: detect(tables["mixed"], key, record=folder / "releases", recipients=NAMES),
    "named releases": lambda key, folder, tables: detect(tables["answers"], key, release=["a", "b"], recipients=NAMES),
    "a model": lambda key, folder, tables: detect_model(
        lambda rows: rows["age"], key, folder / "record", target="left"
    ),
    "a model's losses": lambda key, folder, tables: detect_model(lambda rows: rows["age"], key, folder / "releases"),
    "a set": lambda key, folder, tables: detect(tables, key, record=folder / "record", entity="patient_id"),
    "a scan": lambda key, folder, tables: scan(
        [folder / "tables" / "answers.csv", folder / "tables" / "visits.csv"],
        [key, key.derive("other")],
        records=folder / "record",
        recipients=NAMES,
    ),
}


@pytest.mark.filterwarnings("ignore:The mark was found")
@pytest.mark.parametrize("path", PATHS)
def test_the_shares_of_alpha_add_up_to_at_most_one(path, key, files, spent):
    PATHS[path](key, *files)
    # Most polarities are paid for and never tested, so much of alpha is not seen to be spent.
    assert 0.3 < spent["mark"] <= 1 + 1e-9
    assert 0.4 < spent["names"] <= 1 + 1e-9
