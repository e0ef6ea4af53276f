"""The two settings of the process that speed depends on. Each gives way to the user's own."""

import ctypes
import functools
import os
import platform

import jax

from slic_jax.paths import cache_directory

# From glibc's malloc.h.
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -4, -8


@functools.cache
def configure() -> None:
    """Turns on the compilation cache, and has the allocator keep freed memory."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_directory() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """On a CPU, XLA allocates its working memory anew for each call.

    glibc hands blocks that large back to the kernel, which then has to zero them page by page.
    """
    # Queued calls would each hold working memory of their own, and then it is never returned.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_ARENA_MAX, 1)  # The other arenas cannot hold blocks above 64 MiB.
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_MXFAST, 0)  # Small freed blocks would stay between the large ones, unmerged.

    def give_back(event: str, duration_secs: float, **_: object) -> None:
        """A new function's first call leaves small blocks that cut the free memory in pieces.

        The largest call then fits in none of them, and its memory would be held twice.
        """
        if event == "/jax/core/compile/backend_compile_duration":
            libc.malloc_trim(0)

    jax.monitoring.register_event_duration_secs_listener(give_back)
