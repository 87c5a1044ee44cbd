"""What the process keeps in memory from one step to the next."""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)
KEPT_KERNELS = 192


def keep_freed_memory() -> None:
    """Make training and search on a CPU faster, for up to 1 GB that the process never gives back.

    glibc hands a step's tensors back to the system, which then zeroes them for the next step. This
    cannot be undone, so only commands call it. A script of your own may too.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def keep_few_kernels() -> None:
    """oneDNN makes a kernel for each shape, and would keep a thousand, in up to a gigabyte.

    It has an effect only before the process's first matrix product.
    """
    # The second is that of the cache which torch keeps in front of oneDNN's.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(KEPT_KERNELS))


def release_freed_memory() -> None:
    """Give back the gaps that many large tensors of changing sizes leave in glibc's heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
