"""Error ÷ plain for entities. Each statistic is a mean over entities, so its plain error is known."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ..format.steps import previous_rows
from ..tables.entities import Entities
from .fidelity import spread

SIZES, COLUMNS, PAIRS = "rows per entity", "single columns", "pairs of columns"
PARENT_TO_CHILD, LAG_ONE = "parent to child", "lag-one correlation"
MOST_COLUMNS, COMMONEST_LABELS, SIZE_QUANTILES = 16, 2, (0.1, 0.3, 0.5, 0.7, 0.9)


def squared_ratios(candidates: Entities, kept: np.ndarray) -> dict[str, float]:
    """The square of error ÷ plain in each family of statistics, for the entities kept from these candidates.

    The candidates' own error is that of plain entities, so it is added at its known size and brings no noise.
    """
    squares = defaultdict(list)
    for family, values in _statistics(candidates):
        if (variance := values.var()) > 1e-12:
            gap = values[kept].mean() - values.mean()
            squares[family].append(len(kept) / len(values) + len(kept) * gap**2 / variance)
    return {family: float(np.mean(each)) for family, each in squares.items()}


def _statistics(entities: Entities) -> Iterator[tuple[str, np.ndarray]]:
    """Each statistic's family, and each entity's part in it."""
    count, root = len(entities), entities.layout.root

    def by_entity(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values - values.mean(), count)

    features = {name: list(_features(entities.without_ids(name))) for name in entities.owners}
    present, first = np.unique(entities.owners[root], return_index=True)
    of_parent = np.zeros((len(features[root]), count))
    for whole, feature in zip(of_parent, features[root], strict=True):
        whole[present] = feature[first]

    for (name, owners), sizes in zip(entities.owners.items(), entities.sizes.T, strict=True):
        yield from ((SIZES, values) for values in (sizes, *(sizes > q for q in {*np.quantile(sizes, SIZE_QUANTILES)})))
        yield from ((COLUMNS, by_entity(owners, feature)) for feature in features[name])
        yield from ((PAIRS, by_entity(owners, a * b)) for a, b in combinations(features[name], 2))
        previous = previous_rows(owners)[:-1]
        if len(later := np.flatnonzero(previous >= 0)):
            yield from ((LAG_ONE, by_entity(owners[later], f[later] * f[previous[later]])) for f in features[name])
        for parent in of_parent if name != root else ():
            yield PARENT_TO_CHILD, parent * (sizes - sizes.mean())
            yield from ((PARENT_TO_CHILD, by_entity(owners, parent[owners] * f)) for f in features[name])


def _features(table: pd.DataFrame) -> Iterator[np.ndarray]:
    """Centred numbers for each row: a column's ranks, or whether it has each of its commonest labels."""
    for place in spread(table.shape[1], MOST_COLUMNS) if table.size else ():
        column = table.iloc[:, place]
        if column.dtype.kind in "iufmM":
            found = [column.rank(pct=True).to_numpy(float, na_value=0.5)]
        else:
            codes = pd.factorize(column.astype(str))[0]
            found = [codes == code for code in np.argsort(-np.bincount(codes))[:COMMONEST_LABELS]]
        yield from (values - values.mean() for values in found)
