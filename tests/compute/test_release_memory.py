from types import SimpleNamespace

from hnet_viewer.compute import buffer_pool


def test_pool_is_emptied_if_the_c_library_lacks_malloc_trim(monkeypatch):
    monkeypatch.setattr(buffer_pool, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(buffer_pool, "ctypes", SimpleNamespace(CDLL=lambda name: object()))
    buffer_pool.allocate_empty(8)
    buffer_pool.release_memory()
    assert not buffer_pool._free_blocks
