"""The functions that a program or a shared library defines."""

from __future__ import annotations

import mmap
import re
import struct

ALL, EXPORTED = 2, 11  # SHT_SYMTAB and SHT_DYNSYM
STT_FUNC = 2
_LENGTH = re.compile(r"\d+")


def functions_in(path: str, table: int) -> set[str]:
    """Those of C++ as `Class::method` or `namespace::function`. A file we cannot read has none."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            at, size, count = struct.unpack_from("<40xQ10xHH", data)
            sections = [struct.unpack_from("<4xI16xQQI", data, at + n * size) for n in range(count)]
            starts = (
                sections[names][1] + name
                for kind, start, length, names in sections
                if kind == table
                for name, info, home in struct.iter_unpack("<IBxH16x", data[start : start + length])
                if home and info & 15 == STT_FUNC
            )
            return {_plain(data[n : data.find(b"\0", n)].decode("latin-1")) for n in starts}
    except (OSError, ValueError, IndexError, struct.error):
        return set()


def _plain(symbol: str) -> str:
    if not (start := re.match(r"_Z(N[KRO]*)?", symbol)):
        return symbol
    parts: list[str] = []
    at = start.end()
    while (start[1] or not parts) and (length := _LENGTH.match(symbol, at)):
        at = length.end() + int(length[0])
        parts.append(symbol[length.end() : at])
    return "::".join(parts[-2:])
