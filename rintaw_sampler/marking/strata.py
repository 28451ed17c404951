"""`stratify=`: gives each value of some columns its exact share of a pool's places."""

import numpy as np
import pandas as pd


class Apportioner:
    """Divides places among strata. What a stratum gains or loses by rounding in one pool is made up in the next."""

    def __init__(self) -> None:
        self._owed = pd.Series(dtype=float, index=pd.Index([], dtype=np.int64))

    def split(
        self, values: np.ndarray, strata: np.ndarray, places: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Splits the strata by hashes of the rows' values. Gives each row's new stratum, and the places of each."""
        value_codes, distinct = pd.factorize(values)
        codes, pairs = pd.factorize(strata * len(distinct) + value_codes)
        parents, hashes = pairs // len(distinct), distinct[pairs % len(distinct)]
        sizes = np.bincount(codes)
        fair = sizes * (places / np.bincount(strata, minlength=len(places)).clip(min=1))[parents]
        owed = self._owed.reindex(hashes, fill_value=0.0).to_numpy() if len(places) == 1 else 0.0

        # The k-th row of a stratum claims a place by how much of it is owed. Pareto sampling draws among the claims.
        claims = ((fair + owed)[codes] - pd.Series(codes).groupby(codes).cumcount().to_numpy()).clip(1e-12, 1 - 1e-12)
        lots = np.log(claims / (1 - claims)) + random.logistic(size=len(claims))
        won = pd.Series(lots).groupby(strata).rank(method="first", ascending=False).to_numpy() <= places[strata]
        given = np.bincount(codes, won).astype(np.int64)

        if len(places) == 1:
            change = pd.Series(fair - given, hashes)
            self._owed = self._owed.add(change, fill_value=0.0).loc[lambda owed: owed.abs() > 1e-9]
        return codes, given


def rank_in_stratum(strata: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same stratum."""
    order, ranks = np.argsort(strata, kind="stable"), np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return ranks
