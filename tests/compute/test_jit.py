"""The JIT cache never returns stale code, and its I/O errors never fail a computation."""

import errno
import sys
from importlib import import_module, invalidate_caches

import pytest
from numba.core.caching import IndexDataCacheFile

from hnet_viewer.compute import jit


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Import a package as a new process would. Return its kernel's result and cache hit count."""
    (package := tmp_path / "cached_package").mkdir()
    (package / "middle.py").write_text("from cached_package.far import SIZE")
    (package / "near.py").write_text(
        "from hnet_viewer.compute.jit import jit_kernel\nfrom cached_package.middle import SIZE\n"
        "@jit_kernel()\ndef get_size():\n    return SIZE"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def import_and_run(size):
        (package / "far.py").write_text(f"SIZE = {size}")
        for name in [name for name in sys.modules if name.startswith(package.name)]:
            del sys.modules[name]
        invalidate_caches()
        jit._hash_sources.cache_clear()
        jit._parse_module.cache_clear()
        get_size = import_module("cached_package.near").get_size
        return get_size(), len(get_size.stats.cache_hits)

    return import_and_run


def test_a_change_to_an_imported_module_recompiles(run_kernel):
    assert [run_kernel(size) for size in (1, 1, 22)] == [(1, 0), (1, 1), (22, 0)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_truncated_file_is_a_miss_and_is_rewritten(run_kernel, tmp_path, suffix, fraction):
    run_kernel(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert [run_kernel(1), run_kernel(1)] == [(1, 0), (1, 1)]


@pytest.mark.parametrize("method", ["_save_index", "_save_data"])
def test_a_full_disk_is_a_miss_and_leaves_no_stale_code(run_kernel, monkeypatch, method):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run_kernel(1)
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, method, raise_disk_full)
        assert run_kernel(2) == (2, 0)
    assert run_kernel(2) == (2, 0)
