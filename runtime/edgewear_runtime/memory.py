"""Handing memory back to the system, which glibc seldom does unasked. With another C library, nothing."""

import ctypes
import mmap
import platform
from functools import cache
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # options of mallopt
LARGE_BYTES = 4 << 20


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def start_lean() -> None:
    """Call once the models are loaded."""
    if not (libc := _glibc()):
        return
    # Left alone, malloc raises both thresholds after one large frame, and then keeps what such frames free.
    libc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES)
    # Numba's LLVM was needed only to load the kernels. Its code is read from its file again if it ever is.
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, rights, *_ = line.split()
        if rights == "r-xp" and line.endswith("/libllvmlite.so"):
            start, stop = (int(each, 16) for each in addresses.split("-"))
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)
    give_back()


def give_back() -> None:
    """Release the pages that freed frames leave in the middle of the heap."""
    if libc := _glibc():
        libc.malloc_trim(0)
