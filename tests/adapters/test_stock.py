"""Fast draws stay on for as long as the code that they replace is the same."""

import sys
import warnings
from itertools import count

import pandas as pd
import pytest

from rintaw_sampler import WatermarkedSampler
from rintaw_sampler.adapters import stock
from rintaw_sampler.adapters.ctgan.fast import CTGAN_CODE, TVAE_CODE
from rintaw_sampler.adapters.sdv.fast import COPULA_CODE
from rintaw_sampler.adapters.sdv.quantiles import QUANTILE_CODE
from rintaw_sampler.adapters.sdv.reverse import FORMATTING_CODE, TRANSFORMER_CODE

from .synthesizers import frame, fresh

SOURCE = """
def wrapped(function):
    def wrapper(*args):
        return function(*args)
    return wrapper

class Model:
    @wrapped
    def sample(self, n, scale=0):
        if n:
            return [f"{n!r:>4} rows", n * scale]
        raise ValueError("no rows")
"""
NUMBERS = count()


@pytest.fixture
def fingerprint_of(tmp_path, monkeypatch):
    def find(source):
        name = f"library_{next(NUMBERS)}"
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        found = stock.fingerprint(f"{name}:Model.sample")
        del sys.modules[name]
        return found

    return find


def test_a_fingerprint_is_the_same_on_every_python(fingerprint_of):
    assert fingerprint_of(SOURCE) == "a2714bc8529c"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("        if n:", '        """Draws rows."""\n\n        if (n):  # most calls'),
        ('"no rows"', "\n'no '\n'rows',\n"),
        ("n, scale=0)", "n: int, scale: float = 0) -> list"),
        ("    @wrapped", "    def fit(self): ...\n    @wrapped"),
    ],
)
def test_words_layout_and_other_code_do_not_count(fingerprint_of, old, new):
    assert old in SOURCE
    assert fingerprint_of(SOURCE.replace(old, new)) == fingerprint_of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("n * scale", "n + scale"),
        ("scale=0", "scale=None"),
        ("scale=0", "scale=False"),
        ("        raise", "            raise"),
        ("    @wrapped\n", ""),
        ("function(*args)", "function(*args)[::-1]"),
        ("def sample", "def draw"),
    ],
)
def test_any_change_to_what_runs_counts(fingerprint_of, old, new):
    assert fingerprint_of(SOURCE.replace(old, new)) != fingerprint_of(SOURCE)


@pytest.mark.sdv
def test_the_installed_libraries_are_verified():
    """After a release, this lists each function that has changed, with its new fingerprint."""
    replaced = CTGAN_CODE | TVAE_CODE | COPULA_CODE | QUANTILE_CODE | TRANSFORMER_CODE | FORMATTING_CODE
    found = {name: stock.fingerprint(name) for name in replaced}
    assert {name: new for name, new in found.items() if new not in replaced[name].split()} == {}


@pytest.mark.sdv
def test_a_new_release_keeps_the_fast_draws_and_changed_code_is_named_once(key, monkeypatch):
    def marked(**options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            rows = frame(WatermarkedSampler(fresh("CTGAN"), key, seed=0, **options).sample(300))
        return rows, [str(each.message) for each in caught if "fast draws" in str(each.message)]

    stock._warn_once.cache_clear()
    fast, native = marked()[0], marked(fast=False)[0]
    assert not fast.equals(native)
    for package in ("sdv", "ctgan", "rdt", "copulas"):
        monkeypatch.setattr(f"{package}.__version__", f"{sys.modules[package].__version__[0]}.99.0")
    rows, said = marked()
    assert rows.equals(fast)
    assert not said

    own = sys.modules["ctgan"].CTGAN.sample
    monkeypatch.setattr("ctgan.CTGAN.sample", lambda self, n: own(self, n))
    assert not marked(fast=False)[1]
    rows, [message] = marked()
    pd.testing.assert_frame_equal(rows, native)
    assert "ctgan.CTGAN.sample" in message
    assert not marked()[1]
