import math

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.fidelity import error_ratios
from rintaw_sampler import Key, Layered, detect, select
from rintaw_sampler.audit.edits import EDITS, Editor
from rintaw_sampler.audit.fidelity import classifier_auc
from rintaw_sampler.demo import customers
from rintaw_sampler.detection.keyed_readings import CONCLUSIVE
from rintaw_sampler.format.polarity import polarity_table
from rintaw_sampler.format.ranks import ranks_of
from rintaw_sampler.format.seeds_v2 import GroupsV2
from rintaw_sampler.format.signs import channel_signs
from rintaw_sampler.marking.check import CONCLUSIVE_Z
from rintaw_sampler.methods import balance, rank_layer
from rintaw_sampler.methods.layered_tests import rank_z
from rintaw_sampler.methods.rank_layer import RankLayer
from rintaw_sampler.methods.tournament import Pool
from rintaw_sampler.support import devices

from . import plain
from .cells import cells_of

SECRET = bytes(range(32))
BY_CHANCE = 3.6  # The best of the 16 polarities passes this as rarely as one |z| passes 3.


@pytest.fixture(scope="module")
def marked(key):
    return select(customers(3000), key, seed=0)


@pytest.mark.parametrize("statistic", [plain.seed_z, plain.rank_z, plain.steady_z])
def test_a_detector_written_from_the_specification_finds_each_layer(key, statistic):
    marked = select(customers(2000), key, seed=0)
    assert statistic(SECRET, marked) > 5
    assert abs(statistic(bytes(32), marked)) < BY_CHANCE


SINGLE_EDITS = ["shuffle", "rows", "columns", "columns refilled", "columns added", "cells", "cells refilled", "alter"]
SINGLE_EDITS += ["noise", "jitter", "round", "quantise", "standardise", "resample", "filter", "mix"]


@pytest.mark.parametrize("edit", SINGLE_EDITS)
def test_the_mark_survives(key, marked, edit):
    editor = Editor(customers(1500, seed=1), "left", np.random.default_rng(0))
    assert detect(EDITS[edit][1](marked, editor), key).detected


def test_the_mark_survives_several_edits_at_once(key):
    rows = select(customers(8000), key, seed=0)
    rows = rows[rows["age"] > 35].drop(columns=["balance", "plan"]).round({"income": -2, "commute_km": 0})
    assert detect(rows.reset_index().rename(columns=str.upper), key).detected


def test_without_robustness_only_the_seeds_carry_the_mark(key):
    rows = select(customers(2000), key, method=Layered(robustness=0), seed=0)
    assert math.hypot(plain.seed_z(SECRET, rows), plain.steady_z(SECRET, rows)) > 10
    assert abs(plain.rank_z(SECRET, rows)) < BY_CHANCE


def test_more_candidates_mark_harder(key):
    kept = [select(customers(int(1000 * c)), key, method=Layered(candidates=c), seed=0) for c in (1.25, 2, 4)]
    assert [len(rows) for rows in kept] == [1000] * 3
    scores = [detect(rows, key).z for rows in kept]
    assert scores[0] + 5 < scores[1] < scores[2] - 5


def test_marked_rows_are_as_close_to_the_generator_as_plain_ones():
    marked, ratios = None, []
    for i in range(4):
        marked, unmarked = select(customers(12_000, seed=i), Key(bytes([i]) * 32), seed=0), customers(6000, seed=10 + i)
        ratios.append(error_ratios(marked, unmarked, customers(6000, seed=20 + i)))
    assert (np.mean(ratios, 0) < 1.05).all()
    assert classifier_auc(marked, unmarked) < 0.53


def test_balancing_holds_the_pairs_of_columns_that_move_together(key, monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(20_000, 1)) + 0.5 * random.normal(size=(20_000, 6)))
    quarters = np.ceil(table.rank(pct=True) * 4)

    def squared_gap():
        """Between the kept rows' two-way tables and the candidates', over that of rows kept by lot."""
        kept = quarters.loc[select(table, key, method=Layered(robustness=2, distortion=math.inf), seed=0).index]
        counts = [(quarters.value_counts(pair), kept.value_counts(pair)) for pair in ([0, 1], [2, 3], [4, 5])]
        return np.mean([(own.sub(every / 2, fill_value=0) ** 2).sum() for every, own in counts]) / (20_000 / 4)

    assert squared_gap() < 2
    monkeypatch.setattr(balance, "MOST_STEPS", 0)
    assert squared_gap() > 3


@pytest.mark.parametrize("columns", [3, 4, 9, 20])
def test_scores_and_evidence_are_the_same_sum_of_features(key, columns, monkeypatch):
    cells = cells_of(torch.from_numpy(np.random.default_rng(0).normal(size=(40, columns))), key)
    layer = RankLayer(cells, ranks_of(cells))
    waves, signs = layer.waves(cells, ranks_of(cells)), layer._signs.signs(2)
    features = torch.einsum("tfr,tgr,thr->tfghr", *(waves * layer.fade[:, None])[layer._triples]).flatten(1, 3)
    terms = features * layer.weights[:, None, None] * signs[..., None]
    scores = layer.scorer(layer.weights, torch.ones(4096), 2)(waves)
    torch.testing.assert_close(scores, terms.sum((0, 1)), atol=0.02, rtol=1e-3)
    monkeypatch.setattr(rank_layer, "WHITENING_CAUTION", 1e9)
    [evidence] = layer.evidence(layer.weighted(layer.sums(), []), 2)
    assert evidence.z() == pytest.approx(float(scores.sum() / terms.sum(2).norm()), abs=0.01)


@pytest.mark.parametrize(("rows", "columns"), [(512, 3), (3001, 15), (700, 60)])
def test_scores_in_bfloat16_are_those_in_float32(key, rows, columns, monkeypatch):
    cells = cells_of(torch.from_numpy(np.random.default_rng(0).normal(size=(rows, columns))), key)
    layer = RankLayer(cells, ranks_of(cells))
    scorer, waves, scores = layer.scorer(layer.weights, torch.ones(4096), 2), layer.waves(cells, ranks_of(cells)), []
    for is_quicker in (False, True):
        monkeypatch.setattr(devices, "_has_bfloat16", lambda answer=is_quicker: answer)
        scores.append(scorer(waves))
    assert 0 < (scores[1] - scores[0]).std() < 0.01 * scores[0].std()


def test_seeds_are_the_same_in_tiles_and_with_a_missing_cell_elsewhere(key):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(6000, 6)))
    cells, with_gap = cells_of(table, key), cells_of(pd.concat([table, table[:1] * np.nan]), key)
    groups = GroupsV2.of(cells)
    expected = torch.cat([seeds for _, seeds in groups.seeds(with_gap)], 1)[:, :-1]
    tiled = torch.full_like(expected, -1)
    for some, rows, seeds in groups.tiles(cells):
        tiled[some, rows] = seeds
    assert torch.equal(tiled, expected)


def test_a_wide_pool_tells_copies_from_rows_that_only_share_their_most_varied_columns(key):
    numbers = np.random.default_rng(0).normal(size=(5000, 20))
    numbers[:, 10:] = numbers[:, 10:].round(3)
    numbers[1], numbers[3, :10] = numbers[0], numbers[2, :10]
    strata = torch.zeros(5000, dtype=torch.int64)
    pool = Pool(cells_of(pd.DataFrame(numbers), key), strata, strata[:1], 0.5, 2500, torch.Generator())
    assert pool.copies.tolist() == [2, 2] + [1] * 4998


def test_identifiers_can_be_dropped_or_renumbered(key):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(list("abcd"), (3000, 8))).assign(
        row=range(3000), name=[f"person {i:x}" for i in random.permutation(3000)]
    )
    rows = select(table, key, seed=0)
    scores = [detect(t, key).z for t in (rows, rows.drop(columns=["row", "name"]), rows.assign(row=range(1500)))]
    assert scores[0] > 20
    assert scores == pytest.approx([scores[0]] * 3)


@pytest.mark.parametrize("form", ["{:g}", "{:.4f}", "{:.3g}"])
@pytest.mark.parametrize(("columns", "scale"), [(2, 1), (2, 0.02), (2, 5e4), (12, 1)])
def test_printing_leaves_most_of_the_mark(key, form, columns, scale):
    rows = select(pd.DataFrame(np.random.default_rng(0).normal(0, scale, (2000, columns))), key, seed=0)
    assert detect(rows.map(form.format), key).z > 0.75 * detect(rows, key).z


def test_numbers_that_agree_in_their_first_digits_are_marked_on_the_rest(key):
    places = pd.DataFrame(np.random.default_rng(0).normal([47.6, -122.3], 0.01, (2000, 2)), columns=["lat", "lon"])
    assert detect(select(places, key, seed=0).round(4), key).z > 15


def test_free_text_carries_the_mark_when_nothing_else_can(key):
    table = pd.DataFrame({"review": [f"text number {i}" for i in range(2000)], "liked": [True, False] * 1000})
    assert detect(select(table, key, seed=0), key).z > 15


@pytest.mark.parametrize("name", ["adult", "melbourne_temp", "mushroom", "musk", "netflix", "nursery", "skin"])
def test_awkward_real_tables_carry_the_mark(key, shared, name):
    table = pd.read_parquet(shared(f"data/real/{name}.parquet")).sample(2000, random_state=0)
    assert detect(select(table, key, seed=0), key).z > 9


def test_a_table_of_coarse_labels_can_lose_a_column(key):
    table = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (2000, 14)))
    rows = select(table, key, method=Layered(robustness=0), seed=0)
    assert np.median([detect(rows.drop(columns=name), key).z for name in table]) > 4.5


def test_a_part_of_a_wide_table_is_read_with_the_groups_that_marked_it(key):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 60)).round(1))
    rows = select(table, key, method=Layered(robustness=0), seed=0)
    assert detect(rows[rows[0] > 0.6], key).z > 0.35 * np.sqrt((rows[0] > 0.6).sum())


@pytest.mark.parametrize("recipient", [None, "Ada"])
def test_a_rank_score_that_settles_the_check_is_conclusive_for_the_detector(key, recipient):
    """The rows' numbers are all changed, which leaves their ranks and takes away their seeds."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 8)))
    rows = select(table, key, recipient=recipient, seed=0) * np.pi
    signs = channel_signs(key, recipient, devices.CPU) * polarity_table(devices.CPU)[1:]

    def best_z(some):
        return max(rank_z(cells_of(some, key), each) for each in signs)

    enough = next(rows.head(count) for count in range(200, 501, 20) if best_z(rows.head(count)) >= CONCLUSIVE_Z)
    assert detect(enough, key, recipients=[recipient] if recipient else None).p_value < CONCLUSIVE
    assert best_z(table) < 4
