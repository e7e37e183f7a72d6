"""What a checkpoint file's own bytes tell. No pickle is ever run."""

from __future__ import annotations

__lazy_modules__ = ["pickletools", "zipfile"]  # a new run starts without them

import json
import os
import pickletools
import re
import zipfile
from pathlib import Path
from typing import IO

from ..rank.files import patiently, read_file

ZIP = b"PK\x03\x04"
PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
HDF5 = b"\x89HDF\r\n\x1a\n"
OLD_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
ELEMENT_SIZES = (1, 2, 4, 8, 16)
LARGEST_HEADER = 100_000_000  # safetensors' own limit
PICKLE_HEAD = 1 << 22  # torch writes the pickle first, and does not compress it
COUNTERS = (b"global_step", b"iter", b"iteration", b"epoch", b"step")


def head(path: Path | str, size: int) -> bytes:
    try:
        return read_file(path, size)
    except OSError:
        return b""


def is_whole(path: Path) -> bool:
    """A file of an unknown format is whole unless it is empty or starts with a block of zeros."""
    start = head(path, 4096)
    try:
        with patiently(lambda: path.open("rb")) as file:
            size = os.fstat(file.fileno()).st_size
            if start[8:10] == b'{"' and _number(start[:8]) <= LARGEST_HEADER:
                return _safetensors_is_whole(file, size)
            if ZIP.startswith(start[:4]):
                return _zip_is_whole(file)
            if start.startswith(PICKLES):
                return _pickle_is_whole(file, size)
            if start.startswith(HDF5):
                return _hdf5_end(start) <= size
            if path.suffix == ".json":
                json.load(file)
    except (OSError, ValueError, KeyError, TypeError, IndexError, zipfile.BadZipFile):
        return False
    return any(start)


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _zip_is_whole(file: IO[bytes]) -> bool:
    for member in zipfile.ZipFile(file).infolist():
        file.seek(member.header_offset)
        if file.read(len(ZIP)) != ZIP:  # a block that never reached the disk
            return False
    return True


def _safetensors_is_whole(file: IO[bytes], size: int) -> bool:
    header = json.loads(file.read(_number(file.read(8))))
    ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
    return bool(file.tell() + max(ends, default=0) == size)


def _hdf5_end(start: bytes) -> int:
    """The superblock holds the file's length, at a place that depends on its version."""
    place = {0: 40, 1: 44}.get(start[len(HDF5)], 28)
    return _number(start[place : place + 8])


def _pickle_values(file: IO[bytes]) -> list[object]:
    """The small constants of the next pickle. Raises ValueError if it has no end."""
    return [value for _, value, _ in pickletools.genops(file) if isinstance(value, (int, str))]


def _pickle_is_whole(file: IO[bytes], size: int) -> bool:
    if OLD_TORCH_MAGIC not in _pickle_values(file):
        return True
    # torch before 1.6: three more pickles, the storages' keys, and each storage after its count of elements.
    for _ in range(3):
        _pickle_values(file)
    keys = [value for value in _pickle_values(file) if isinstance(value, str)]
    places = {file.tell()}
    for _ in keys:
        following: set[int] = set()
        for place in places:
            file.seek(place)
            count = _number(file.read(8))
            following.update(place + 8 + count * element for element in ELEMENT_SIZES)
        places = {place for place in following if place <= size}
    return size in places


def holds_optimizer(path: Path) -> bool:
    return b"param_groups" in head(path, PICKLE_HEAD)


def counters(path: Path) -> dict[bytes, int]:
    """Such as the epoch, where the pickle has a whole number under one of the usual keys."""
    data = head(path, PICKLE_HEAD)
    found = {}
    for name in COUNTERS:
        key = re.escape(len(name).to_bytes(4, "little") + name)
        value = re.search(b"X" + key + rb"(?:q.|r....)?(?:K(.)|M(..)|J(....))", data, re.DOTALL)
        if value:
            found[name] = _number(b"".join(value.groups(b"")))
    return found
