"""Runs the examples of the README and the docs, and checks their links and the list of public names.

A page's ```python blocks, and its ```sh blocks that call `rintaw`, run in their order in one empty folder.
"""

import importlib
import itertools
import os
import re
import shlex
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import ModuleType

import pytest

from rintaw_sampler import Key, select
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers

from .adapters.synthesizers import CATEGORY, NUMBER, fit
from .adapters.tiny_tabsyn import write_checkpoint
from .screening.tables import imitated, recorded

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(?P<language>\w*)\n(?P<code>.*?)^\1```", re.MULTILINE | re.DOTALL)
CALLS_RINTAW = re.compile(r"(^|\|) *rintaw ", re.MULTILINE)
MARKS = {"sdv": pytest.mark.sdv, "ctgan": pytest.mark.sdv, "copulas": pytest.mark.sdv, "ray": pytest.mark.slow}


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    """Each example's language and code, padded so that an error gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        (at["language"], "\n" * text.count("\n", 0, at.start("code")) + textwrap.dedent(at["code"]))
        for at in BLOCK.finditer(text)
        if at["language"] == "python" or (at["language"] == "sh" and CALLS_RINTAW.search(at["code"]))
    ]


def pages_with_examples():
    for page in PAGES:
        if code := "\n".join(code for _, code in examples(page)):
            imported = set(re.findall(r"^ *(?:from|import) (\w+)", code, re.MULTILINE))
            needs = imported | ({"sdv"} if "model.pkl" in code else set())
            needs |= {"ray"} if "cluster.local" in code else set()
            yield pytest.param(page, id=name(page), marks=[MARKS[module] for module in needs & MARKS.keys()])


def candidates_folder(folder):
    (folder / "candidates").mkdir()
    for part in range(2):
        customers(1000, seed=part).to_parquet(folder / f"candidates/{part}.parquet")


def sdv_model(folder):
    table = customers(500)
    table.to_csv(folder / "training.csv", index=False)
    columns = {name: NUMBER if column.dtype.kind in "if" else CATEGORY for name, column in table.items()}
    fit(table, columns).save(folder / "model.pkl")


def ctgan_model(folder):
    from ctgan import CTGAN

    model = CTGAN(epochs=1, generator_dim=(16,), discriminator_dim=(16,))
    model.fit(customers(500)[["age", "income", "balance", "commute_km", "plan"]], ["plan"])
    model.save(folder / "model.pt")


def new_key(folder):
    Key.generate().save(folder / "my.key")


def key_and_leak(folder):
    key = Key.generate()
    key.save(folder / "owner.key")
    select(customers(2000), key).to_csv(folder / "found.csv", index=False)


def tables_to_train_on(folder):
    (folder / "real").mkdir()
    (folder / "made").mkdir()
    for seed in range(5):
        recorded(250, seed).to_csv(folder / f"real/shop{seed}.csv", index=False)
    imitated(recorded(250, 0)).to_csv(folder / "made/shop0.blur.csv", index=False)
    recorded(250, 9).to_csv(folder / "table.csv", index=False)


# What writes the files that a page expects its reader to have already.
GIVEN_FILES = {
    "docs/audit.md": [sdv_model, key_and_leak],
    "docs/cluster.md": [sdv_model, new_key],
    "docs/command-line.md": [sdv_model],
    "docs/ctgan.md": [ctgan_model, new_key],
    "docs/files.md": [candidates_folder],
    "docs/deliveries.md": [candidates_folder],
    "docs/screening.md": [tables_to_train_on],
    "docs/sdv.md": [sdv_model, new_key],
    "docs/tabsyn.md": [lambda folder: write_checkpoint(folder / "tabsyn", "adult")],
}


class Rows(BaseHTTPRequestHandler):
    seeds = itertools.count()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(customers(int(self.path.split("=")[1]), next(self.seeds)).to_json(orient="records").encode())


@pytest.fixture(scope="module")
def rows_service():
    """The address of a service on loopback that gives made-up rows."""
    with HTTPServer(("127.0.0.1", 0), Rows) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def run_commands(code):
    """Plain calls of `rintaw` run in this process, which saves seconds of imports for each."""
    for line in filter(None, code.replace("\\\n", "").splitlines()):
        if re.fullmatch(r"rintaw [^|<>$*;&]*", line):
            assert main(shlex.split(line, comments=True)[1:]) == 0, line
        else:
            subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)


def run_in_synthcity(code):
    """Its environment takes 6 GB, so a made-up table stands in for its output unless $SYNTHCITY_PYTHON names one."""
    if python := os.environ.get("SYNTHCITY_PYTHON"):
        customers(1000).to_csv("real.csv", index=False)
        subprocess.run([python, "-c", code], check=True)
    else:
        customers(2000).to_csv("candidates.csv", index=False)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_the_examples_run(page, tmp_path, monkeypatch, rows_service):
    monkeypatch.setenv("ROWS_URL", rows_service)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for write in GIVEN_FILES.get(name(page), []):
        write(tmp_path)
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)  # so that pickle finds what the page defines
    for language, code in examples(page):
        if language == "sh":
            run_commands(code)
        elif "from synthcity" in code:
            run_in_synthcity(code)
        else:
            exec(compile(code, page, "exec"), vars(script))


def test_examples_are_told_from_other_blocks(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmake\n```\n- item\n  ```python\n  b = 2\n  ```\n```sh\nls | rintaw detect -\n```\n")
    assert examples(page) == [("python", "\n" * 5 + "b = 2\n"), ("sh", "\n" * 8 + "ls | rintaw detect -\n")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_benchmarks_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for module in re.findall(r"-m benchmarks\.(\w+)", text):
        assert (ROOT / "benchmarks" / f"{module}.py").exists()


def test_the_list_of_public_names_is_complete():
    """A module is public if it has `__all__`."""
    listed = {}
    for section in re.split(r"^## ", (ROOT / "docs/api.md").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        listed[section.split("`")[1]] = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    public = {}
    for package, folder in (("rintaw_sampler", "rintaw_sampler"), ("rintaw_sampler.adapters", "adapters")):
        for file in (ROOT / folder).rglob("*.py"):
            if re.search(r"^__all__", file.read_text(encoding="utf-8"), re.MULTILINE):
                parts = file.relative_to(ROOT / folder).with_suffix("").parts
                module = ".".join([package, *parts]).removesuffix(".__init__")
                public[module] = set(importlib.import_module(module).__all__)
    assert listed == public
