import shutil
import zipfile
from pathlib import Path

from build import ProjectBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_product_and_no_other(tmp_path):
    for name in ("rintaw_sampler", "adapters", "benchmarks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        prefix + path.relative_to(tmp_path).as_posix()
        for prefix, top in (("", "rintaw_sampler"), ("rintaw_sampler/", "adapters"))
        for path in (tmp_path / top).rglob("*.*")
    }
    with zipfile.ZipFile(ProjectBuilder(tmp_path).build("wheel", tmp_path / "dist")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
