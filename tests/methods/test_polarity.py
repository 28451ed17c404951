"""Polarities cancel on average, and the rows that a run drops are never taken for a release."""

import numpy as np
import pandas as pd
import pytest
import torch

from rintaw_sampler import Key, detect, select
from rintaw_sampler.demo import customers
from rintaw_sampler.format.polarity import POLARITIES, polarity_table, run_polarity
from rintaw_sampler.marking import run
from rintaw_sampler.methods import layered
from rintaw_sampler.record.folder import Record

from . import plain


def test_each_channel_is_flipped_by_half_of_the_polarities():
    table = polarity_table(torch.device("cpu"))
    assert table[1:].tolist() == [[plain.flip(each, channel) for channel in range(4096)] for each in POLARITIES]
    assert not table[1:9].sum(0).any()
    assert torch.equal(table[9:13], -table[13:])


def test_no_polarity_is_like_another_or_like_version_2():
    table = polarity_table(torch.device("cpu"))
    correlations = (table @ table.T / 4096).fill_diagonal_(0)
    assert correlations.max() < 1 / 7 + 0.01
    assert correlations[1:9].min() > -1 / 7 - 0.01
    assert correlations[0, 1:9].abs().max() < 0.01


def test_every_polarity_is_as_likely(key):
    counts = np.bincount([run_polarity(key, name.to_bytes(16)) for name in range(8000)])
    assert counts[0] == 0
    assert counts[1:] == pytest.approx([1000] * 8, abs=120)


@pytest.mark.parametrize("recipient", [None, "acme"])
@pytest.mark.parametrize("rows", [600, 3000, 30_000])
def test_dropped_rows_are_not_found(rows, recipient):
    key, candidates = Key(rows.to_bytes(32)), customers(2 * rows)
    kept, names = select(candidates, key, recipient=recipient, seed=0), recipient and [recipient]
    assert detect(kept, key, recipients=names)
    assert not detect(candidates.drop(kept.index), key, recipients=names)


def test_an_excerpt_of_many_runs_is_found_though_a_row_or_two_repeat_in_each(key):
    def candidates(seed):
        rows = customers(4000, seed=seed)
        return pd.concat([rows[:2], rows[:-2]], ignore_index=True)

    pool = pd.concat([select(candidates(seed), key, seed=0) for seed in range(12)])
    assert detect(pool.sample(1000, random_state=0), key).z > 8


def test_a_bootstrap_has_no_steady_seeds(key, tmp_path):
    select(customers(20_000).sample(4000, replace=True, random_state=0), key, record=tmp_path, seed=0)
    assert [part.facts.steady for part in Record(tmp_path).parts] == [()]


@pytest.mark.parametrize("has_opposites", [True, False])
def test_a_row_that_recurs_is_favoured_only_if_polarities_lack_opposites(key, monkeypatch, has_opposites):
    if not has_opposites:
        monkeypatch.setattr(layered, "table_polarity", lambda polarity, **_: polarity)
    candidates = customers(5000).sample(1000, replace=True, random_state=0).reset_index(drop=True)
    times_kept = np.zeros((2, len(candidates)))  # Each of two rounds has one run of each polarity.
    for number in range(16):
        monkeypatch.setattr(run, "run_polarity", lambda *_, number=number: 1 + number % 8)
        times_kept[number // 8, select(candidates, key, seed=number).index] += 1
    assert (np.corrcoef(times_kept)[0, 1] < 0.15) == has_opposites
