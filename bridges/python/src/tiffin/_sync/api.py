# Generated from _async/api.py by generate.py. DO NOT EDIT.
"""The generated clients, with the key on each request and a class on each error."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext

from .._endpoint import Endpoint, start_uploader
from .._errors import translate
from .._gen.code_connect import CodeServiceClientSync
from .._gen.command_connect import CommandServiceClientSync
from .._gen.file_connect import FileServiceClientSync
from .._gen.sandbox_connect import SandboxServiceClientSync
from .._gen.storage_connect import SnapshotServiceClientSync, VolumeServiceClientSync
from .._twins import Reply, closing_stream, http_client, offload

T = TypeVar("T")
Context = RequestContext[Any, Any]


class Api:
    """The services of one server."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        options: dict[str, Any] = {
            "http_client": http_client(endpoint),
            "interceptors": [_Interceptor(endpoint)],
            "send_compression": None,
            "accept_compression": (),
        }
        self.sandboxes = SandboxServiceClientSync(endpoint.address, **options)
        self.commands = CommandServiceClientSync(endpoint.address, **options)
        self.files = FileServiceClientSync(endpoint.address, **options)
        self.code = CodeServiceClientSync(endpoint.address, **options)
        self.snapshots = SnapshotServiceClientSync(endpoint.address, **options)
        self.volumes = VolumeServiceClientSync(endpoint.address, **options)

    @contextlib.contextmanager
    def with_local_files(self, *, needed: bool = True) -> Iterator[Self]:
        """Yields the services for one create, build or apply in which paths are this machine's.

        For a shared server they are an uploader's, which reads and writes the files and calls that server.
        """
        if self.endpoint.is_private or not needed:
            yield self
            return
        uploader = offload(start_uploader, self.endpoint)
        try:
            yield type(self)(uploader.endpoint)
        finally:
            offload(uploader.stop)


class _Interceptor:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._authorization = endpoint.url, f"Bearer {endpoint.api_key}"

    def intercept_unary_sync(self, call: Callable[[Any, Context], Reply[T]], request: Any, ctx: Context) -> T:
        ctx.request_headers["authorization"] = self._authorization
        try:
            return call(request, ctx)
        except ConnectError as error:
            raise translate(error, self._url) from None

    intercept_client_stream_sync = intercept_unary_sync

    def intercept_server_stream_sync(
        self, call: Callable[[Any, Context], Iterator[T]], request: Any, ctx: Context
    ) -> Iterator[T]:
        ctx.request_headers["authorization"] = self._authorization
        try:
            with closing_stream(call(request, ctx)) as replies:
                for reply in replies:
                    yield reply
        except ConnectError as error:
            raise translate(error, self._url) from None
