"""How messages spell what the user wrote, and what they suggest in its place."""

import difflib
import re
from collections.abc import Iterable

from leakmatrix import secret

LISTED = 12


def public(text: str) -> str:
    """With no login and no query in its URLs."""
    return str(secret.in_url(text))


def quoted(text: str) -> str:
    """A text that was refused. A malformed URL or `NAME=value` cannot be parted from its secret."""
    return "this text" if re.search(r"[:@?]|\w=(?!=)", text) else repr(text)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    spellings = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def hint(word: str, choices: Iterable[str]) -> str:
    """The end of a message: the nearest spelling, or else what there is to choose from."""
    known = list(dict.fromkeys(choices))
    if close := nearest(word, known):
        return f"; did you mean {close!r}?"
    if not known:
        return ""
    return f"; there is {', '.join(known[:LISTED])}{', ...' if len(known) > LISTED else ''}"
