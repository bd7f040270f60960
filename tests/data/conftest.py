import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest


@pytest.fixture
def http_server(tmp_path, monkeypatch):
    """Serve `.directory` over loopback HTTP at `.url`, and record the paths in `.requests`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    directory, requests = tmp_path / "served", []
    directory.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        yield SimpleNamespace(url=url, directory=directory, requests=requests)
        httpd.shutdown()
