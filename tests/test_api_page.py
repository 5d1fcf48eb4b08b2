"""The API reference, which a script writes from the docstrings."""

import inspect
import re
import runpy
from pathlib import Path

import contextrec as cr

DOCS = Path(__file__).parent.parent / "docs"
PAGE = (DOCS / "api.md").read_text(encoding="utf-8")


def test_the_api_page_is_current():
    is_current = runpy.run_path(DOCS / "api.py")["page"]() == PAGE
    assert is_current, "A public signature or docstring changed. Run `python docs/api.py`, and commit docs/api.md."


def test_the_api_page_has_everything_public_and_its_links_lead_somewhere():
    entries = dict(re.findall(r"^#{3,} `(.+?)`\n(.*?)(?=^##|\Z)", PAGE, re.M | re.S))
    methods = {f"Recommender.{name}": member for name, member in vars(cr.Recommender).items() if name[0] != "_"}
    public = {name: getattr(cr, name) for name in cr.__all__} | methods
    assert not set(public) - set(entries), "Run `python docs/api.py`, and commit docs/api.md."
    for name, thing in public.items():
        assert inspect.getdoc(thing).splitlines()[0] in entries[name]
    anchors = {name.lower().replace(".", "") for name in entries}
    assert set(re.findall(r"\]\(#(\w+)\)", PAGE)) <= anchors
