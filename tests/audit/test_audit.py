import json
import math
from dataclasses import asdict, replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.smooth import generator
from rintaw_sampler import (
    GeneratorError,
    InputError,
    Layered,
    Paper,
    TooLittleVariety,
    WatermarkedSampler,
    detect,
)
from rintaw_sampler.audit import Estimate, Fidelity, Screened, Survival, Tally, audit, auditing, deck, release, rows
from rintaw_sampler.audit.deck import Deck
from rintaw_sampler.audit.edits import ALL_EDITS, PRINTING
from rintaw_sampler.cli.main import main
from rintaw_sampler.marking import run
from rintaw_sampler.marking.call import Call
from rintaw_sampler.marking.config import MarkConfig
from rintaw_sampler.marking.marker import Marker
from rintaw_sampler.tables.batch import Batch
from rintaw_sampler.tables.containers import as_frame

from .helpers import HOSTILE, Page, goods

LABELS = ["$x^{$ and $y$", "<b>&\x00</b>", "年齢"]


class Shop:
    def __init__(self, most=10**9):
        self.random, self.given, self.most = np.random.default_rng(0), 0, most

    def sample(self, n):
        n = min(n, self.most - self.given)
        self.given += n
        rows = goods(n, self.random).drop(columns="colour")
        return rows.assign(**{HOSTILE: self.random.choice(LABELS, n), "Order No": np.arange(n)})


@pytest.fixture
def brief(monkeypatch):
    """A few edits and two tables of each kind, for tests that do not look at rates."""
    monkeypatch.setattr(rows, "MAX_TRIALS", 2)
    monkeypatch.setattr(rows, "SPLITS", 2)
    monkeypatch.setattr(auditing, "RELEASE_PER_ROW", 2)
    monkeypatch.setattr(rows, "SIZES", (200,))
    monkeypatch.setattr(release, "EXCERPTS", 1)
    edits = {name: ALL_EDITS[name] for name in ("none", "shuffle", "columns", "noise", *PRINTING)}
    monkeypatch.setattr(rows, "ALL_EDITS", edits)


@pytest.fixture(scope="module")
def audited(key, tmp_path_factory):
    model, path = Shop(), tmp_path_factory.mktemp("audit") / "audit.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "MAX_TRIALS", 2)
        return audit(model, key, rows=1000, ignore="order_no", seed=0, report=path), model, Page(path)


def test_the_model_gives_the_candidates_of_the_release_and_keeps_its_random_state(audited):
    result, model, _ = audited
    assert model.given == result.rows_drawn == 20_000
    assert result.release.rows == 10_000
    assert model.random.random() == np.random.default_rng(0).random()
    assert result.columns_left_out == ("Order No",)


def test_the_result_is_json_and_a_line_for_each_topic(audited):
    result = audited[0]
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["survival"]["none"]["key_only"]["rows"] == 1000
    assert [line.split(":")[0] for line in str(result).splitlines()] == list(result.findings())
    assert list(result.survival) == list(ALL_EDITS)
    assert result.survival["shuffle"].key_only.rate == 1
    assert result.unmarked.rate == 0
    assert 0 < result.screening.plain <= 1
    assert "look no more synthetic" in str(result)
    assert result.fidelity.classifier_auc.value < 0.6
    assert 0.7 < result.fidelity.pair_error.low < result.fidelity.pair_error.value < 1.1


@pytest.mark.filterwarnings("ignore:Fewer than")
def test_rows_needed_holds_for_fresh_rows_of_a_sampler(key, brief, monkeypatch):
    monkeypatch.setattr(rows, "MAX_TRIALS", 20)
    monkeypatch.setattr(rows, "SIZES", (50, 70, 100, 150, 200))
    needed = audit(Shop(), key, rows=500, ignore="Order No", seed=0).rows_needed
    sampler = WatermarkedSampler(Shop(), key, ignore="Order No", seed=1)
    tables = [sampler.sample(needed).drop(columns="Order No") for _ in range(10)]
    assert sum(detect(table, key).detected for table in tables) >= 8
    assert sum(detect(table.head(needed // 4), key).detected for table in tables) <= 5


def test_the_page_is_inert_and_shows_names_and_cells_as_text(audited, key):
    result, _, page = audited
    page.assert_inert(key)
    assert HOSTILE in page.text
    assert {"$x^{$ and $y$", "<b>&\\x00</b>", "年齢"} <= set(page.labels)
    assert all(finding in page.text for finding in result.findings().values())


def test_costs_and_weak_edits_are_named(audited):
    result, par = audited[0], Estimate(1, 0.9, 1.1)
    costly = replace(
        result,
        fidelity=Fidelity(par, Estimate(1.5, 1.2, 1.9), Estimate(0.7, 0.6, 0.8)),
        survival={"noise": Survival("Noise", Tally(1000, (1.0, 9.0), (False, True)), None)},
        screening=Screened(0.9, 0.5, Estimate(0.4, 0.3, 0.5)),
    )
    for words in ("pairs of columns are 1.50", "AUC of 0.70", "0 of 1 edits", "noise (1 of 2)", "look more synthetic"):
        assert words in str(costly)
    assert "single columns" not in str(costly)


def test_the_papers_method_is_seen_to_lose_its_mark_to_noise(key, brief):
    result = audit(torch.distributions.Normal(torch.zeros(6), 1), key, rows=500, method=Paper(), seed=0)
    assert result.survival["shuffle"].key_only.rate == 1
    assert result.survival["noise"].key_only.rate == result.survival["noise"].with_reference.rate == 0


def test_an_edit_that_changes_nothing_is_not_counted_as_survived(key, brief, tmp_path):
    def records(n):
        return [{"to": f"t{a}", "on": pd.Timestamp(b, unit="D")} for a, b in np.random.randint(300, size=(n, 2))]

    result = audit(records, key, rows=500, seed=0, report=tmp_path / "audit.html")
    assert result.survival["noise"].key_only is None
    assert result.survival["columns"].description == "1 column dropped"
    assert "of 2 edits" in str(result)
    assert "changes nothing in this table" in Page(tmp_path / "audit.html").text


def test_a_seed_repeats_an_audit_of_one_column(key, brief):
    first, second = (audit(lambda n: np.random.normal(size=n), key, rows=500, seed=3) for _ in range(2))
    assert first == second
    assert first.fidelity.pair_error is first.screening is None


def test_a_threshold_out_of_reach_gives_no_rows_needed(key, brief):
    result = audit(goods, key, rows=1100, alpha=1e-300, method=Layered(candidates=1.2), seed=0)
    assert result.rows_needed is None
    assert "even 1,100 rows are too few" in str(result)


def test_a_deal_has_marked_rows_and_twice_as_many_others(key):
    random = np.random.default_rng(0)
    deal = Deck(Batch(goods(1650, random)), key, MarkConfig.of(method=Layered(candidates=1.3)), random).deal(500)
    marked, plain = deal.marked.unwrap(), deal.plain.unwrap()
    assert (len(marked), len(plain)) == (500, 1000)
    assert marked.index.intersection(plain.index).empty


def test_a_model_that_runs_dry_is_audited_on_what_it_gave(key, brief):
    result = audit(Shop(most=2400), key, seed=0)
    assert (result.rows, result.release.rows) == (600, 1200)
    with pytest.raises(GeneratorError, match=r"ran dry after 900 rows, and 2,000 are needed"):
        audit(Shop(most=900), key)


def test_a_release_within_the_limit_passes_and_gives_its_strength(audited):
    result = audited[0]
    assert result.distortion.passed
    assert "PASS. In a release of 10,000 rows" in str(result)
    assert result.release.strength.variety > 20_000
    assert min(result.release.parts[name].key_only.rate for name in ("whole", "excerpt", "filter")) == 1
    assert min(result.printing[name] for name in ("%g", "4 decimals", "3 digits")) > 0.5


def test_a_pool_of_runs_deals_each_candidate_once(key):
    random = np.random.default_rng(0)
    pool = Deck(Batch(goods(2000, random)), key, MarkConfig.of(), random).pool_of_runs()
    assert (pool.runs, len(pool.candidates), len(set(pool.kept))) == (5, 2000, 1000)
    assert len(pool.kept) == 1000


def test_a_pool_of_runs_fails_the_audit_without_polarity_and_passes_with_it(key, brief, monkeypatch, tmp_path):
    def audited():
        options = {"rows": 500, "release": 50_000, "seed": 0, "report": tmp_path / "audit.html"}
        return audit(lambda n: np.random.randint(10, size=(n, 3)), key, **options), Page(tmp_path / "audit.html")

    result, page = audited()
    pooled = result.distortion.pooled
    assert (result.distortion.passed, pooled.passed, pooled.runs, pooled.rows) == (True, True, 50, 50_000)
    assert pooled.errors["3-way tables"].high < 1.1
    assert "In 50 runs pooled, of 50,000 rows in all, every family is within its limit" in page.text

    monkeypatch.setattr(run, "run_polarity", lambda key, name: 1)
    result, page = audited()
    error = result.distortion.pooled.errors["3-way tables"]
    assert not result.distortion.passed
    assert error.low > 2
    assert "FAIL. In a release of 50,000 rows, every family is within its limit" in str(result)
    assert f"{error.value:.2f} for 3-way tables (limit 1.1)" in str(result)
    assert f"{error.low:.2f} to {error.high:.2f}" in page.text


def test_diamonds_fail_without_a_limit_and_pass_with_it(shared, key, brief, tmp_path):
    draw = generator("diamonds", shared("data"))

    def diamonds(n):
        return draw(n, np.random.default_rng(np.random.randint(2**31)))

    options = {"rows": 500, "release": 50_000, "seed": 0}
    assert audit(diamonds, key, **options).distortion.passed
    result = audit(diamonds, key, method=Layered(distortion=math.inf), report=tmp_path / "audit.html", **options)
    assert not result.distortion.passed
    assert result.distortion.errors["3-way tables"].low > result.distortion.limits["3-way tables"] == 1.1
    assert "FAIL. In a release of 50,000 rows" in Page(tmp_path / "audit.html").text


def test_a_coarse_table_is_told_that_it_does_not_survive_drop_duplicates(key, brief):
    result = audit(lambda n: np.random.randint(10, size=(n, 3)), key, rows=500, release=50_000, seed=0)
    assert result.release.parts["whole"].key_only.reliable
    assert result.release.strength.variety == pytest.approx(1000, rel=0.05)
    assert "does NOT survive drop_duplicates(), which leaves 1,000 of 50,000 rows" in str(result)


def test_tables_that_would_be_refused_are_reported(key, brief, monkeypatch):
    def only_large(call, marked, *, last):
        if len(marked) < 1000:
            raise TooLittleVariety("too few")

    monkeypatch.setattr(Call, "deliver", only_large)
    result = audit(goods, key, rows=500, seed=0)
    assert (result.refusals, result.release.refused) == (4, False)
    assert "would refuse 4 of the smaller tables" in str(result)


def test_a_recipient_is_marked_and_looked_for(key, brief, monkeypatch):
    result = audit(goods, key, rows=500, recipient="acme", seed=0)
    assert result.survival["none"].key_only.rate == 1
    assert "only if it names 'acme'" in str(result)
    monkeypatch.setattr(deck, "Marker", lambda key, config: Marker(key, replace(config, recipient="other")))
    assert audit(goods, key, rows=500, recipient="acme", seed=0).survival["none"].key_only.rate == 0


def test_an_array_of_sequences_is_audited_as_entities_under_the_same_rule_for_a_recipient(key, monkeypatch, tmp_path):
    def walks(n):
        return np.random.normal(size=(n, 3, 4)).cumsum(1)

    options = {"rows": 500, "release": 500, "recipient": "acme", "seed": 0}
    result = audit(walks, key, report=tmp_path / "audit.html", **options)
    pooled = result.pooled_distortion["single columns"]
    assert (result.entities, result.unmarked.rows, result.unmarked.rate) == (500, 1500, 0)
    assert (result.pooled_runs, result.pooled_entities) == (3, 750)
    assert f"in 3 runs pooled, of 750 entities in all:\n  single columns: {pooled:.2f}" in str(result)
    assert f"{result.distortion['single columns']:.2f}{pooled:.2f}" in Page(tmp_path / "audit.html").text
    assert pooled < 1.2
    assert result.survival["unedited"].rate == result.survival["half the entities dropped"].rate == 1
    monkeypatch.setattr(deck, "Marker", lambda key, config: Marker(key, replace(config, recipient="other")))
    monkeypatch.setattr("rintaw_sampler.audit.entities.EDITS", {})
    assert audit(walks, key, **options).survival["unedited"].rate == 0


def test_a_failed_audit_leaves_no_file(key, tmp_path):
    with pytest.raises(TooLittleVariety):
        audit(lambda n: np.random.randint(2, size=(n, 2)), key, rows=500, seed=0, report=tmp_path / "audit.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 10}, "at least 500"),
        ({"release": 0.5}, "release"),
        ({"recipient": ""}, "recipient"),
        ({"alpha": 2}, "alpha"),
        ({"report": "no/such/folder.html"}, "Cannot write"),
    ],
)
def test_bad_arguments_are_refused_before_a_row_is_drawn(key, options, message):
    model = Shop()
    with pytest.raises(InputError, match=message):
        audit(model, key, **options)
    assert model.given == 0


def test_a_sampler_is_refused_since_it_has_no_plain_rows(key):
    with pytest.raises(InputError, match="the model itself"):
        audit(WatermarkedSampler(goods, key), key)


def test_the_command_prints_json_and_writes_the_page(key, brief, tmp_path, capsys):
    key.save(tmp_path / "my.key")
    options = ["--key", str(tmp_path / "my.key"), "--rows", "500", "--json", "--report", str(tmp_path / "audit.html")]
    assert main(["audit", "tests.audit.helpers:goods", *options, "--seed", "0"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["model"] == "goods"
    assert (printed["distortion"]["pooled"]["runs"], printed["distortion"]["pooled"]["passed"]) == (5, True)
    Page(tmp_path / "audit.html").assert_inert(key)


@pytest.mark.sdv
def test_an_sdv_model_gives_the_same_rows_and_ids_after_an_audit(key, brief):
    from sdv.metadata import Metadata
    from sdv.single_table import GaussianCopulaSynthesizer

    real = goods(200, np.random.default_rng(0)).assign(id=[f"A{i}" for i in range(200)], email="a@example.com")
    metadata = Metadata.detect_from_dataframes({"goods": real})
    metadata.update_column("id", sdtype="id", regex_format=r"A\d{3}")
    model = GaussianCopulaSynthesizer(metadata, default_distribution="norm")
    model.fit(real if version("sdv").startswith("1.") else {"goods": real})
    expected = as_frame(model.sample(20))
    model.reset_sampling()
    assert set(audit(model, key, rows=500, ignore=["id"]).columns_left_out) == {"id", "email"}
    pd.testing.assert_frame_equal(as_frame(model.sample(20)), expected)


@pytest.mark.cuda
def test_rows_on_a_gpu_are_audited(key, brief):
    result = audit(lambda n: torch.randn(n, 6, device="cuda"), key, rows=500, device="cuda", seed=0)
    assert result.survival["none"].key_only.rate == 1
