"""Which kind of Unicode an editor saved a file in."""

import codecs
import re

_STARTS = {  # UTF-32's begin like UTF-16's, so they come first
    re.escape(codecs.BOM_UTF32_LE): "utf-32",
    re.escape(codecs.BOM_UTF32_BE): "utf-32",
    re.escape(codecs.BOM_UTF16_LE): "utf-16",
    re.escape(codecs.BOM_UTF16_BE): "utf-16",
    b"[^\0]\0\0\0": "utf-32-le",
    b"\0\0\0[^\0]": "utf-32-be",
    b"[^\0]\0": "utf-16-le",
    b"\0[^\0]": "utf-16-be",
}


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, told by a byte-order mark or by the zeros in an ASCII first character."""
    return next((name for start, name in _STARTS.items() if re.match(start, data)), None)
