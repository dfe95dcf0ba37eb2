"""A built cell, as a runner needs to know it."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Environment:
    location: str  # an image's tag, or a folder
    python: str  # the interpreter's path, as seen inside
    variables: Mapping[str, str]  # the whole environment to start from: PATH, the one ICD, ...
    digest: str  # changes whenever the contents do
    origin: str  # how it was made, in words, with no path or host of this machine
