"""Settings of the whole process, which a command may make and a library may not."""

import ctypes
import logging
import platform
import sys

import jax

from slic_jax.files import cache_directory
from slic_jax.progress import console, logger

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def configure() -> None:
    """Sets up logging, the compilation cache, the allocator and the import path."""
    logger.handlers = [_ConsoleHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("absl").setLevel(logging.ERROR)

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _keep_freed_memory()
    sys.path.append("")  # As under `python -m`, gin files can import from the working directory.


def _keep_freed_memory() -> None:
    """On a CPU, XLA allocates its working memory anew for each call.

    glibc hands blocks that large back to the kernel, which then has to zero them page by page.
    """
    if platform.libc_ver()[0] == "glibc":
        # Queued calls would each hold working memory of their own, and then it is never returned.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)  # The other arenas cannot hold blocks above 64 MiB.
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


class _ConsoleHandler(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))
