"""Users' text: read from their files, and made fit to show."""

import re
from urllib.parse import quote

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def decode(data: bytes) -> str:
    """A file's text: in the encoding of its byte-order mark, or else UTF-8, or else Windows's."""
    from bs4.dammit import UnicodeDammit  # slow, and `check` does without

    decoded = data and UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return decoded or ""  # it would warn of an empty file


def printable(text: str) -> str:
    """Text that is valid in XML and cannot steer a terminal."""
    if text.isprintable():
        return text
    plain = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", plain)


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that no text can close."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def web_link(link: str | None) -> str | None:
    """A link's address if it is safe to follow; any other link is shown as text."""
    if link and re.match(r"https?://", link, re.IGNORECASE):
        return quote(printable(link), safe="%/:?#@!$&+,;=~")
    return None


def short_commit(commit: str) -> str:
    """Cut a hash short, and keep what follows it, such as `-dirty`."""
    return re.sub(r"^([0-9a-f]{10})[0-9a-f]+", r"\1", commit)


def listed(words: list[str], limit: int = 4) -> str:
    """`a, b and c`; past the limit, `a, b and 3 more`."""
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)
