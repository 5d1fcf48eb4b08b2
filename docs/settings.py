"""Writes the models and their settings into reference.md, from the dataclasses that define them."""

import re
from pathlib import Path

import contextrec as cr
from contextrec.context.rules import RuleSettings
from contextrec.training.registry import named_models

PAGE = Path(__file__).with_name("reference.md")


def settings_table() -> str:
    lines = ["| Of | Setting | Default | Meaning |", "| --- | --- | --- | --- |"]
    for name, cls in {"auto": cr.Auto, **named_models(), "rules": RuleSettings}.items():
        for spec in cls.specs():
            default = f"{spec.default:g}" if isinstance(spec.default, float) else str(spec.default).lower()
            lines.append(f"| `{name}` | `{spec.name}` | {default} | {spec.metadata['about']} |")
    return "\n".join(lines)


def page() -> str:
    """The page with its table of settings and its list of model classes brought up to date."""
    text = PAGE.read_text(encoding="utf-8")
    block = f"<!-- settings -->\n{settings_table()}\n<!-- end -->"
    text = re.sub(r"<!-- settings -->.*?<!-- end -->", block, text, flags=re.DOTALL)
    classes = ", ".join(f"`{cls.__name__}`" for cls in (cr.Auto, *named_models().values()))
    return re.sub(r"^\| `Auto`.*? \|", f"| {classes} |", text, flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
