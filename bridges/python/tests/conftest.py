"""Fixtures. The tests use the private server of TIFFIN_BIN, which python_test.go builds."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tiffin import Client, Sandbox

KEY = "a-key-that-only-the-tests-use"


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Applies what a class of the standard suite says about the tests that it inherits."""
    for item in items[:]:
        cls = getattr(item, "cls", None)
        if reason := getattr(cls, "expected_failures", {}).get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError))
        elif getattr(cls, "only_expected_failures", False):
            items.remove(item)


@pytest.fixture
def sb() -> Iterator[Sandbox]:
    with Sandbox.create() as sandbox:
        yield sandbox


class Server:
    """A `tiffin serve` on a unix socket."""

    def __init__(self, folder: Path) -> None:
        self.socket, self._folder = folder / "socket", folder
        self.key = KEY
        self.client = Client(f"unix:{self.socket}", KEY)

    def start(self) -> None:
        config = f'version = 1\nlisten = "unix:{self.socket}"\n[log]\nlevel = "error"\n'
        (self._folder / "tiffin.toml").write_text(config)
        self._process = subprocess.Popen(
            [os.environ.get("TIFFIN_BIN", "tiffin"), "serve", "--config", self._folder / "tiffin.toml"],
            env=os.environ | {"TIFFIN_API_KEY": KEY, "TIFFIN_HOME": str(self._folder / "home")},
            stdout=subprocess.PIPE,
        )
        assert self._process.stdout and b"TIFFIN_URL" in self._process.stdout.readline()

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()


@pytest.fixture
def server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is too long for a socket's path
        server = Server(Path(folder))
        server.start()
        try:
            yield server
            for info in Sandbox.list(all=True, client=server.client):
                server.client.kill(info.id)
        finally:
            server.kill()
