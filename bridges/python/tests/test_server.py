"""Finding a server, and living through its troubles."""

import asyncio
import contextlib
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading

import pytest
from conftest import KEY, Server
from polling import eventually

import tiffin
from tiffin import AsyncClient, AsyncSandbox, Client, Sandbox


def python(code: str, **env: str) -> "subprocess.Popen[str]":
    command = [sys.executable, "-u", "-c", f"from tiffin import *\n{code}"]
    return subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_missing_program_gives_the_install_command() -> None:
    assert "go install ./cmd/tiffin" in python("Sandbox.create()", TIFFIN_BIN="", PATH="/nowhere").communicate()[0]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_private_server_and_its_sandboxes_end_with_the_program(ending: signal.Signals) -> None:
    code = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
sb = Sandbox.create()
threading.Timer(0.1, print, [sb.id]).start()
sb.wait_for_port(1, timeout=600)  # a call in which the server says nothing"""
    child = python(code)
    assert child.stdout
    sandbox_id = child.stdout.readline().strip()

    def listed() -> bool:
        return sandbox_id in subprocess.check_output([os.environ.get("TIFFIN_BIN", "tiffin"), "ls"], text=True)

    assert sandbox_id and listed()
    child.send_signal(ending)
    child.communicate(timeout=60)  # the server holds the pipe too
    assert not listed()


def test_a_proxy_in_the_environment_is_not_used() -> None:
    code = "import asyncio; print(Sandbox.list({'a': 'b'}), asyncio.run(AsyncSandbox.list({'a': 'b'})))"
    assert python(code, HTTP_PROXY="http://127.0.0.1:1", NO_PROXY="", no_proxy="").communicate()[0] == "[] []\n"


def test_both_sdks_share_a_server(server: Server) -> None:
    sb = Sandbox.create(client=server.client, ttl=600)
    assert asyncio.run(AsyncSandbox.connect(sb.id, client=AsyncClient(server.client.url, KEY))).id == sb.id


def test_bad_settings_name_the_fix(server: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("TIFFIN_API_KEY", raising=False)
    with pytest.raises(tiffin.InvalidError, match="http://HOST:PORT"):
        Client("localhost:8080", KEY)
    with pytest.raises(tiffin.InvalidError, match="TIFFIN_API_KEY"):
        Client(server.client.url)
    with pytest.raises(tiffin.PermissionDeniedError, match="TIFFIN_API_KEY"):
        Client(server.client.url, "wrong").volumes()
    with pytest.raises(tiffin.UnavailableError, match="tiffin serve"):
        Client(f"{server.client.url}-absent", KEY).volumes()


def test_only_a_held_sandbox_outlives_its_ttl(server: Server) -> None:
    def attempt(ttl: int) -> None:
        server.kill()
        server.start(default_ttl=ttl)
        held = Sandbox.create(client=server.client).commands
        closed, dropped = Sandbox.create(client=server.client), Sandbox.create(client=server.client).id
        closed.close()
        eventually(lambda: not {closed.id, dropped} & {info.id for info in Sandbox.list(client=server.client)})
        assert held.run("echo alive").stdout == "alive\n"

    # Nothing can be renewed during a stall as long as its TTL. The last TTL is longer than any stall.
    for ttl in (3, 9):
        with contextlib.suppress(tiffin.TiffinError):
            return attempt(ttl)
    attempt(40)


def test_a_command_outlives_the_server(server: Server) -> None:
    sb = Sandbox.create(client=server.client, ttl=600)

    def restart(text: str) -> None:
        if text == "before\n":
            server.kill()
            server.start()
            sb.files.write("go", "")

    script = "echo x >> runs; echo before; until [ -e go ]; do sleep 0.02; done; cat runs"
    assert sb.commands.run(script, on_stdout=restart).stdout == "before\nx\n"


def test_a_command_runs_once_through_a_failing_proxy(server: Server) -> None:
    faults = ["502", "cut"]

    def is_whole(request: bytes) -> bool:
        head, ended, body = request.partition(b"\r\n\r\n")
        return bool(ended) and b"content-length: %d\r" % len(body) in head.lower() + b"\r"

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as upstream, contextlib.suppress(OSError):
                upstream.connect(str(server.socket))
                request = b""
                while not is_whole(request) and (data := self.request.recv(1 << 16)):
                    request += data
                upstream.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                fault = faults.pop(0) if faults and b"/Exec" in request else ""
                if fault == "502":
                    upstream.recv(1)
                    self.request.sendall(b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n")
                    return
                sent = 0
                while (data := upstream.recv(4096)) and not (fault == "cut" and sent > 100_000):
                    self.request.sendall(data)
                    sent += len(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            sb = Sandbox.create(client=Client(f"http://127.0.0.1:{proxy.server_address[1]}", KEY), ttl=600)
            result = sb.commands.run("echo x >> runs; seq 40000; cat runs")
        finally:
            proxy.shutdown()
    assert (faults, result.missed) == ([], 0)
    assert result.stdout.split() == [*map(str, range(1, 40001)), "x"]
