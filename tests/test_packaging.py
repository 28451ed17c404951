import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        path.parent.relative_to(ROOT)
        for top in ("rintaw_sampler", "adapters")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    assert {name.replace("rintaw_sampler.adapters", "adapters") for name in listed} == {
        ".".join(p.parts) for p in found
    }
