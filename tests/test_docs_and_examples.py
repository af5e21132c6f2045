"""Runs every example, and the Python blocks of each page of the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def run_script(path, folder):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "JAX_MODE": "1"}
    done = subprocess.run([sys.executable, path], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "AutoGraph could not" not in done.stderr


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example_runs(example, tmp_path):
    run_script(example, tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page)], ids=lambda path: path.name)
def test_code_in_the_manual_runs(page, tmp_path):
    script = tmp_path / f"{page.stem.replace('-', '_')}_page.py"
    script.write_text(python_of(page), "utf-8")
    run_script(script, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8"))
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]

    assert [file for file, _ in targets if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in targets if anchor and anchor not in anchors_of(file)
    ] == []
