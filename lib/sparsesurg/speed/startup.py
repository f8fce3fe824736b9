"""Seconds that each of our own processes would otherwise lose."""

import ctypes
import gc
import sys

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's names


def hurry() -> None:
    """For the command and its kernel, not for a program that imports us."""
    gc.set_threshold(50_000, 20)  # or the collector walks torch's objects again and again
    # With JupyterLab installed, jsonschema compiles a grammar for IRIs. Notebooks have none.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # glibc would hand every large tensor back to the system, and fault its pages in again.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**30)
