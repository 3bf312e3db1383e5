"""Every notebook, and the README's examples, run as they stand."""

import re
import shlex

import pytest

from tests.support import ROOT, needs_pynq, run_python

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs(path, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear its outputs before committing"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
def test_the_readmes_python_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert blocks
    run_python("-c", "\n".join(blocks), cwd=tmp_path)


@pytest.mark.slow
@needs_pynq
def test_the_readmes_commands_run(tmp_path):
    commands = re.findall(r"^\$ cpsos (.*)", (ROOT / "README.md").read_text(), re.M)
    assert commands
    for command in commands:
        assert run_python("-m", "pynq_cpsos", *shlex.split(command), cwd=tmp_path)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
