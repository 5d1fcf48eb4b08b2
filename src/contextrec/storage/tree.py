"""Components as a JSON tree and a dictionary of arrays, and back.

Numbers, texts, booleans and None stand in the tree as they are. Every JSON object is one of these nodes:

| Node | Stands for |
| --- | --- |
| `{"tag": ..., "version": ..., "fields": {...}}` | A component; see `core/stored.py` |
| `{"array": name}` | A NumPy array. Several nodes may name one |
| `{"texts": [...]}`, `{"lines": array}` | A list of texts; a long one as UTF-8 lines |
| `{"list": [...]}`, `{"tuple": [...]}`, `{"dict": [pairs]}` | A container of nodes |
| `{"note": [code, fields, parts]}` | A `Note` |
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextrec.core.errors import StorageError
from contextrec.core.notes import Note, Option
from contextrec.core.stored import BY_CLASS, BY_TAG, CUSTOM_PREFIX, Component

Arrays = dict[str, NDArray[Any]]

MANY_TEXTS = 100  # from here on, a list is saved and loaded several times as fast as one text
_CONTAINERS = {"list": list, "tuple": tuple, "dict": dict}


class TreeWriter:
    """Turns values into nodes, and collects their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._written: dict[int, tuple[object, Any]] = {}

    def node(self, value: Any) -> Any:
        """Return the node of a value.

        Raises:
            StorageError: The value, or something in it, cannot be stored.
        """
        if isinstance(value, Note):
            fields = {
                name: field if isinstance(field, int | float | None) else str(field)
                for name, field in value.fields.items()
            }
            return {"note": [value.code, fields, value.parts]}
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        # Several components may hold one array or one list of ids. Keeping the value keeps its id from being reused.
        if id(value) not in self._written:
            self._written[id(value)] = value, self._compound_node(value)
        return self._written[id(value)][1]

    def _compound_node(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = str(len(self.arrays))
            self.arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        if type(value) in BY_CLASS and (dataclasses.is_dataclass(value) or isinstance(value, tuple)):
            component = BY_CLASS[type(value)]
            fields = {key: self.node(getattr(value, name)) for name, key in component.keys_by_field().items()}
            return {"tag": component.tag, "version": component.version, "fields": fields}
        if isinstance(value, list):
            return self._list_node(value)
        if isinstance(value, tuple):
            return {"tuple": [self.node(part) for part in value]}
        if isinstance(value, dict):
            return {"dict": [self.node(pair) for pair in value.items()]}
        text = "A {type} cannot be saved. Make the scorer a dataclass of arrays and plain values."
        raise StorageError(text, code="cannot_be_saved", type=type(value).__name__)

    def _list_node(self, values: list[Any]) -> Any:
        kinds = set(map(type, values))
        if kinds == {str} and len(values) > MANY_TEXTS:
            text = "\n".join(values)
            if text.count("\n") < len(values):  # no text holds a line break of its own
                return {"lines": self.node(np.frombuffer(text.encode(errors="surrogatepass"), np.uint8))}
        if kinds <= {str, type(None)}:
            return {"texts": values}
        return {"list": [self.node(part) for part in values]}


def build(node: Any, arrays: Arrays) -> Any:
    """Return the value of a node. Only registered components are built.

    Raises:
        StorageError: The node needs a component that this process lacks.
    """
    if not isinstance(node, dict):
        return node
    if "tag" in node:
        component = _component(node["tag"], node["version"])
        names = {key: name for name, key in component.keys_by_field().items()}
        return component.cls(**{names[key]: build(part, arrays) for key, part in node["fields"].items()})
    ((kind, content),) = node.items()
    if kind == "array":
        return arrays[content]
    if kind == "texts":
        return content
    if kind == "lines":
        return str(build(content, arrays), "utf-8", "surrogatepass").split("\n")
    if kind == "note":
        code, fields, parts = content
        return Note.of_parts(code, fields, (part if isinstance(part, str) else Option(*part) for part in parts))
    return _CONTAINERS[kind](build(part, arrays) for part in content)


def _component(tag: str, version: int) -> Component:
    if tag.startswith(CUSTOM_PREFIX):
        return _custom_component(tag)
    if tag not in BY_TAG or version != BY_TAG[tag].version:
        text = "holds version {version} of {tag!r}, which this release cannot read. Upgrade contextrec."
        raise StorageError(text, code="newer_format", tag=tag, version=version)
    return BY_TAG[tag]


def _custom_component(tag: str) -> Component:
    """A class of the same name from another module is not the same class, unless one of the two is a script.

    A file that names no module gets the one class of that name, if there is only one.
    """
    if tag in BY_TAG:
        return BY_TAG[tag]
    module, _, qualified_name = tag.removeprefix(CUSTOM_PREFIX).partition(":")
    name = qualified_name.rpartition(".")[2]
    matches = [
        component
        for component in BY_TAG.values()
        if component.tag.startswith(CUSTOM_PREFIX)
        and component.cls.__name__ == name
        and (not module or "__main__" in (module, component.cls.__module__))
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        text = "needs a class {name}, and {modules} each define one. Import only the right one before loading."
        modules = " and ".join(component.cls.__module__ for component in matches)
        raise StorageError(text, code="ambiguous_class", name=name, modules=modules)
    text = "needs the class {name}. Import the module that defines it before loading."
    raise StorageError(text, code="missing_class", name=f"{module}.{name}" if module else name)
