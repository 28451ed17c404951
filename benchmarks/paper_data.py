"""The paper's six tables, from a folder or the UCI Machine Learning Repository, and a generator's rows for each."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd

from .common import target

UCI = "https://archive.ics.uci.edu/static/public/"
# The archive, and the table's file in it.
ARCHIVES = {
    "adult": ("2/adult.zip", "adult.data"),
    "default": ("350/default+of+credit+card+clients.zip", "default of credit card clients.xls"),
    "shoppers": ("468/online+shoppers+purchasing+intention+dataset.zip", "online_shoppers_intention.csv"),
    "magic": ("159/magic+gamma+telescope.zip", "magic04.data"),
    "beijing": ("381/beijing+pm2+5+data.zip", "PRSA_data_2010.1.1-2014.12.31.csv"),
    "news": ("332/online+news+popularity.zip", "OnlineNewsPopularity/OnlineNewsPopularity.csv"),
}
HEADERS = {  # for the files that have none
    "adult": "age workclass fnlwgt education education-num marital-status occupation relationship race sex"
    " capital-gain capital-loss hours-per-week native-country income",
    "magic": "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist class",
}
# The places of the columns that TabSyn models as numbers. All others hold categories.
NUMERIC = {
    "adult": [0, 2, 4, 10, 11, 12],
    "default": [0, 4, *range(11, 23)],
    "shoppers": [*range(10)],
    "magic": [*range(10)],
    "beijing": [4, 5, 6, 7, 9, 10, 11],
    "news": [*range(46)],
}
TIMEOUT = 60  # seconds


def parse(name: str, archive: bytes) -> pd.DataFrame:
    """A table from its archive, without row numbers or addresses, and with one-hot columns folded as in TabSyn."""
    content = io.BytesIO(zipfile.ZipFile(io.BytesIO(archive)).read(ARCHIVES[name][1]))
    if name == "default":
        table = pd.read_excel(content, header=1, engine="calamine")
    else:
        table = pd.read_csv(content, names=HEADERS[name].split() if name in HEADERS else None, skipinitialspace=True)
    if name == "news":
        for folded in ("data_channel", "weekday"):
            flags = table.filter(regex=f"^{folded}_is_")
            table = table.drop(columns=flags.columns).assign(**{folded: flags.to_numpy().argmax(1)})
    return table.drop(columns=["ID", "No", "url", "is_weekend"], errors="ignore")


def download(name: str, folder: Path) -> None:
    """Puts real/NAME.parquet in the folder, unless it is there."""
    path, address = folder / "real" / f"{name}.parquet", UCI + ARCHIVES[name][0]
    if path.exists():
        return
    try:
        with urlopen(address, timeout=TIMEOUT) as reply:
            table = parse(name, reply.read())
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise SystemExit(f"Cannot get {name} from {address}: {error}. Give a folder with --data.") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(partial := path.with_suffix(".part"))
    partial.replace(path)


@dataclass(frozen=True, eq=False)
class Task:
    """One table: real rows to compare with and to test a model on, and a generator's rows to mark."""

    name: str
    source: str
    train: pd.DataFrame
    test: pd.DataFrame
    generated: pd.DataFrame
    numeric: list[str]
    target: str


def load(name: str, folder: Path, random: np.random.Generator) -> Task:
    """With no TabSyn output in the folder, two thirds of the training rows stand in for a generator's."""
    real = pd.read_parquet(folder / "real" / f"{name}.parquet").dropna().sample(frac=1, random_state=random)
    test, train = real.iloc[: len(real) // 10], real.iloc[len(real) // 10 :]
    if (path := folder / "synthetic" / f"{name}.tabsyn.parquet").exists():
        source, generated = "TabSyn", pd.read_parquet(path)[real.columns]
    else:
        source, train, generated = "real rows", train.iloc[: len(train) // 3], train.iloc[len(train) // 3 :]
    numeric = list(real.columns[NUMERIC[name]])
    whole = pd.concat([real, generated])
    # As categories, codes such as an hour of the day are safe from the edits of numbers.
    types = {c: float if c in numeric else pd.CategoricalDtype(sorted(whole[c].unique())) for c in real.columns}
    tables = (table.astype(types).reset_index(drop=True) for table in (train, test, generated))
    return Task(name, source, *tables, numeric, target(name, real))
