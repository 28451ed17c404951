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
    ("name", "method", "least_z"),
    [
        ("layered.csv", None, 12),
        ("layered-wide.parquet", None, 12),
        ("layered-labels.csv", None, 12),
        ("layered-two-columns.csv", None, 12),
        ("layered-recipient.csv", None, 7),
        ("paper.csv", None, 8),
        ("paper-5-columns.csv", Paper(columns=5), 8),
    ],
)
def test_a_marked_table_is_detected(stored_key, name, method, least_z):
    result = detect(FOLDER / name, stored_key, method=method)
    assert result.detected
    assert result.z > least_z


def test_the_rank_layer_is_found_without_the_seeds(stored_key):
    table = pd.read_parquet(FOLDER / "layered-wide.parquet")
    assert detect(3 * table + 0.125, stored_key).z > 8


def test_the_recipient_is_traced(stored_key):
    matches = trace(FOLDER / "layered-recipient.csv", stored_key, ["Zoe", "Zoë Ltd", "Zoë"])
    assert [match.recipient for match in matches] == ["Zoë Ltd"]


def test_a_saved_sampler_opens_with_its_settings(stored_key):
    rows = WatermarkedSampler.load(FOLDER / "sampler.pkl", stored_key).sample(1000)
    assert [match.recipient for match in trace(rows, stored_key, ["Zoë Ltd"])] == ["Zoë Ltd"]
