"""Writes api.md from the signatures and docstrings of everything public."""

import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import griffe

import contextrec as cr
from contextrec.core.request import Request
from contextrec.evaluation.result import Evaluation, Findings
from contextrec.refitting.refit import RefitResult

PAGE = Path(__file__).with_name("api.md")
LINE_LENGTH = 100
OPENING = """\
# Python API

<!-- Written by `python docs/api.py` from the docstrings. Edit those, and not this page. -->

Every name is reached through `import contextrec as cr`. The [reference](reference.md) has the commands and the
columns of each result. A `Source` is a path, a database's `URL#TABLE`, or a pandas, Polars or Arrow frame.
"""
# A public name that is in no group is listed as a model if it is one, and otherwise under OTHER.
MODELS, OTHER = "Models", "Other"
GROUPS = {
    "Reading data": ["read", "inspect", "scan", "Dataset"],
    "Fitting": ["fit", "load", "refit", "mine_rules"],
    "Recommending": ["Recommender", "write_lists"],
    "Evaluating": ["evaluate", "reproduce"],
    "Results and errors": ["Rows", "Note", "ContextRecError"],
    "Data to try": ["datasets"],
    MODELS: ["Auto"],
    "Re-rankers": ["ContextBoost", "RuleFilter"],
    "A model of your own": ["Model", "Scorer", "Batch", "setting"],
    OTHER: [],
}
# These also have members that only the package uses. `Recommender` and `datasets` show all of theirs.
MEMBERS = {
    "Dataset": ["to_polars"],
    "Rows": ["columns", "to_polars", "to_pandas"],
    "Note": ["for_command_line"],
    "Model": ["fit"],
    "Scorer": ["score", "score_candidates", "predict", "similar", "contributions"],
    "Evaluation": ["per_user"],
}
WITH_ALL_MEMBERS = ("Recommender", "datasets")
# What a call returns, where the class has no public name.
RESULTS = {"refit": RefitResult, "evaluate": Evaluation, "reproduce": Findings}
HEADINGS = {"parameters": "Arguments", "attributes": "Attributes", "raises": "Raises"}


@cache
def package() -> griffe.Module:
    return griffe.load("contextrec", search_paths=[Path(cr.__file__).parent.parent])


def source_of(thing) -> griffe.Object:
    """A function or class as it is written, since a live one spells its types differently in each Python."""
    return package()[f"{thing.__module__}.{thing.__qualname__}".removeprefix("contextrec.")]


def grouped() -> dict[str, list[str]]:
    groups = {title: list(names) for title, names in GROUPS.items()}
    placed = {name for names in GROUPS.values() for name in names}
    for name in cr.__all__:
        if name not in placed:
            thing = getattr(cr, name)
            is_model = inspect.isclass(thing) and issubclass(thing, cr.Model)
            groups[MODELS if is_model else OTHER].append(name)
    return {title: names for title, names in groups.items() if names}


def members_of(name: str, thing) -> list[str]:
    if name not in WITH_ALL_MEMBERS:
        return MEMBERS.get(name, [])
    source = package()[name] if inspect.ismodule(thing) else source_of(thing)
    defined = [member for member in source.members.values() if not member.is_alias]
    callable_or_property = [member for member in defined if member.is_function or "property" in member.labels]
    return [member.name for member in callable_or_property if not member.name.startswith("_")]


def signature(name: str, thing) -> str:
    """The call as Python, on several lines if it is long."""
    source = source_of(thing)
    parts, is_keyword_only = [], False
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.name == "self" or (inspect.isclass(thing) and not is_documented(parameter.name, thing)):
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and not is_keyword_only:
            parts.append("*")
        is_keyword_only = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        part = f"{stars}{parameter.name}: {type_of(parameter.name, source)}"
        if parameter.default is not parameter.empty:
            part += f" = {parameter.default!r}".replace("<factory>", "...")
        parts.append(part)
    ending = f" -> {source.returns}" if source.is_function else ""
    one_line = f"{name}({', '.join(parts)}){ending}"
    if len(one_line) <= LINE_LENGTH:
        return one_line
    return f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){ending}"


def type_of(parameter: str, source: griffe.Object) -> str:
    """The calls that make lists get most of their parameters from the `Annotated` fields of `Request`."""
    if parameter in source.parameters:
        return str(source.parameters[parameter].annotation)
    return str(source_of(Request)[parameter].annotation.slice.elements[0])


def is_documented(field: str, cls) -> bool:
    """A model's other fields are filled in by the fit."""
    return field in cls.names() or f"`{field}`" in cls.__doc__


def paragraphs(thing) -> Iterator[str]:
    """The docstring as Markdown. It is read from the live object, since a model's is made from its settings."""
    docstring = griffe.Docstring(inspect.getdoc(thing) or "")
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in docstring.parse("google", **options):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind in HEADINGS:
            yield f"**{HEADINGS[kind]}**"
            yield "\n".join(list_item(entry) for entry in section.value)
        elif kind in ("returns", "yields"):
            yield f"**{kind.capitalize()}:** {section.value[0].description}"
        elif kind == "admonition" and section.value.kind == "example":
            yield f"```pycon\n{section.value.contents}\n```"
        else:
            raise ValueError(f"The docstring of {thing} has a section that docs/api.py cannot show: {kind}")


def list_item(entry) -> str:
    name = entry.annotation if isinstance(entry, griffe.DocstringRaise) else entry.name
    return f"- `{name}`: {' '.join(entry.description.split())}"


def entry(name: str, thing, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    # Of the classes, users call only those that hold settings. The others come from a call, or are subclassed.
    if inspect.isfunction(thing) or (hasattr(thing, "specs") and thing is not cr.Model):
        yield f"```py\n{signature(name, thing)}\n```"
    yield from paragraphs(thing)
    for member in members_of(name, thing):
        yield from entry(f"{name}.{member}", getattr(thing, member), level + 1)
    if result := RESULTS.get(name):
        yield from entry(result.__name__, result, level + 1)


def contents(groups: dict[str, list[str]]) -> str:
    lines = ["| For | Names |", "| --- | --- |"]
    for title, names in groups.items():
        links = []
        for name in names:
            links.append(f"[`{name}`](#{name.lower()})")
            if name in WITH_ALL_MEMBERS:
                for member in members_of(name, getattr(cr, name)):
                    links.append(f"[`.{member}`](#{name.lower()}{member})")
        lines.append(f"| {title} | {', '.join(links)} |")
    return "\n".join(lines)


def page() -> str:
    groups = grouped()
    blocks = [OPENING.strip(), contents(groups)]
    for title, names in groups.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += entry(name, getattr(cr, name), level=3)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
