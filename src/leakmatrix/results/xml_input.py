"""Bytes, as people and tools save them -> an XML tree. Bombs are refused."""

import io
import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import errors
from xml.sax import ContentHandler, InputSource, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from bs4.dammit import UnicodeDammit
from defusedxml import DefusedXmlException, sax

from leakmatrix.errors import LeakmatrixError

MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 100

# Test output holds colour codes and the like, which many writers pass on though XML forbids them.
_FORBIDDEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|"
    r"&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_EXPANDS = "it declares XML entities or defaults, which can expand without end"
_CUT_SHORT = {
    errors.codes[error]
    for error in (
        errors.XML_ERROR_NO_ELEMENTS,
        errors.XML_ERROR_UNCLOSED_TOKEN,
        errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


class _Builder(ContentHandler):
    """SAX, because it takes the undeclared prefixes that some writers use."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.tree = TreeBuilder()
        self.elements = self.depth = 0
        self._unspent = length  # only declared defaults make attributes outgrow the file

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = {key.lower(): value for key, value in attrs.items()}
        self.elements += 1
        self.depth += 1
        self._unspent -= sum(len(key) + len(value) for key, value in attrs.items())
        if self._unspent < 0:
            raise LeakmatrixError(_EXPANDS)
        if self.elements > MAX_ELEMENTS:
            raise LeakmatrixError(f"it has more than {MAX_ELEMENTS:,} elements, the limit")
        if self.depth > MAX_DEPTH:
            raise LeakmatrixError(f"its elements nest more than {MAX_DEPTH} deep, the limit")
        self.tree.start(_plain(name), attributes)

    def endElement(self, name: str) -> None:
        self.depth -= 1
        self.tree.end(_plain(name))

    def characters(self, content: str) -> None:
        self.tree.data(content)


def parse(data: bytes) -> Element:
    """The tree, with tags and attribute names in lower case and without prefixes."""
    text = (data and UnicodeDammit(data, user_encodings=["utf-8"]).unicode_markup) or ""
    body = text.lstrip("\ufeff \t\r\n").rstrip("\x00\x1a \t\r\n")
    if not body:
        raise LeakmatrixError("it is empty")
    builder, source = _Builder(len(body)), InputSource()
    source.setCharacterStream(io.StringIO(_FORBIDDEN.sub("\ufffd", body)))
    try:
        sax.parse(source, builder, forbid_external=False)  # a DTD may be named; none is fetched
    except DefusedXmlException as error:
        raise LeakmatrixError(_EXPANDS) from error
    except SAXParseException as error:
        line = (error.getLineNumber() or 1) + text[: text.find(body[0])].count("\n")
        cut = builder.depth and getattr(error.getException(), "code", None) in _CUT_SHORT
        cause = "it ends too early" if cut else error.getMessage()
        raise LeakmatrixError(f"it is not whole XML (line {line}: {cause})") from error
    return builder.tree.close()


def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()
