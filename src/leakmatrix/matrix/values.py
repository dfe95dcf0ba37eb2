"""The single values of matrix.yaml, each parsed from its text."""

import re
from collections.abc import Callable
from typing import get_args

from packaging.requirements import InvalidRequirement, Requirement

from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import Icd, IcdName
from leakmatrix.matrix.quantities import parse_number, parse_size
from leakmatrix.matrix.spelling import hint

MIN_MEMORY = 16 << 20


def _checked(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise UsageError(f"{text!r} is not {what}")
        return text

    return parse


apt_package = _checked(r"[a-z0-9][a-z0-9+.:-]*(=[\w.+:~-]+)?", "the name of a Debian package")
conda_spec = _checked(
    r"[A-Za-z_][\w.-]*([ =<>!~][\w .*+,|=<>!~-]+)?",
    "a conda-forge package such as 'numpy<2' (put one that holds a comma in quotes)",
)
dotted = _checked(r"\d{1,9}(\.\d{1,9})*", "a version made of numbers and dots")
image = _checked(r"\w[\w.:/@-]*", "the name of a container image")
link = _checked(r"(?i)https?://\S+", "an http or https link")
package_name = _checked(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", "the name of a package")
python = _checked(r"3\.(9|[1-9]\d)(\.\d+)?", "a Python version from 3.9 on, such as 3.12")
variable = _checked(r"[A-Za-z_]\w*", "the name of an environment variable")


def icd(text: str) -> Icd:
    typed, pinned, pin = (part.strip() for part in text.lower().partition("@"))
    names: tuple[IcdName, ...] = get_args(IcdName)
    for name in names:
        if name == typed:
            if pinned and not name.startswith("pocl"):
                raise UsageError(f"{text!r}: only PoCL's ICDs take a version")
            return Icd(name=name, pocl=dotted(pin) if pinned else None)
    raise UsageError(f"unknown ICD {text!r}{hint(typed, names)}")


def requirement(text: str) -> str:
    try:
        if not text.isprintable():
            raise InvalidRequirement(text)
        Requirement(text)
    except InvalidRequirement as error:
        raise UsageError(
            f"{text!r} is not a requirement such as 'numpy<2', 'NAME @ git+URL@REF' or "
            "'NAME @ PATH' (put one that holds a comma in quotes)"
        ) from error
    return text


def timeout(text: str) -> float:
    if not (seconds := parse_number(text.removesuffix("s").strip())):
        raise UsageError("the timeout must be more than 0 seconds")
    return seconds


def memory(text: str) -> int:
    if (size := int(parse_size(text))) < MIN_MEMORY:
        raise UsageError(f"{text!r} is too little memory to start Python; write it like 4 GiB")
    return size
