"""Tables that the default method marked, in each format version. Never rewrite a table or a format score.

The last number is the detector's z. It moves when the detector is tuned: check that it has not fallen, and update it.
"""

from pathlib import Path

import pytest

from rintaw_sampler import Key, detect, trace

from .scores import format_scores

FOLDER = Path(__file__).parent
KEY = Key.load(FOLDER / "v1/public-test.key")


@pytest.mark.parametrize(
    ("version", "name", "groups", "seed_sum", "feature_sum", "z"),
    [
        (1, "layered-labels.csv", 88, 2270, 4426.4, 15.44),
        (1, "layered-recipient.csv", 56, -130, 1423.6, 8.50),
        (1, "layered-two-columns.csv", 3, 632, 0.0, 16.06),
        (1, "layered-wide.parquet", 151, 1950, 21414.5, 12.57),
        (1, "layered.csv", 79, 431, 1932.1, 15.77),
        (2, "layered-excerpt.csv", 129, 1684, 968.0, 16.45),
        (2, "layered-labels.csv", 132, 2522, 1483.2, 15.45),
        (2, "layered-recipient.csv", 129, -370, 669.0, 9.62),
        (2, "layered-two-columns.csv", 6, 500, 0.0, 18.98),
        (2, "layered-wide.parquet", 251, 1500, 11236.6, 11.41),
        (2, "layered.csv", 148, 834, 2093.9, 15.62),
    ],
)
def test_a_stored_table_keeps_its_exact_scores(version, name, groups, seed_sum, feature_sum, z):
    path = FOLDER / f"v{version}" / name
    assert format_scores(path, KEY, version) == (groups, seed_sum, pytest.approx(feature_sum, abs=0.1))
    result = detect(path, KEY)
    assert (result.method, result.version, result.z) == ("layered", version, pytest.approx(z, abs=0.02))


@pytest.mark.parametrize("version", [1, 2])
def test_the_recipient_is_traced(version):
    matches = trace(FOLDER / f"v{version}/layered-recipient.csv", KEY, ["Zoe", "Zoë Ltd", "Zoë"])
    assert [match.recipient for match in matches] == ["Zoë Ltd"]
