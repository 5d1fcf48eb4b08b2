"""The manual's examples run, and it covers the whole public surface."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from transcripts import run_commands

import contextrec as cr
from contextrec.cross_domain.http import ANSWERS, QUESTIONS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
SHOP, STUDY = ROOT / "docs/tutorial-shop.md", ROOT / "docs/tutorial-context.md"


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[path], re.S)


def run_examples(path, folder):
    """Runs a page's commands and then its Python, and returns what each command printed."""
    if "| jq " in "".join(blocks(path, "console")) and not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl or jq is not installed")
    outputs = run_commands(PAGES[path], folder)
    (folder / "example.py").write_text("\n".join(blocks(path, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return outputs


def printed_by(outputs, words):
    """What each command with these words printed, in order."""
    return [output for command, output in outputs if words in command]


@pytest.mark.parametrize(
    "path",
    [path for path in PAGES if blocks(path, "(?:python|console)") and path not in (SHOP, STUDY)],
    ids=lambda path: path.name,
)
def test_examples_run(path, tmp_path):
    run_examples(path, tmp_path)


def test_the_shop_tutorial_goes_as_it_says(tmp_path):
    outputs = run_examples(SHOP, tmp_path)
    in_stock, sold_out, after_refit = printed_by(outputs, '"cart": ["pasta"]')
    assert "Parmesan" in in_stock
    assert "Parmesan" not in sold_out + after_refit
    assert "Tomato sauce" in sold_out and "Tomato sauce" in after_refit
    assert "Tea" in printed_by(outputs, '"history": ["green-tea"]')[0]
    assert "Green tea" in printed_by(outputs, '"history": ["tea"]')[0]
    assert "Watering can" in printed_by(outputs, '"scenario": "next"')[-1]
    assert re.search(r"shop +next +2 +1 +0", printed_by(outputs, "contextrec experiment")[0])
    assert "Replaced shop.crec" in printed_by(outputs, "refit.log")[-1]


def test_the_study_tutorial_goes_as_it_says(tmp_path):
    companion, new_users, gender = printed_by(run_examples(STUDY, tmp_path), "contextrec evaluate")
    assert "For ease + boost, context helped" in companion
    assert "It clearly beats ease + filter" in companion
    assert "the control, gains nothing" in companion
    assert "For ease + boost, context helped" in new_users
    assert "context helped" not in gender
    assert "context helped" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_protocols_examples_are_valid():
    question, answer = blocks(ROOT / "docs/protocol.md", "json")
    assert len(QUESTIONS.validate_json(question).users) == len(ANSWERS.validate_json(answer).counts)


def anchors(path):
    """The names that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for path in (*PAGES, ROOT / "CHANGELOG.md"):
        for link in re.findall(r"\]\(([^)]+)\)", path.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    assert [
        path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in PAGES[ROOT / "README.md"]
    ] == []


def test_the_reference_is_current():
    assert runpy.run_path(ROOT / "docs/settings.py")["page"]() == PAGES[ROOT / "docs/reference.md"], (
        "run docs/settings.py"
    )


def test_the_public_surface_is_what_the_reference_lists():
    table = PAGES[ROOT / "docs/reference.md"].partition("| `contextrec.` |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", "".join(line.split("|")[1] for line in table.splitlines()[2:]))
    assert sorted(listed) == dir(cr) == cr.__all__ and all(getattr(cr, name) for name in listed)
