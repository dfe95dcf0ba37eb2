"""Bytes, as people and tools save them -> an XML tree. Bombs are refused."""

import re
from contextlib import suppress
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from leakmatrix.encoding import wide_encoding
from leakmatrix.errors import LeakmatrixError

MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 100

# Test output holds colour codes and the like, which many writers pass on though XML forbids them.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORBIDDEN_REFERENCE = re.compile(
    r"&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.I
)


def decode(data: bytes) -> str:
    """Go by the bytes first: editors change a file's encoding and leave its declaration."""
    if encoding := wide_encoding(data):
        return data.decode(encoding, "replace")
    with suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    if declared := re.match(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)", data[:200]):
        with suppress(LookupError, UnicodeError):
            if not declared[1].lower().startswith(b"utf"):
                return data.decode(declared[1].decode())
    # What is not UTF-8 is taken for Windows's code page, byte by byte.
    text = data.decode("utf-8-sig", "surrogateescape")
    return re.sub(
        "[\udc80-\udcff]+",
        lambda run: run[0].encode("utf-8", "surrogateescape").decode("cp1252", "replace"),
        text,
    )


def parse(data: bytes) -> Element:
    """The tree, with tags and attribute names in lower case and without prefixes."""
    text = decode(data)
    body = text.lstrip("\ufeff \t\r\n").rstrip("\x00\x1a \t\r\n")
    if not body:
        raise LeakmatrixError("it is empty")
    builder = TreeBuilder()
    elements = depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal elements, depth
        elements += 1
        depth += 1
        if elements > MAX_ELEMENTS:
            raise LeakmatrixError(f"it has more than {MAX_ELEMENTS:,} elements, the limit")
        if depth > MAX_DEPTH:
            raise LeakmatrixError(f"its elements nest more than {MAX_DEPTH} deep, the limit")
        builder.start(_plain(tag), {key.lower(): value for key, value in attributes.items()})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(_plain(tag))

    def refuse(*_: object) -> None:
        raise LeakmatrixError("it declares XML entities or defaults, which can expand without end")

    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(_FORBIDDEN_REFERENCE.sub("\ufffd", _FORBIDDEN.sub("\ufffd", body)), True)
    except expat.ExpatError as error:
        line = error.lineno + text[: text.find(body[0])].count("\n")
        cause = "it ends too early" if depth and _cut(error) else expat.ErrorString(error.code)
        raise LeakmatrixError(f"it is not whole XML (line {line}: {cause})") from error
    return builder.close()


def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def _cut(error: expat.ExpatError) -> bool:
    return expat.ErrorString(error.code).startswith(("no element found", "unclosed"))
