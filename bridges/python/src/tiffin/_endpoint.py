"""Finds the server, and starts the `tiffin` program as a private server or as an uploader."""

import atexit
import contextlib
import os
import secrets
import shutil
import subprocess
import threading
from dataclasses import dataclass, field

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from ._errors import InvalidError, UnavailableError


@dataclass(frozen=True)
class Endpoint:
    """A server, and how to be let in."""

    url: str
    api_key: str = field(repr=False)
    ca_file: str | None = None
    is_private: bool = False
    """Says that the server is a child of this process, and so has this machine's files."""

    @property
    def socket(self) -> str | None:
        """The path of a unix socket."""
        return self.url.removeprefix("unix:") if self.url.startswith("unix:") else None

    @property
    def address(self) -> str:
        """What the path of each request follows."""
        return "http://localhost" if self.socket else self.url


def find(url: str | None, api_key: str | None, ca_file: str | None) -> Endpoint:
    """Returns the server that the arguments or the environment name, or else the private one."""
    url = (url or os.environ.get("TIFFIN_URL", "")).strip()
    if not url:
        return _private.endpoint()
    if not url.startswith("unix:") and not _is_http_url(url):
        raise InvalidError(f"TIFFIN_URL is {url!r}: write http://HOST:PORT, https://HOST:PORT or unix:PATH")
    api_key = (api_key or os.environ.get("TIFFIN_API_KEY", "")).strip()
    if not api_key or not api_key.isascii() or not api_key.isprintable():
        raise InvalidError(f"{url} needs an API key: set TIFFIN_API_KEY, as `tiffin serve` says when it starts")
    return Endpoint(url.rstrip("/"), api_key, ca_file)


def _is_http_url(url: str) -> bool:
    try:
        parts = parse_url(url)
    except LocationParseError:
        return False
    return url.startswith(("http://", "https://")) and bool(parts.host)


class Child:
    """A `tiffin` that serves this process alone. It ends when its input closes, however we exit."""

    def __init__(self, process: "subprocess.Popen[str]", key: str) -> None:
        self._process = process
        assert process.stdout is not None
        with process.stdout:
            _, found, url = process.stdout.readline().partition("export TIFFIN_URL=")
        if not found:
            process.kill()
            self.stop()
            raise UnavailableError("the `tiffin` program did not start: see its message, or run `tiffin doctor`")
        self.endpoint = Endpoint(url.strip(), key, is_private=True)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        """Tells the child to end. A moment's wait usually sees it gone. If not, it finishes alone."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)


def _spawn(args: list[str], env: dict[str, str], *, if_missing: str) -> "subprocess.Popen[str]":
    """Starts the `tiffin` program. `if_missing` ends the error that says that there is none."""
    name = os.environ.get("TIFFIN_BIN") or "tiffin"
    if (program := shutil.which(name)) is None:
        raise UnavailableError(
            f"the program {name!r} was not found: run `go install ./cmd/tiffin` in a clone of Tiffin and put it "
            f"on PATH or in TIFFIN_BIN, {if_missing}"
        )
    return subprocess.Popen(
        [program, *args],
        env=os.environ | env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # Ctrl-C is for the program, which may want to go on
    )


def start_uploader(server: Endpoint) -> Child:
    """Starts the child that passes a call which names this machine's files on to a shared server."""
    key = secrets.token_hex(24)
    args = ["uploader", "--ca-file", os.fspath(server.ca_file)] if server.ca_file else ["uploader"]
    env = {"TIFFIN_URL": server.url, "TIFFIN_API_KEY": server.api_key, "TIFFIN_UPLOADER_KEY": key, "NO_PROXY": "*"}
    process = _spawn(args, env, if_missing="since it is what sends this machine's files to a server")
    return Child(process, key)


class _PrivateServer:
    """This process's own server, which starts on first use and again if it has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None

    def endpoint(self) -> Endpoint:
        with self._lock:
            if self._child is None or self._child.has_ended():
                key = secrets.token_hex(24)
                process = _spawn(
                    ["serve", "--private"], {"TIFFIN_API_KEY": key}, if_missing="or set TIFFIN_URL to a server"
                )
                self._child = Child(process, key)
                atexit.register(self._child.stop)
            return self._child.endpoint


_private = _PrivateServer()
