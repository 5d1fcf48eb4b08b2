"""Writes the models and their settings into reference.md, from the dataclasses that define them."""

import re
from dataclasses import fields
from pathlib import Path

import contextrec as cr
from contextrec.context.rules import RuleSettings
from contextrec.training.registry import named_models

PAGE = Path(__file__).with_name("reference.md")


def page() -> str:
    lines = ["| Of | Setting | Default | Meaning |", "| --- | --- | --- | --- |"]
    for name, cls in {"auto": cr.Auto, **named_models(), "rules": RuleSettings}.items():
        for spec in (spec for spec in fields(cls) if "about" in spec.metadata):
            default = f"{spec.default:g}" if isinstance(spec.default, float) else str(spec.default).lower()
            lines.append(f"| `{name}` | `{spec.name}` | {default} | {spec.metadata['about']} |")
    block = "\n".join(["<!-- settings -->", *lines, "<!-- end -->"])
    text = re.sub(r"<!-- settings -->.*?<!-- end -->", block, PAGE.read_text(encoding="utf-8"), flags=re.S)
    classes = ", ".join(f"`{cls.__name__}`" for cls in (cr.Auto, *named_models().values()))
    return re.sub(r"(?m)^\| `Auto`.*? \|", f"| {classes} |", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
