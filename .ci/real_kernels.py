"""Unpacks the AICore ELF files of a wheel, and lists what `readelf` says that a loader must find.

Usage: real_kernels.py WHEEL FOLDER. Each line has a path, the starts of the errors that would be
right (or `ok`), and the file's entries.
"""

import re
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

EM_AICORE = 0x1029


def embedded_files(library: bytes) -> Iterator[bytes]:
    for magic in re.finditer(b"\x7fELF\x02\x01", library):
        start = magic.start()
        machine, table, count = struct.unpack_from("<18xH20xQ12xH", library, start)
        if machine == EM_AICORE:
            yield library[start : start + table + 64 * count]


def readelf(flag: str, path: Path) -> str:
    return subprocess.run(["readelf", "-W", flag, path], check=True, capture_output=True, text=True).stdout


def describe(path: Path) -> str:
    symbols = [row for row in map(str.split, readelf("-s", path).splitlines()) if len(row) == 8]
    entries = [row[7] for row in symbols if row[3:5] == ["FUNC", "GLOBAL"]]
    data = {row[7] for row in symbols if row[3] == "OBJECT"}
    tables = [table for table in readelf("-r", path).split("\n\n") if "'.rela.text'" in table]
    used = [word for table in tables for word in table.split() if word in data]
    if tables and "REL (Relocatable" in readelf("-h", path):
        expected = "has relocations left|has code outside"
    else:
        expected = f"uses {used[0]} in " if used else "ok"
    return f"{path}\t{expected}\t{' '.join(entries)}"


def main(wheel: str, folder: str) -> None:
    library = zipfile.ZipFile(wheel).read("lib64/libno_workspace_kernel.so")
    for index, contents in enumerate(embedded_files(library)):
        path = Path(folder, f"{index}.elf")
        path.write_bytes(contents)
        print(describe(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
