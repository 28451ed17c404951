from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.screening_detectors import linearise, table_transformer, text_transformer, trigram_regression
from benchmarks.screening_protocols import PROTOCOLS, splits
from rintaw_sampler import InputError


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_splits_share_only_what_their_protocol_allows(protocol, seed):
    random = np.random.default_rng(seed)
    tables = random.choice(list("abcdefg"), 4000)
    origins = random.choice(["real", "real", "w", "x", "y", "z"], 4000)
    folds = list(splits(protocol, tables, origins, seed=seed))
    for train, test in folds:
        assert len(test) > 100
        assert not set(train) & set(test)
        assert bool(set(tables[train]) & set(tables[test])) == (protocol in ("no shift", "cross-generator"))
        generators = (set(origins[train]) & set(origins[test])) - {"real"}
        assert bool(generators) == (protocol in ("no shift", "cross-table"))
        for rows in (train, test):
            assert (pd.Series(origins[rows] == "real").groupby(tables[rows]).mean() == 0.5).all()
    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested)
    assert (set(tables[tested]), set(origins[tested])) == (set(tables), set(origins))


def test_too_few_generators_for_the_folds():
    with pytest.raises(InputError, match="generators"):
        list(splits("cross-generator", np.array(["a", "a"]), np.array(["real", "x"])))


def test_each_row_is_written_in_an_order_of_its_own():
    texts = linearise([pd.DataFrame({"size": [4177] * 40, "name": "abalone"})])
    assert set(texts) == {"size:4177,name:abalone", "name:abalone,size:4177"}


@pytest.mark.parametrize(
    "detector", [trigram_regression, partial(text_transformer, effort=0.005), partial(table_transformer, effort=0.005)]
)
def test_detectors_learn_a_plain_difference_in_tables_of_two_shapes(detector):
    random = np.random.default_rng(0)
    labels = random.random(600) < 0.5
    narrow = pd.DataFrame({"a": np.where(labels[:300], 999, 111), "b": random.random(300).round(1)})
    wide = pd.DataFrame({"c": np.where(labels[300:], "yyy", "kkk"), "d": 1, "e": [np.nan, 1.0] * 150})
    train, test = np.split(random.permutation(600), [450])
    assert roc_auc_score(labels[test], detector([narrow, wide], labels, train, test)) > 0.95


@pytest.mark.cuda
def test_transformers_train_on_the_gpu():
    import torch

    labels, rows = np.arange(200) % 2 == 0, np.arange(200)
    torch.cuda.reset_peak_memory_stats()
    logits = table_transformer([pd.DataFrame({"a": labels * 1.0})], labels, rows[:150], rows[150:], effort=0.005)
    assert roc_auc_score(labels[150:], logits) > 0.95
    assert torch.cuda.max_memory_allocated() > 0
