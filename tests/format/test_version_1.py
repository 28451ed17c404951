"""What users stored under format version 1 must open, and be detected, in every release. Never rewrite v1/."""

from pathlib import Path

import pandas as pd
import pytest

from rintaw_sampler import Key, Paper, WatermarkedSampler, detect, trace
from rintaw_sampler.demo import customers

FOLDER = Path(__file__).parent / "v1"


def model(n):
    """The saved sampler names this function."""
    return customers(n)


@pytest.fixture(scope="module")
def stored_key():
    return Key.load(FOLDER / "public-test.key")


def test_the_key_opens(stored_key):
    assert stored_key.fingerprint == "3430fd57f244b1b7"


@pytest.mark.parametrize(
    ("name", "method", "z"), [("paper.csv", None, 13.597793939), ("paper-5-columns.csv", Paper(columns=5), 14.79945945)]
)
def test_the_paper_s_mark_keeps_its_exact_score(stored_key, name, method, z):
    result = detect(FOLDER / name, stored_key, method=method)
    assert (result.method, result.version, result.z) == ("paper", 1, pytest.approx(z))


def test_the_rank_layer_is_found_without_the_seeds(stored_key):
    table = pd.read_parquet(FOLDER / "layered-wide.parquet")
    assert detect(3 * table + 0.125, stored_key).z > 8


def test_a_saved_sampler_opens_with_its_settings(stored_key):
    rows = WatermarkedSampler.load(FOLDER / "sampler.pkl", stored_key).sample(1000)
    assert [match.recipient for match in trace(rows, stored_key, ["Zoë Ltd"])] == ["Zoë Ltd"]
