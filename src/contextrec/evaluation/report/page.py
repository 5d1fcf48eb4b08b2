"""The one page layout that every report uses."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from contextrec import __version__
from contextrec.core.rows import Rows, as_text
from contextrec.evaluation.result import Findings
from contextrec.io.files import StrPath, replacing


class Section(NamedTuple):
    title: str
    text: str = ""
    charts: Sequence[str] = ()
    tables: Mapping[str, Rows] = {}


def write_page(path: StrPath, title: str, findings: Findings, sections: Sequence[Section]) -> None:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    # As an image, a chart can run no script and cannot clash with another's ids.
    templates.filters |= {
        "cell": as_text,
        "image": lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode(),
    }
    sections = [Section("Figures", tables=findings.summary), *sections]
    text = templates.get_template("page.html").render(
        title=title, findings=findings, sections=sections, version=__version__
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
