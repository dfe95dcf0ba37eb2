"""The single values of matrix.yaml, each parsed from its text."""

import re
from collections.abc import Callable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from leakmatrix import secret
from leakmatrix.errors import UsageError
from leakmatrix.hardware import VENDORS
from leakmatrix.matrix.document import Node
from leakmatrix.matrix.spelling import hint, quoted

MIN_MEMORY = 16 << 20

_NUMBER = r"(\d{1,15}(?:\.\d*)?|\.\d+)"
_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}


def _checked(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise UsageError(f"{quoted(text)} is not {what}")
        return text

    return parse


apt_package = _checked(r"[a-z0-9][a-z0-9+.:-]*(=[\w.+:~-]+)?", "the name of a Debian package")
conda_spec = _checked(
    r"[A-Za-z_][\w.-]*([ =<>!~][\w .*+,|=<>!~-]+)?",
    "a conda-forge package such as 'numpy<2' (put one that holds a comma in quotes)",
)
dotted = _checked(r"\d{1,9}(\.\d{1,9})*", "a version made of numbers and dots")
image = _checked(
    r"\w[\w.:/-]*(@sha\d+:[0-9a-f]+)?",
    "the name of a container image (give a password to `docker login`)",
)
link = _checked(r"(?i)https?://[^\s/@]+(/\S*)?", "an http or https link with no login in it")
package_name = _checked(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", "the name of a package")
python = _checked(
    r"3\.(9|[1-9]\d)(\.\d+)?|3\.(1[3-9]|[2-9]\d)(\.\d+)?t",
    "a Python version from 3.9 on, such as 3.12 or 3.14t",
)


def number(text: str) -> float:
    return float(_checked(_NUMBER, "a plain number such as 300 or 0.5")(text))


def size(text: str) -> float:
    """Bytes. KB is 1000 of them; KiB and Docker's K are 1024."""
    found = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.lower())
    if not found or found[2] not in _UNITS:
        raise UsageError(f"{quoted(text)} is not a size such as 600 B, 1.5 KB or 3 MiB")
    return float(found[1]) * _UNITS[found[2]]


def must_see(text: str) -> float:
    if not (per_step := size(text)):
        raise UsageError("must-see must be more than 0 bytes per step")
    return per_step


def peak_limit(text: str) -> float:
    """The sign is required, since 0.1 could mean a tenth or a thousandth."""
    if not (found := re.fullmatch(rf"\+?{_NUMBER}\s*%", text, re.ASCII)):
        raise UsageError(f"{quoted(text)} is not a percentage such as 10%")
    return float(found[1]) / 100


def timeout(text: str) -> float:
    if not (seconds := number(text.removesuffix("s").strip())):
        raise UsageError("the timeout must be more than 0 seconds")
    return seconds


def memory(text: str) -> int:
    if (limit := int(size(text))) < MIN_MEMORY:
        raise UsageError(f"{text!r} is too little memory to start Python; write it like 4 GiB")
    return limit


def driver(text: str) -> tuple[str, str | None]:
    """`580` is the host's own driver. `590@580` is a packaged 590 on a host with 580."""
    version, packaged, host = (part.strip() for part in text.partition("@"))
    return dotted(version), dotted(host) if packaged else None


def one_line(text: str) -> str:
    """A name that is compared with what a machine says, where an unseen character never matches."""
    if odd := next((each for each in text if not each.isprintable()), None):
        what = "a no-break space" if odd == "\xa0" else "the character"
        raise UsageError(f"this must be one line of plain text, but holds {what} U+{ord(odd):04X}")
    return text


def pattern(text: str) -> str:
    one_line(re.sub("[\n\t]", " ", text))
    try:
        re.compile(text)
    except re.error as error:
        raise UsageError(f"{text!r} is not a regular expression: {error}") from error
    return text


def icd_name(text: str) -> str:
    return _checked(r"[a-z0-9][a-z0-9-]*", "a name of letters, digits and hyphens")(text.lower())


def vendor(text: str) -> str | None:
    """A GPU vendor, or None for the CPU."""
    known = ["cpu", *VENDORS]
    if (name := text.lower()) not in known:
        raise UsageError(f"unknown vendor {text!r}{hint(name, known)}")
    return None if name == "cpu" else name


def index(text: str) -> secret.Text:
    if not re.fullmatch(r"(?i)(https?|file)://\S+", text):
        raise UsageError("this is not the address of a Python index, such as https://HOST/simple")
    return secret.in_index(text)


def requirement(text: str) -> secret.Text:
    try:
        Requirement(one_line(text))
    except InvalidRequirement:
        raise UsageError(
            f"{quoted(text)} is not a requirement such as 'numpy<2', 'NAME @ git+URL@REF' or "
            "'NAME @ PATH' (put one that holds a comma in quotes)"
        ) from None
    return secret.in_url(text)


def project_of(requirement: secret.Text) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", str(requirement).strip(), maxsplit=1)[0])


def patterns(node: Node) -> tuple[str, ...]:
    """Those of a filter, where `null` is a pattern too."""
    if isinstance(node.value, list) and not node.items():
        raise node.error("this list is empty")
    return tuple(item.text() for item in node.items() or [node])


def variables(node: Node) -> dict[str, str]:
    """No text is quoted: after a slip of the pen, what looks like a name is part of a value."""
    for key, _ in node.pairs():
        if not re.fullmatch(r"[A-Za-z_]\w*", key.text(), re.ASCII):
            raise key.error("expected the name of an environment variable, as in `NAME: value`")
    return {key.text(): value.text(verbatim=True) for key, value in node.pairs()}


def secret_variables(node: Node) -> dict[str, secret.Text]:
    return {name: secret.in_variable(name, value) for name, value in variables(node).items()}
