"""The manual's examples run, and it covers the whole public surface."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import run

import contextrec as cr
from contextrec.cross_domain.http import ANSWERS, QUESTIONS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[path], re.S)


@pytest.mark.parametrize(
    "path", [path for path in PAGES if blocks(path, "(?:python|console)")], ids=lambda path: path.name
)
def test_examples_run(path, tmp_path):
    if "$ contextrec demo --tables" not in PAGES[path]:
        cr.datasets.write_demo(tmp_path)
    for command in re.findall(r"^\$ contextrec (.*)", "".join(blocks(path, "console")), re.M):
        run(*shlex.split(command), cwd=tmp_path)
    (tmp_path / "example.py").write_text("\n".join(blocks(path, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_protocols_examples_are_valid():
    question, answer = blocks(ROOT / "docs/protocol.md", "json")
    assert len(QUESTIONS.validate_json(question).users) == len(ANSWERS.validate_json(answer).counts)


def test_links_lead_somewhere():
    assert not [
        link
        for path, text in PAGES.items()
        for link in re.findall(r"\]\(([^)]+)\)", text)
        if not (path.parent / link.partition("#")[0]).exists()
    ]


def test_the_reference_is_current():
    assert runpy.run_path(ROOT / "docs/settings.py")["page"]() == PAGES[ROOT / "docs/reference.md"], (
        "run docs/settings.py"
    )


def test_the_public_surface_is_what_the_reference_lists():
    table = PAGES[ROOT / "docs/reference.md"].partition("| `contextrec.` |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", "".join(line.split("|")[1] for line in table.splitlines()[2:]))
    assert sorted(listed) == dir(cr) == cr.__all__ and all(getattr(cr, name) for name in listed)
