"""The generated clients, with the key on each request and a class on each error."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any, Self, TypeVar

from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext

from .._endpoint import Endpoint, start_uploader
from .._errors import translate
from .._gen.code_connect import CodeServiceClient
from .._gen.command_connect import CommandServiceClient
from .._gen.file_connect import FileServiceClient
from .._gen.sandbox_connect import SandboxServiceClient
from .._gen.storage_connect import SnapshotServiceClient, VolumeServiceClient
from .._twins import AsyncReply, aclosing_stream, ahttp_client, aoffload

T = TypeVar("T")
Context = RequestContext[Any, Any]


class AsyncApi:
    """The services of one server."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        options: dict[str, Any] = {
            "http_client": ahttp_client(endpoint),
            "interceptors": [_Interceptor(endpoint)],
            "send_compression": None,
            "accept_compression": (),
        }
        self.sandboxes = SandboxServiceClient(endpoint.address, **options)
        self.commands = CommandServiceClient(endpoint.address, **options)
        self.files = FileServiceClient(endpoint.address, **options)
        self.code = CodeServiceClient(endpoint.address, **options)
        self.snapshots = SnapshotServiceClient(endpoint.address, **options)
        self.volumes = VolumeServiceClient(endpoint.address, **options)

    @contextlib.asynccontextmanager
    async def with_local_files(self, *, needed: bool = True) -> AsyncIterator[Self]:
        """Yields the services for one create, build or apply in which paths are this machine's.

        For a shared server they are an uploader's, which reads and writes the files and calls that server.
        """
        if self.endpoint.is_private or not needed:
            yield self
            return
        uploader = await aoffload(start_uploader, self.endpoint)
        try:
            yield type(self)(uploader.endpoint)
        finally:
            await aoffload(uploader.stop)


class _Interceptor:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._authorization = endpoint.url, f"Bearer {endpoint.api_key}"

    async def intercept_unary(self, call: Callable[[Any, Context], AsyncReply[T]], request: Any, ctx: Context) -> T:
        ctx.request_headers["authorization"] = self._authorization
        try:
            return await call(request, ctx)
        except ConnectError as error:
            raise translate(error, self._url) from None

    intercept_client_stream = intercept_unary

    async def intercept_server_stream(
        self, call: Callable[[Any, Context], AsyncIterator[T]], request: Any, ctx: Context
    ) -> AsyncIterator[T]:
        ctx.request_headers["authorization"] = self._authorization
        try:
            async with aclosing_stream(call(request, ctx)) as replies:
                async for reply in replies:
                    yield reply
        except ConnectError as error:
            raise translate(error, self._url) from None
