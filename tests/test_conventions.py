"""What holds throughout the source: typed messages, and docstrings whose examples run."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest
import typer

import contextrec as cr
from contextrec.cli import COMMAND_MODULES
from contextrec.cli.app import app

SOURCE = Path(cr.__file__).parent
FILES = sorted(path for path in SOURCE.rglob("*.py") if path.name != "__main__.py")


def name_of(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def error_names():
    names = set()
    for path in FILES:
        names |= set(re.findall(r"^class (\w+)\(\w+Error\):", path.read_text(encoding="utf-8"), re.M))
    return names


def texts_in(tree):
    """Every string of the code, but for docstrings."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
            yield node


def test_every_error_has_a_code_and_keeps_users_text_out_of_its_template():
    errors, faults = error_names(), []
    for path in FILES:
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.args):
                continue
            if call.func.id == "Note" and isinstance(call.args[1], ast.JoinedStr):
                faults.append(f"{name_of(path)}:{call.lineno}")
            if call.func.id in errors:
                has_code = any(keyword.arg == "code" for keyword in call.keywords)
                message = call.args[0]
                if isinstance(message, ast.JoinedStr) or (isinstance(message, ast.Constant) and not has_code):
                    faults.append(f"{name_of(path)}:{call.lineno}")
    assert not faults


def test_only_the_command_line_spells_flags():
    """The server and a node's storage are reached only through commands."""
    exempt = ("contextrec.cli", "contextrec.server", "contextrec.core.notes")
    faults = [
        f"{name_of(path)}:{text.lineno}"
        for path in FILES
        if not name_of(path).startswith(exempt)
        for text in texts_in(ast.parse(path.read_text(encoding="utf-8")))
        if re.search(r"(?<![{\w-])--[a-z]", text.value)
    ]
    assert not faults


def test_every_option_that_a_message_names_exists():
    for name in COMMAND_MODULES:
        importlib.import_module(f"contextrec.cli.{name}")
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    named = set()
    for path in FILES:
        for text in texts_in(ast.parse(path.read_text(encoding="utf-8"))):
            named.update(re.findall(r"\{(--[a-z-]+)", text.value))
    assert len(named) > 20 and named <= flags


@pytest.mark.parametrize("path", [path for path in FILES if ">>>" in path.read_text(encoding="utf-8")], ids=name_of)
def test_docstring_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(importlib.import_module(name_of(path)))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", [name for name in cr.__all__ if name != "datasets"])
def test_everything_public_documents_its_arguments_and_has_an_example(name):
    thing = getattr(cr, name)
    text = inspect.getdoc(thing)
    assert "Example:" in text
    if inspect.isfunction(thing) or hasattr(thing, "specs"):
        arguments = thing.names() if inspect.isclass(thing) else inspect.signature(thing).parameters
        assert not [argument for argument in arguments if not re.search(rf"^ +\**{argument}: ", text, re.M)]
