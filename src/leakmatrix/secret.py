"""Secrets: taken out of a text where it is parsed, and out of what other programs print.

`in_url`, `in_index` and `in_variable` give a `Secret`, or the plain text if it holds none.
`str` of either may be published. `reveal` is for the tool that needs the whole text.
"""

import base64
import functools
import hashlib
import os
import re
import string
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NoReturn, final
from urllib.parse import quote, unquote

HIDDEN = "***"
# Their addresses tell nothing of a project, and their paths are never a token.
PUBLIC_HOSTS = (
    *("pypi.org", "test.pypi.org", "files.pythonhosted.org", "github.com"),
    *("download.pytorch.org", "pypi.nvidia.com"),
)
_SHORTEST = 6  # a shorter value, such as `1` or `cuda`, is a setting
_SHORTEST_IN_PATH = 8  # likewise `whl`, `cu128`, `simple` and `nightly`
_PIECE = 8  # so much of a token is still hidden, since logs cut and wrap their lines
_TOKEN = re.compile(r"(?<![^\W_])(?=[A-Za-z]*\d)[A-Za-z0-9]{12,}")
_NAME = re.compile(r"[a-z_.-]{1,15}")  # may as well name a package, a folder or a user
_CREDENTIAL = re.compile(
    r"(?i)SECRET|PASSW|PASSPHRASE|CREDENTIAL|TOKEN_|(TOKEN|KEY|_PWD|(^|_)(PASS|AUTH|PAT|PIN))$"
)
_URL = re.compile(
    r"(?P<ssh>ssh)?(?<=\w)://"
    # The second form is that of a password whose slashes were not escaped.
    r"(?:(?P<login>[^\s/]*|[^\s/:@\[]*:(?!\d*(?:[/?#\s]|$))[^\s@]*)@)?"
    r"""(?P<host>[^\s/?#"'`<>]*)(?P<path>[^\s?#"`<>]*)(?:\?(?P<query>[^\s#"`<>]+)(?<![,:)']))?"""
)

_known: "weakref.WeakValueDictionary[int, Secret]" = weakref.WeakValueDictionary()
_knowing = threading.Lock()


@final
class Secret:
    """A text that prints without its secret parts. For as long as it lives, `mask` hides them."""

    __slots__ = ("__weakref__", "_parts", "_public", "_whole")

    def __init__(
        self,
        whole: str,
        public: str = HIDDEN,
        parts: Iterable[str] = (),
        places: Mapping[str, str] | None = None,
    ) -> None:
        """`parts` are hidden wherever they stand. Each of `places` has its own public spelling."""
        self._whole, self._public = whole, public
        spellings = {**dict.fromkeys(parts, HIDDEN), **(places or {}), whole: public}
        self._parts = {form: shown for part, shown in spellings.items() for form in _forms(part)}
        with _knowing:
            _known[id(self)] = self

    def __str__(self) -> str:
        return self._public

    def __repr__(self) -> str:
        return f"Secret({self._public!r})"

    def __format__(self, specification: str) -> str:
        return format(self._public, specification)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a secret is not to be stored")

    def __deepcopy__(self, _: object) -> "Secret":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._whole == other._whole

    def __hash__(self) -> int:
        return hash(self._whole)


Text = str | Secret


def reveal(text: object) -> str:
    return text._whole if isinstance(text, Secret) else str(text)


def in_url(text: str) -> Text:
    """Any text with URLs in it, such as a requirement. They lose their login and their query."""
    return _in_urls(text, _tokens_before_archive)


def in_index(text: str) -> Text:
    """The addresses of indexes or mirrors, whose paths may be tokens too."""
    return _in_urls(text, lambda url: [f for f in _folders(url) if len(f) >= _SHORTEST_IN_PATH])


def _in_urls(text: str, hidden_in: Callable[[re.Match[str]], list[str]]) -> Text:
    public = _URL.sub(lambda url: _public_url(url, hidden_in(url)), text)
    if public == text:
        return text
    urls = list(_URL.finditer(text))
    tokens = (name for url in urls for name in hidden_in(url) if not _NAME.fullmatch(name))
    places = dict(place for url in urls for place in _places(url, hidden_in(url)))
    return Secret(text, public, [*tokens, *_parts_of_urls(text)], places)


def in_variable(name: str, value: str) -> Text:
    """The value of an environment variable. It prints as `${NAME}`."""
    if len(value) < _SHORTEST:
        return value
    lines = [line.strip() for line in value.splitlines()]
    return Secret(value, f"${{{name}}}", [*lines, *_parts_of_urls(value)])


def names_credential(variable: str) -> bool:
    """Whether its name says that its value is secret, however plain that looks."""
    return bool(_CREDENTIAL.search(variable))


def checksum(texts: Iterable[Text]) -> str:
    """Tells addresses apart that print alike. Its 16 bits are too few to confirm a token."""
    whole = (_URL.finditer(reveal(text)) for text in texts if HIDDEN in str(text))
    places = [(url["path"], url["query"]) for urls in whole for url in urls]
    return hashlib.sha256(ascii(places).encode()).hexdigest()[:4] if places else ""


def learn(variables: Mapping[str, str]) -> None:
    """Programs run with these, and may print them. From now on `mask` hides the secret ones."""
    for name, value in variables.items():
        _learnt(name, value)


def mask(text: str) -> str:
    """What another program printed, without the secrets that are known."""
    if not text:
        return text
    learn(os.environ)
    with _knowing:
        secrets = list(_known.values())
    parts = {part: shown for each in secrets for part, shown in each._parts.items()}
    if present := sorted((part for part in parts if part in text), key=len, reverse=True):
        text = re.sub("|".join(map(_pattern, present)), lambda found: parts[found[0]], text)
    hidden = (token for part in parts for token in _TOKEN.findall(part) if token not in parts[part])
    if pieces := {piece for token in hidden for piece in _pieces(token)}:
        text = re.sub(
            r"[A-Za-z0-9]+",
            lambda word: word[0] if pieces.isdisjoint(_pieces(word[0])) else HIDDEN,
            text,
        )
    return str(in_url(text))  # a redirect may lead to a URL that nobody has told us of


@functools.cache
def _learnt(name: str, value: str) -> Text:
    """The cache keeps each alive."""
    if names_credential(name) and not value.startswith("/"):  # else it is the file that holds one
        return in_variable(name, value)
    if "://" in value or name.lower().endswith("_proxy"):
        return _in_urls(value if "://" in value else f"http://{value}", _tokens)
    is_token = _TOKEN.search(value) and re.fullmatch(r"\w[\w+/=.-]{15,}", value)
    return in_variable(name, value) if is_token else value


def _folders(url: re.Match[str]) -> list[str]:
    return url["path"].split("/") if url["host"] not in ("", *PUBLIC_HOSTS) else []


def _tokens(url: re.Match[str]) -> list[str]:
    """Commits, and the digests in a public index's paths, are hexadecimal."""
    return [name for name in _folders(url) if _TOKEN.search(name) and name.strip(string.hexdigits)]


def _tokens_before_archive(url: re.Match[str]) -> list[str]:
    is_archive = url["path"].endswith((".whl", ".gz", ".zip"))
    return [name for name in _tokens(url) if is_archive and f"/{name}/" in url["path"]]


def _public_url(url: re.Match[str], hidden: list[str]) -> str:
    user = url["login"].partition(":")[0] + "@" if url["ssh"] and url["login"] else ""
    query = f"?{HIDDEN}" if url["query"] else ""
    return f"{url['ssh'] or ''}://{user}{url['host']}{_path(url['path'], hidden)}{query}"


def _path(path: str, hidden: list[str]) -> str:
    return "/".join(HIDDEN if name in hidden else name for name in path.split("/"))


def _places(url: re.Match[str], hidden: list[str]) -> Iterator[tuple[str, str]]:
    """The path up to each hidden folder, as it follows the host or stands alone, and as shown."""
    folders, host = _folders(url), url["host"]
    paths = ("/".join(folders[:end]) for end, name in enumerate(folders, 1) if name in hidden)
    for path in paths:
        for start in (host, host.lower().partition(":")[0], " "):
            yield start + path, start + _path(path, hidden)


def _parts_of_urls(text: str) -> Iterator[str]:
    for url in _URL.finditer(text):
        user, _, password = (url["login"] or "").partition(":")
        yield password
        if url["login"] and not url["ssh"]:
            if not (password and _NAME.fullmatch(user)):
                yield user
            yield base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode()
        yield from (pair.split("=", 1)[-1] for pair in (url["query"] or "").split("&"))


def _forms(part: str) -> Iterator[str]:
    """The ways in which a program may spell it."""
    spelled = (part, unquote(part), quote(os.fsencode(part), safe=""), repr(part)[1:-1])
    return (form for form in spelled if len(part) >= _SHORTEST and len(form) >= _SHORTEST)


def _pattern(part: str) -> str:
    """A word or a number is not hidden within a longer one."""
    return rf"\b{part}\b" if part.isalpha() or part.isdecimal() else re.escape(part)


def _pieces(word: str) -> Iterator[str]:
    return (word[start : start + _PIECE] for start in range(len(word) - _PIECE + 1))
