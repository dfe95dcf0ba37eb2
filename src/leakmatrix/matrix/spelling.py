"""What to say when a name is not one of those known."""

import difflib
from collections.abc import Iterable

LISTED = 12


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
