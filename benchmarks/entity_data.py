"""Real related tables, dealt out an entity at a time, so that they stand in for a perfect generator."""

from pathlib import Path

import numpy as np
import pandas as pd

from rintaw_sampler.tables.entities import Entities, Schema, read_entities

RELATIONSHIPS = {
    "baseball": [("players", "id", "batting", "players_id"), ("players", "id", "fielding", "players_id")],
    "berka": [
        ("district", "district_id", "account", "district_id"),
        ("district", "district_id", "client", "district_id"),
        ("account", "account_id", "disp", "account_id"),
        ("client", "client_id", "disp", "client_id"),
        ("disp", "disp_id", "card", "disp_id"),
        ("account", "account_id", "loan", "account_id"),
        ("account", "account_id", "order", "account_id"),
    ],
    "cdnow": [("users", "id", "purchases", "users_id")],
}


def load(folder: Path, name: str) -> Entities:
    tables = {path.stem: pd.read_parquet(path) for path in sorted((folder / name).glob("*.parquet"))}
    return read_entities(tables, Schema.of(None, RELATIONSHIPS[name]))


def deal(entities: Entities, count: int, random: np.random.Generator) -> Entities:
    return entities.take(random.choice(len(entities), count, replace=False))


def coarse_sequences(count: int, random: np.random.Generator, length: int = 60, stay: float = 0.5) -> pd.DataFrame:
    """Made-up histories of only a date within one year, and one of four labels that tends to stay as it was."""
    patients = np.repeat(np.arange(count), random.integers(length // 2, length * 3 // 2, count))
    days = pd.Series(random.geometric(0.3, len(patients))).groupby(patients).cumsum()
    changes = (random.random(len(patients)) > stay) | (np.diff(patients, prepend=-1) > 0)
    labels = random.choice(["well", "ill", "treated", "away"], len(patients), p=[0.4, 0.3, 0.2, 0.1])
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days + random.integers(60, size=count)[patients], "D")
    return pd.DataFrame({"patient_id": patients, "date": dates, "state": pd.Series(labels).where(changes).ffill()})


def _metadata(tables: dict[str, pd.DataFrame], keys: dict[str, dict], relationships: list[tuple] = ()):
    from sdv.metadata import Metadata

    def kind(column: pd.Series) -> dict:
        if column.name in ("id", "players_id"):
            return {"sdtype": "id"}
        return {"sdtype": {"O": "categorical", "M": "datetime"}.get(column.dtype.kind, "numerical")}

    fields = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
    described = {
        name: {"columns": {column: kind(table[column]) for column in table}} | keys.get(name, {})
        for name, table in tables.items()
    }
    links = [dict(zip(fields, link, strict=True)) for link in relationships]
    return Metadata.load_from_dict({"tables": described, "relationships": links})


def fitted_hma(baseball: dict[str, pd.DataFrame]):
    """On the players and six columns of their batting. HMA's cost grows with the square of a child's columns."""
    from sdv.multi_table import HMASynthesizer

    batting = baseball["batting"][["players_id", "year", "team", "G", "AB", "H", "HR"]]
    tables = {"players": baseball["players"], "batting": batting}
    model = HMASynthesizer(
        _metadata(tables, {"players": {"primary_key": "id"}}, RELATIONSHIPS["baseball"][:1]), verbose=False
    )
    model.fit({name: table.reset_index(drop=True) for name, table in tables.items()})
    return model, tables


def fitted_par(batting: pd.DataFrame):
    from sdv.sequential import PARSynthesizer

    tables = {"batting": batting[["players_id", "year", "league", "G", "AB", "H", "HR"]].reset_index(drop=True)}
    keys = {"batting": {"sequence_key": "players_id", "sequence_index": "year"}}
    model = PARSynthesizer(_metadata(tables, keys), epochs=8, cuda=False)
    model.fit(tables)
    return model, tables
