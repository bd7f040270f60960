"""Numba JIT compilation, with a disk cache that tracks transitive source changes."""

import ast
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, Literal, cast, override

import numba
from numba.core.caching import FunctionCache
from numba.core.types import unliteral


def jit_kernel[Function: Callable[..., Any]](
    fastmath: bool = False, inline: Literal["always", "never"] = "never", refcount: bool = True
) -> Callable[[Function], Function]:
    """Return a decorator that JIT-compiles a serial function that releases the GIL.

    `fastmath` and `inline` are passed to `numba.njit`. A kernel that neither allocates nor
    returns arrays can set `refcount` to False, which avoids contention between cores on
    atomic reference counts.
    """

    def compile_function(function: Function) -> Function:
        compiled = cast(Any, numba).njit(
            nogil=True,
            error_model="numpy",
            fastmath=fastmath,
            inline=inline,
            no_cfunc_wrapper=True,
            _nrt=refcount,
        )(function)
        # Numba would compile a callee again for each constant argument.
        compiled.get_call_template = lambda types, keywords: type(compiled).get_call_template(
            compiled, tuple(map(unliteral, types)), keywords
        )
        with suppress(RuntimeError):  # No cache directory is writable: compile on every launch.
            compiled._cache = cast(Any, _KernelCache)(function)
        return cast(Function, compiled)

    return compile_function


class _KernelCache(FunctionCache):
    """Numba disk cache that imported modules also invalidate. An I/O error is a miss."""

    @override
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the cached machine code for signature `sig`, or None on a cache miss."""
        cast(Any, self)._cache_file._source_stamp = _hash_sources(self._py_func.__module__)
        try:
            return cast(Any, super()).load_overload(sig, target_context)
        except Exception:  # Unpickling a corrupt file can raise almost any exception type.
            self._delete_index()
            return None

    @override
    def save_overload(self, sig: Any, data: Any) -> None:
        """Cache the machine code `data` for signature `sig`, ignoring I/O errors."""
        try:
            cast(Any, super()).save_overload(sig, data)
        except Exception:
            # Numba writes the index first, so it may now refer to an older source's machine code.
            self._delete_index()

    def _delete_index(self) -> None:
        with suppress(OSError):
            Path(cast(Any, self)._cache_file._index_path).unlink()


@cache
def _hash_sources(module: str) -> str:
    """Return a SHA-256 of the source of `module` and its transitive imports in the package."""
    package = module.partition(".")[0]
    names, digest = [module], hashlib.sha256()
    for name in names:  # Breadth-first search: the loop appends to `names`.
        source, imported = _parse_module(name)
        digest.update(source)
        names += [n for n in imported if n.partition(".")[0] == package and n not in names]
    return digest.hexdigest()


@cache
def _parse_module(name: str) -> tuple[bytes, tuple[str, ...]]:
    """Return the source of the loaded module `name` and the modules that it may import."""
    module = sys.modules.get(name)
    if not (module and module.__file__):
        return b"", ()
    source, names = Path(module.__file__).read_bytes(), []
    for node in ast.parse(source).body:
        if getattr(node, "is_lazy", False):  # The digest must not depend on what has been loaded.
            continue
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return source, tuple(dict.fromkeys(names))
