"""Runs the ```python blocks of the README and the docs. A block fenced ```py is only shown."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\n(?P<code>.*?)^\1```", re.MULTILINE | re.DOTALL)
MARKS = {"sdv": pytest.mark.sdv, "ctgan": pytest.mark.sdv, "copulas": pytest.mark.sdv, "ray": pytest.mark.slow}


def blocks(page):
    """Each block, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, at.start("code")) + textwrap.dedent(at["code"]) for at in BLOCK.finditer(text)]


def pages():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        if code := "\n".join(blocks(page)):
            imported = set(re.findall(r"^ *(?:from|import) (\w+)", code, re.MULTILINE))
            yield pytest.param(page, id=page.name, marks=[MARKS[name] for name in imported & MARKS.keys()])


@pytest.mark.parametrize("page", list(pages()))
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)  # so that pickle finds what the page defines
    for code in blocks(page):
        exec(compile(code, page, "exec"), vars(script))


def test_only_python_blocks_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na = 1\n```\n```py\nshown\n```\n- item\n  ```python\n  b = 2\n  ```\n")
    assert blocks(page) == ["\na = 1\n", "\n" * 8 + "b = 2\n"]
