"""Reads a node as a declared type, and writes the JSON schema of that same type.

| type                  | is written as                                      |
|-----------------------|----------------------------------------------------|
| a subclass of `Keys`  | a mapping with those keys                          |
| `dict[K, V]`          | a mapping whose keys the user chooses              |
| `tuple[T, ...]`       | a list, or one value for a list of one             |
| `T | dict[K, V]`      | either                                             |
| `bool`, `str`, `Path` | one value; a path must exist                       |
| `Node`                | one value, which is read later with its place kept |

`Annotated` adds a function that parses the value's text, or a `ReadBy`, and last a description.
"""

import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin, get_type_hints

from leakmatrix.matrix.document import FLAGS, Node
from leakmatrix.matrix.paths import existing_path

Schema = dict[str, Any]


@dataclass(frozen=True)
class ReadBy:
    """Reads a whole list or mapping, in place of the usual way for its type."""

    read: Callable[[Node], object]


class Keys:
    """A mapping with fixed keys. Each annotated attribute is one, with `-` for `_`."""

    needs_one_of: ClassVar[tuple[str, ...]] = ()
    if_lacking = ""  # the error then
    ignored_prefixes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, node: Node) -> None:
        types = self.types()
        self.node = node
        self.nodes = node.fields(types, ignore=self.ignored_prefixes)
        self.given = {key: read(types[key], value) for key, value in self.nodes.items()}
        vars(self).update({_attribute(key): value for key, value in self.given.items()})
        filled = (self.given.get(key, ()) not in ((), {}) for key in self.needs_one_of)
        if self.needs_one_of and not any(filled):
            raise node.error(self.if_lacking)

    @classmethod
    def types(cls) -> Mapping[str, Any]:
        hints = get_type_hints(cls, include_extras=True)
        names = (name for name in hints if name not in vars(Keys))
        return {name.strip("_").replace("_", "-"): hints[name] for name in names}

    def inherit(self, other: "Keys", shared: type["Keys"]) -> None:
        """Take the values of `other` for those of the shared keys that are not given here."""
        for key in shared.types().keys() - self.given.keys():
            setattr(self, _attribute(key), getattr(other, _attribute(key)))


def _attribute(key: str) -> str:
    return key.replace("-", "_") + "_" * keyword.iskeyword(key)


def read(hint: Any, node: Node) -> Any:
    options, notes = _parts(hint)
    for note in notes:
        if isinstance(note, ReadBy):
            return note.read(node)
        if callable(note):
            return node.read(note)
    kind = options[-1 if isinstance(node.value, dict) else 0]
    if get_origin(kind) is Annotated:
        return read(kind, node)
    if get_origin(kind) is tuple:
        return tuple(read(get_args(kind)[0], item) for item in node.items())
    if get_origin(kind) is dict:
        keys, values = get_args(kind)
        return {read(keys, key): read(values, value) for key, value in node.pairs()}
    if kind is Path:
        return node.read(lambda text: existing_path(text, node.folder))
    if issubclass(kind, Keys):
        return kind(node)
    return node.flag() if kind is bool else node.text() if kind is str else node


def json_schema(keys: type[Keys], title: str) -> Schema:
    lists: list[Schema] = []  # of their items. A list may hold lists, so each needs a name

    def list_of(number: int) -> Schema:
        return {"$ref": f"#/$defs/list{number}"}

    def of(hint: Any) -> Schema:
        options, notes = _parts(hint)
        forms = [form(kind) for kind in options]
        schema = forms[0] if forms[0] == forms[-1] else {"anyOf": forms}
        return {"description": notes[-1]} | schema if notes and type(notes[-1]) is str else schema

    def form(kind: Any) -> Schema:
        if get_origin(kind) is Annotated:
            return of(kind)
        if get_origin(kind) is tuple:
            if (item := of(get_args(kind)[0])) not in lists:
                lists.append(item)
            return list_of(lists.index(item))
        if get_origin(kind) is dict:
            return {"type": ["object", "null"], "additionalProperties": of(get_args(kind)[1])}
        if kind is bool:
            return {"enum": [True, False, None, *FLAGS]}
        if not issubclass(kind, Keys):
            return {"type": ["string", "number", "boolean"]}
        schema: Schema = {
            "type": "object" if kind.needs_one_of else ["object", "null"],
            "properties": {key: of(hint) for key, hint in kind.types().items()},
            "patternProperties": {"^" + p.replace(".", "[.]"): {} for p in kind.ignored_prefixes},
            "anyOf": [{"required": [key]} for key in kind.needs_one_of],
            "additionalProperties": False,
        }
        return {name: part for name, part in schema.items() if part not in ([], {})}

    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title} | of(keys)
    schema["$defs"] = {
        f"list{n}": {"anyOf": [item, {"type": ["array", "null"], "items": list_of(n)}]}
        for n, item in enumerate(lists)
    }
    return schema


def _parts(hint: Any) -> tuple[list[Any], list[Any]]:
    """The types of a union but for None, which only marks a key that may be left out; the notes."""
    kind, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [option for option in options if option is not NoneType], notes
