"""Settings for the whole process. The command makes them; the Python API leaves its caller's alone."""

import ctypes
import io
import logging
import os
import platform
import sys
import warnings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def quieten_libraries() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if os.environ.get("LOTUS_VERBOSE"):
        return
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def print_any_name() -> None:
    """Output that Windows redirects to a file cannot encode most scripts."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def reuse_freed_memory() -> None:
    """glibc gives each large tensor back to the kernel when it is freed, and the next one pays for new pages."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
