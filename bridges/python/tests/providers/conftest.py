"""Fixtures for the providers' tests. providers_linux_test.go says what they need."""

import http.server
import os
import subprocess
import threading

import pytest

from tiffin import Client, Sandbox

os.environ["HARBOR_TELEMETRY"] = "0"


def load_image(home):
    command = [os.environ["TIFFIN_BIN"], "image", "load", os.environ["TIFFIN_TEST_IMAGE_ARCHIVE"]]
    subprocess.run(command, env=os.environ | {"TIFFIN_HOME": str(home)}, check=True, capture_output=True)


@pytest.fixture(scope="session", autouse=True)
def _image():
    load_image(os.environ["TIFFIN_HOME"])


@pytest.fixture
def shared_server(server, monkeypatch):
    """Points TIFFIN_URL at a server that has the image, and may read no path of this machine."""
    load_image(server.socket.with_name("home"))
    monkeypatch.setenv("TIFFIN_URL", server.client.url)
    monkeypatch.setenv("TIFFIN_API_KEY", server.key)
    return server


@pytest.fixture
def leftovers():
    """Returns a function that lists the sandboxes and the built images that are new since the test began."""

    def ids():
        images = {snapshot.id for snapshot in Client().snapshots() if not snapshot.name}
        return images | {info.id for info in Sandbox.list(all=True)}

    before = ids()
    return lambda: ids() - before


@pytest.fixture
def mirror(monkeypatch):
    """Returns the URL, in a sandbox, of a web server on this machine that TIFFIN_ALLOW opens."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"mirrored")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, kwargs={"poll_interval": 0.01}).start()
        host = f"host.tiffin.internal:{web.server_port}"
        monkeypatch.setenv("TIFFIN_ALLOW", host)
        yield f"http://{host}/"
        web.shutdown()


@pytest.fixture
def write(tmp_path):
    """Returns a function that writes files, by their paths in the test's folder."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write
