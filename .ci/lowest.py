"""Prints each dependency in pyproject.toml, pinned to the lowest version that it allows."""

import re
import tomllib
from pathlib import Path

for requirement in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    name, version = re.fullmatch(r"(.+)>=([\d.]+)(?:,.*)?", requirement).groups()  # Each must have a lower bound.
    print(f"{name}=={version}")
