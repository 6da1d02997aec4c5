"""Compilation with a disk cache that notices edits.

numba checks only the file that defines a function, and would go on running old code after an
edit to a function that it calls. A digest of those other files in the cached name prevents that.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba

from behaviour.models import diffusion, trial

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
# Leaving out the wrappers that nothing calls shortens compilation.
_KERNEL: dict[str, Any] = OPTIONS | {"cache": True, "nogil": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


SOURCES = digest(
    path.read_bytes()
    for path in (
        *sorted(Path(__file__).parent.glob("*.py")),
        *(Path(str(module.__file__)) for module in (trial, diffusion)),
    )
)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    function.__qualname__ += f"_{SOURCES}"
    return numba.njit(**_KERNEL)(function)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached as part of them.

    It keeps no reference counts, which cost as much as a short session's arithmetic, and so it
    can neither make arrays nor return them.
    """
    return numba.njit(**_INNER)(function)
