"""A YAML file as a tree of values that keep their spelling and know their line.

PyYAML's own loaders turn 3.10 into 3.1, drop a repeated key and recurse without a limit, so the
tree is built from its parser's events. Any value may be a secret, so errors here quote only keys.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from leakmatrix.errors import UsageError
from leakmatrix.matrix.spelling import hint, quoted
from leakmatrix.text import decode

T = TypeVar("T")

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000  # with every alias written out
MAX_DEPTH = 20

_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "seq", "map", "merge")
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A text, a list, or a mapping as (key, value) pairs."""

    place: str  # file:line
    folder: Path  # the file's, where its paths start
    value: "str | list[Node] | dict[str, tuple[Node, Node]]"
    null: bool = False
    size: int = 1  # the values in it, aliases written out; a long text counts as several
    anchored: bool = False

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this node's place to a usage error raised inside."""
        try:
            yield
        except UsageError as error:
            raise self.error(str(error)) from None

    def text(self, *, verbatim: bool = False) -> str:
        """One value. `verbatim` keeps the space around it, and allows `""`."""
        if isinstance(self.value, list) and len(self.value) == 1:
            return self.value[0].text(verbatim=verbatim)
        if not isinstance(self.value, str):
            raise self.error(f"expected one value, found {self._kind()}")
        if verbatim and (self.value or not self.null):
            return self.value
        if not self.value.strip():
            raise self.error("a value is missing here")
        return self.value.strip()

    def read(self, parse: Callable[[str], T]) -> T:
        text = self.text()
        with self.blamed():
            return parse(text)

    def flag(self) -> bool:
        """Yes or no. No value is no."""
        word = "false" if self.null else self.text().lower()
        if word not in FLAGS:
            raise self.error(f"expected true or false, found {quoted(word)}")
        return FLAGS[word]

    def items(self) -> "list[Node]":
        """A list. One value stands for a list of one."""
        if isinstance(self.value, list):
            return [item for item in self.value if item.value != ""]
        return [] if self.null else [self]

    def pairs(self) -> "list[tuple[Node, Node]]":
        """A mapping whose keys the user chooses."""
        if self.null:
            return []
        if not isinstance(self.value, dict):
            raise self.error(f"expected lines of the form `key: value`, found {self._kind()}")
        return list(self.value.values())

    def fields(self, known: Collection[str], *, ignore: tuple[str, ...] = ()) -> "dict[str, Node]":
        """A mapping with fixed keys, in any letter case. `ignore` holds prefixes of keys."""
        found: dict[str, Node] = {}
        for key, value in self.pairs():
            name = key.text().casefold()
            if name.startswith(ignore):
                continue
            if name not in known:
                advice = hint(name, known)
                if ignore and value.anchored:
                    advice += f" (name a key that only holds an anchor {ignore[0]}{name})"
                raise key.error(f"unknown key {quoted(key.text())}{advice}")
            if name in found:
                raise key.error(f"the key {key.text()!r} is repeated")
            found[name] = value
        return found

    def _kind(self) -> str:
        if isinstance(self.value, str):
            return "one value"
        return "a list" if isinstance(self.value, list) else "`key: value` pairs"


def read_document(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = decode(data).removesuffix("\x1a")
    # YAML takes a no-break space, as pasted from a web page, for part of a key or a value.
    if found := re.search(r"""(?m)^(?:[ -]*|[^#"'\n]*:)\xa0""", text):
        line = text.count("\n", 0, found.start()) + 1
        raise UsageError(f"{path}:{line}: replace the no-break space (U+00A0) with a plain one")
    try:
        events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return _Composer(path, events).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None  # which may quote the line
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise UsageError(
            f"{path}:{line}: YAML does not allow the character U+{error.character:04X}"
        ) from error


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path) -> UsageError:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    message = f"{path}:{number + 1}: not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != number:
        message += f", {error.context} from line {error.context_mark.line + 1}"
    if line.lstrip(" ").startswith("\t"):
        message += "; indent with spaces, not tabs"
    elif line.startswith("```"):
        message += "; remove the Markdown fence"
    elif any(f"{before}{sign}" in line for before in " [" for sign in ">*@!"):
        message += "; put a value that starts with >, *, @ or ! in quotes"
    return UsageError(message)


class _Composer:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self.path, self.folder = path, path.parent.resolve()
        self.events = events
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        starts = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        documents = (self.node(event, 0) for event in starts)
        filled = (document for document in documents if not document.null)
        first, second = next(filled, None), next(filled, None)
        if first is None:
            return Node(str(self.path), self.folder, "", null=True)
        if second is not None:
            raise second.error("a second YAML document starts here; remove the `---` above it")
        return first

    def node(self, event: Any, depth: int) -> Node:
        place = f"{self.path}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                advice = hint(str(event.anchor), self.anchors) or "; put a text with * in quotes"
                raise UsageError(f"{place}: no whole value above has this alias's anchor{advice}")
            return self.anchors[event.anchor]
        if event.tag and event.tag.removeprefix("tag:yaml.org,2002:") not in _PLAIN_TAGS:
            raise UsageError(f"{place}: YAML reads ! as a tag; put the value in quotes")
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise UsageError(f"{place}: a value cannot hold the character U+0000")
            null = not event.style and event.value in _NULLS
            node = Node(
                place, self.folder, event.value, null=null, size=1 + len(event.value) // 100
            )
        else:
            node = self.collection(place, isinstance(event, yaml.MappingStartEvent), depth)
        if event.anchor:
            node = self.anchors[event.anchor] = replace(node, anchored=True)
        return node

    def collection(self, place: str, mapping: bool, depth: int) -> Node:
        children, size = [], 1
        if depth >= MAX_DEPTH:
            raise UsageError(f"{place}: nested deeper than the limit of {MAX_DEPTH} levels")
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(event, depth + 1))
            size += children[-1].size
            if size > MAX_VALUES:
                raise UsageError(
                    f"{place}: more than the limit of {MAX_VALUES:,} values, aliases written out"
                )
        if mapping:
            return Node(place, self.folder, _mapping(children), size=size)
        # A list inside a list is spliced in, so that `[*common, extra]` extends one.
        spliced = (c.value if isinstance(c.value, list) else [c] for c in children)
        return Node(place, self.folder, [item for items in spliced for item in items], size=size)


def _mapping(children: list[Node]) -> dict[str, tuple[Node, Node]]:
    own: dict[str, tuple[Node, Node]] = {}
    merged: dict[str, tuple[Node, Node]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        name = key.text()
        if name == "<<":
            for source in value.items():
                for pair in source.pairs():
                    merged.setdefault(pair[0].text(), pair)
        elif name in own:
            raise key.error(
                f"the key {quoted(name)} is repeated; it is first at {own[name][0].place}"
            )
        else:
            own[name] = (key, value)
    return merged | own
