"""HTTP for the sync SDK.

pyqwest's own sync transport blocks where signals cannot reach it, so Ctrl-C would wait
for the server's next message. The standard library's sockets do not.
"""

import http.client
import os
import selectors
import socket
import ssl
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

from pyqwest import Headers, SyncRequest, SyncResponse

from ._endpoint import Endpoint

_CONNECT_TIMEOUT = 30
_MAX_IDLE = 32
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Transport:
    """Keeps connections to one server, for any number of threads. It never repeats a request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._url = endpoint, urlsplit(endpoint.address)
        self._tls = ssl.create_default_context(cafile=endpoint.ca_file) if self._url.scheme == "https" else None
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._pid = os.getpid()

    def execute_sync(self, request: SyncRequest) -> SyncResponse:
        connection = self._reuse() or self._connect()
        try:
            timeout_ms = request.headers.get("connect-timeout-ms")
            connection.sock.settimeout(int(timeout_ms) / 1000 + 1 if timeout_ms else None)
            try:
                connection.request(request.method, urlsplit(request.url).path, request.content, dict(request.headers))
            except ConnectionError:
                if _is_quiet(connection):
                    raise  # it came from the body's source; otherwise the server may have said why it left
            response = connection.getresponse()
        except BaseException:
            connection.close()
            raise
        body = self._body(connection, response)
        return SyncResponse(status=response.status, headers=Headers(response.getheaders()), content=body)

    def _body(self, connection: http.client.HTTPConnection, response: http.client.HTTPResponse) -> Iterator[bytes]:
        reusable = False
        try:
            with response:
                while data := response.read1(256 << 10):
                    yield data
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
            reusable = not response.will_close and len(self._idle) < _MAX_IDLE
        finally:
            if reusable:
                self._idle.append(connection)
            else:
                connection.close()

    def _reuse(self) -> http.client.HTTPConnection | None:
        if self._pid != os.getpid():  # those are the parent's
            self._idle, self._pid = deque(), os.getpid()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if _is_quiet(connection):
                return connection
            connection.close()  # as the server has

    def _connect(self) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(self._url.netloc, timeout=_CONNECT_TIMEOUT, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._url.netloc, timeout=_CONNECT_TIMEOUT)
        )
        try:
            if self._endpoint.socket:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.connect(self._endpoint.socket)
            else:
                connection.connect()
                connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                if hasattr(socket, "TCP_KEEPIDLE"):  # notice a vanished server in minutes, and not hours
                    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        except BaseException:
            connection.close()
            raise
        return connection


def _is_quiet(connection: http.client.HTTPConnection) -> bool:
    """Reports whether the server has neither written nor hung up."""
    with _Selector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return not selector.select(0)
