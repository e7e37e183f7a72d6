"""A fork copies an entry for each page of memory, so a server with huge pages forks sooner."""

from __future__ import annotations

import ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

HUGE_PAGE = 2 << 20
MADV_COLLAPSE = 25  # Linux before 6.1 refuses it, and then nothing changes


def _heap_addresses() -> Iterator[int]:
    """Where a whole huge page fits in this process's private memory."""
    with open("/proc/self/maps", "rb") as file:
        regions = [line.split() for line in file]
    for span, access, _offset, _device, _inode, *name in regions:
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in span.split(b"-"))
            yield from range(start + -start % HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE)


def gather_pages(is_needed: Callable[[], bool]) -> bool:
    """False if it broke off because the process was needed. The first time can take a second."""
    advise = ctypes.CDLL(None).madvise
    for address in _heap_addresses():
        if is_needed():
            return False
        advise(ctypes.c_void_p(address), ctypes.c_size_t(HUGE_PAGE), MADV_COLLAPSE)
    return True
