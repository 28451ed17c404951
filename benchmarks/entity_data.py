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
