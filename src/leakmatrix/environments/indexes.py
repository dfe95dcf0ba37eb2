"""Where Python packages come from: a library's own indexes, then this machine's."""

import configparser
import functools
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from leakmatrix import secret
from leakmatrix.environments import store
from leakmatrix.secret import Text

PYPI = "https://pypi.org/simple"
_FOR_UV = {
    "PIP_INDEX_URL": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "PIP_EXTRA_INDEX_URL": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "PIP_FIND_LINKS": ("UV_FIND_LINKS",),
    "PIP_CERT": ("SSL_CERT_FILE",),
}
# uv's variables that decide which files it installs.
_DECIDING = (
    *("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX", "UV_FIND_LINKS"),
    *("UV_INDEX_STRATEGY", "UV_TORCH_BACKEND", "UV_EXCLUDE_NEWER", "UV_PRERELEASE"),
    *("UV_RESOLUTION", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT"),
)


address = functools.cache(secret.in_index)  # kept, so that every later log is masked


def pip_settings() -> dict[str, str]:
    """The indexes and certificates that pip is set up to use, as pip's own variables."""
    settings = configparser.RawConfigParser(strict=False)
    files = ["/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf")]
    files += [os.path.join(platformdirs.user_config_dir("pip"), "pip.conf")]
    with suppress(configparser.Error):
        settings.read([*files, os.environ.get("PIP_CONFIG_FILE", os.devnull)])
    found = {}
    for name in _FOR_UV:
        option = name.removeprefix("PIP_").lower().replace("_", "-")
        saved = (settings.get(section, option, fallback=None) for section in ("install", "global"))
        if value := os.environ.get(name) or next(filter(None, saved), None):
            found[name] = " ".join(value.split())
    return found


def uv_settings(own: Sequence[Text] = ()) -> dict[str, str]:
    """uv reads only its own settings: give it pip's where it has none, and a library's `own`."""
    settings = pip_settings()
    # uv, unlike pip, stops at a folder that is not there.
    links = settings.get("PIP_FIND_LINKS", "").split()
    settings["PIP_FIND_LINKS"] = ",".join(at for at in links if "://" in at or os.path.isdir(at))
    found = {
        _FOR_UV[name][0]: value
        for name, value in settings.items()
        if value and not os.environ.keys() & _FOR_UV[name]
    }
    if own:
        # A library's index chooses its build, so a newer release elsewhere must not replace it.
        found["UV_INDEX"] = " ".join(
            [*map(secret.reveal, own), *os.environ.get("UV_INDEX", "").split()]
        )
        found["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    elif "UV_EXTRA_INDEX_URL" in found and "UV_INDEX_STRATEGY" not in os.environ:
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's rule, for pip's indexes
    return found


def _deciding(settings: Mapping[str, str]) -> list[Text]:
    """The settings and files that may change which files a requirement stands for."""
    files = [Path("/etc/uv/uv.toml"), platformdirs.user_config_path("uv") / "uv.toml"]
    files.append(Path(settings.get("UV_CONFIG_FILE", os.devnull)))
    names = (name for name in (*_DECIDING, *_FOR_UV) if name in settings and name != "PIP_CERT")
    texts = [f"{name}={settings[name].replace(',', ' ')}" for name in names]
    texts += [os.fsdecode(file.read_bytes()) for file in files if file.is_file()]
    return list(map(address, texts))


def learn_secrets() -> None:
    """Before any tool or script runs, which may print this machine's settings."""
    _deciding({**pip_settings(), **os.environ})
    for name in (f"LEAKMATRIX_{each}_MIRROR" for each in ("CONDA", "DEBIAN", "DEBIAN_SECURITY")):
        address(os.environ.get(name, ""))


def locations(own: Sequence[Text] = ()) -> tuple[list[Text], list[Text]]:
    """The indexes in which uv looks, in order, and its `find-links`."""
    settings = {**os.environ, **uv_settings(own)}
    default = settings.get("UV_DEFAULT_INDEX") or settings.get("UV_INDEX_URL") or PYPI
    extra = f"{settings.get('UV_INDEX', '')} {settings.get('UV_EXTRA_INDEX_URL', '')}".split()
    urls = (re.sub(r"^[\w-]+=", "", url).rstrip("/") for url in (*extra, default))
    links = filter(None, settings.get("UV_FIND_LINKS", "").split(","))
    return list(map(address, urls)), list(map(address, links))


def key(own: Sequence[Text] = ()) -> str:
    texts = _deciding({**os.environ, **uv_settings(own)})
    return store.digest([os.fsencode(str(text)) for text in texts], secret.checksum(texts))


def container_settings(own: Sequence[Text] = ()) -> dict[str, str]:
    """Where pip and uv find packages, for use in a container."""
    settings = {**os.environ, **pip_settings(), **uv_settings(own)}
    return {
        name: settings[name]
        for name in (*_FOR_UV, *_DECIDING)
        if "INDEX" in name and name in settings
    }
