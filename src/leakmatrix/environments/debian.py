"""A Debian root from the archive alone: it takes no registry, no tool and no privilege here.

mmdebstrap and debootstrap need apt or dpkg, Perl, and root or user namespaces on the host. Here the
packages are only unpacked into a tar file, and the engine runs their scripts.
"""

import base64
import io
import lzma
import os
import platform
import re
import tarfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from leakmatrix import secret
from leakmatrix.environments import conda, store
from leakmatrix.environments.downloads import download
from leakmatrix.errors import BuildError
from leakmatrix.programs import call

ARCHIVE = "https://deb.debian.org/debian"
SUITE = "bookworm"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())

# The public key "Debian Stable Release Key (12/bookworm)", from debian-archive-keyring.
# Its fingerprint is 4D64 FEC1 19C2 0290 67D6 E791 F8D2 585B 8783 D481.
_RELEASE_KEY = """
mDMEY865UxYJKwYBBAHaRw8BAQdAd7Z0srwuhlB6JKFkcf4HU4SSS/xcRfwEQWzrcrf6AEq0SURlYmlhbiBTdGFibGUg
UmVsZWFzZSBLZXkgKDEyL2Jvb2t3b3JtKSA8ZGViaWFuLXJlbGVhc2VAbGlzdHMuZGViaWFuLm9yZz6IlgQTFggAPhYh
BE1k/sEZwgKQZ9bnkfjSWFuHg9SBBQJjzrlTAhsDBQkPCZwABQsJCAcCBhUKCQgLAgQWAgMBAh4BAheAAAoJEPjSWFuH
g9SBSgwBAP9qpeO5z1s5m4D4z3TcqDo1wez6DNya27QWWoG/4oBsAQCEN8Z00DXagPHbwrvsY2t9BCsT+PgnSn9biobw
X7bDDg==
"""
# gpg also fails for the signatures of Debian's other keys, so its status lines decide.
_VERIFY = """
"$0" --homedir=. --batch --no-autostart --no-default-keyring --keyring=./key.gpg --proc-all-sigs \\
    --status-fd=1 --output=text --verify message || true
"""
_MERGED = ("bin", "sbin", "lib", "lib64")
_WANTED = ("apt", "mawk", "usr-is-merged")  # beside the essential packages
_UNWANTED = ("doc", "info", "locale", "man")  # under /usr/share
_SETTINGS = {
    "var/lib/dpkg/status": "",
    "etc/apt/sources.list": f"deb {ARCHIVE} {SUITE} main\n",
    "etc/dpkg/dpkg.cfg.d/slim": "force-unsafe-io\n"
    + "".join(f"path-exclude=/usr/share/{name}/*/*\n" for name in _UNWANTED)
    + "path-include=/usr/share/doc/*/copyright\n",
}
# Run in the unpacked root, this gives each package its scripts and its entry in dpkg's database.
CONFIGURE = """
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin
cd /debs
ln -s mawk /usr/bin/awk
dpkg --force-depends --install base-passwd_*
dpkg --force-depends --install base-files_* dpkg_* libc6_* perl-base_*
rm /usr/bin/awk
dpkg --force-depends --install mawk_* debconf_*
dpkg --force-depends --skip-same-version --unpack *.deb
dpkg --force-depends --configure --pending
rm -rf /debs /var/log/*.log /var/cache/debconf/*-old /var/lib/dpkg/*-old
"""
_kept_secret = cache(secret.in_index)  # so that a token in it stays masked in what apt prints


@dataclass(frozen=True)
class Deb:
    file: str  # within the archive
    sha256: str


def mirror() -> str:
    return _setting("LEAKMATRIX_DEBIAN_MIRROR") or ARCHIVE


def security_mirror() -> str:
    """Mirrors and snapshots keep security updates beside the archive, as Debian does."""
    beside = re.sub(r"^(\w+://[^/]*.*/debian)(?=/|$)", r"\1-security", mirror())
    default = f"{ARCHIVE}-security" if beside == mirror() else beside
    return _setting("LEAKMATRIX_DEBIAN_SECURITY_MIRROR") or default


def _setting(variable: str) -> str:
    return secret.reveal(_kept_secret(os.environ.get(variable, "").rstrip("/")))


def signed_text(message: bytes) -> str:
    """The part of a message that Debian's release key has signed. It holds every file's digest."""
    gpg = conda.tools(conda.solve(["gnupg >=2.5.1"])) / "bin" / "gpg"
    with store.scratch() as scratch:
        (scratch / "key.gpg").write_bytes(base64.b64decode(_RELEASE_KEY))
        (scratch / "message").write_bytes(message)
        status = call(["sh", "-c", _VERIFY, gpg], "cannot check Debian's signature", cwd=scratch)
        if status.count("[GNUPG:] PLAINTEXT ") > 1 or "\n[GNUPG:] GOODSIG " not in status:
            raise BuildError("the Debian mirror's list of packages is not signed by Debian")
        return (scratch / "text").read_text("utf-8")


def current_packages() -> tuple[Deb, ...]:
    """The essential packages, apt, and all that they depend on."""
    name = f"main/binary-{ARCHITECTURE}/Packages.xz"
    release = signed_text(download(f"{mirror()}/dists/{SUITE}/InRelease"))
    if not (listed := re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {name}$", release, re.MULTILINE)):
        raise BuildError(f"Debian {SUITE} has no packages for {ARCHITECTURE}")
    index = download(f"{mirror()}/dists/{SUITE}/{name}", listed[1])
    stanzas = lzma.decompress(index).decode().split("\n\n")
    by_name = {stanza.partition("\n")[0].removeprefix("Package: "): stanza for stanza in stanzas}
    waiting = [*_WANTED, *(name for name, text in by_name.items() if "\nEssential: yes" in text)]
    chosen: dict[str, Mapping[str, str]] = {}
    while waiting:
        if (name := waiting.pop()) in chosen or name not in by_name:
            continue
        chosen[name] = fields = dict(re.findall(r"^([\w-]+): (.*)", by_name[name], re.MULTILINE))
        for need in f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}".split(","):
            choices = re.findall(r"(?:^|\|)\s*([\w.+-]+)", need)
            if not set(choices) & set(_WANTED):
                waiting += [choice for choice in choices if choice in by_name][:1]
    return tuple(Deb(chosen[name]["Filename"], chosen[name]["SHA256"]) for name in sorted(chosen))


def write_root(debs: Sequence[Deb], to: Path) -> None:
    """A tar file of the packages' files, in which `CONFIGURE` can run."""

    def fetch(deb: Deb) -> tuple[bytes, bytes]:
        package = download(f"{mirror()}/{deb.file}", deb.sha256)
        return package, _data_of(package)

    def write(name: str, data: bytes) -> None:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        root.addfile(info, io.BytesIO(data))

    written = {"."}
    with tarfile.open(to, "w") as root, ThreadPoolExecutor(8) as pool:
        for name in _MERGED:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            root.addfile(link)
        for deb, (package, data) in zip(debs, pool.map(fetch, debs), strict=True):
            write(f"debs/{deb.file.rpartition('/')[2]}", package)
            with tarfile.open(fileobj=io.BytesIO(data)) as files:
                for member in files:
                    content = files.extractfile(member) if member.isreg() else None
                    member.name = _merged(member.name)
                    member.linkname = (
                        _merged(member.linkname) if member.islnk() else member.linkname
                    )
                    unwanted = re.match(rf"usr/share/({'|'.join(_UNWANTED)})/.*/", member.name)
                    if not unwanted and member.name not in written:  # packages share folders
                        written.add(member.name)
                        root.addfile(member, content)
                    if found := re.fullmatch(r"usr/share/base-passwd/(\w+)\.master", member.name):
                        # Where there is no list of users yet, Podman makes an empty one.
                        start = member.offset_data
                        write(f"etc/{found[1]}", data[start : start + member.size])
        for name, text in _SETTINGS.items():
            write(name, text.encode())


def _merged(name: str) -> str:
    name = name.removeprefix("./")
    return f"usr/{name}" if name.partition("/")[0] in _MERGED else name


def _data_of(package: bytes) -> bytes:
    """The last member of a .deb, which is an `ar` archive with headers of 60 bytes."""
    at = len(b"!<arch>\n")
    while True:
        name, size = package[at : at + 16], int(package[at + 48 : at + 58])
        if name.startswith(b"data.tar"):
            data = package[at + 60 : at + 60 + size]
            return lzma.decompress(data) if b".xz" in name else data
        at += 60 + size + size % 2
