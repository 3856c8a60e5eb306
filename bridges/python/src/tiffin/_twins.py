"""All that differs between the async SDK and the sync one, which generate.py makes from it."""

import asyncio
import contextlib
import functools
from asyncio import sleep as asleep
from asyncio import to_thread as aoffload
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from pathlib import Path
from time import sleep
from typing import Annotated, ParamSpec, TypeAlias, TypeVar, cast
from urllib.parse import urlsplit

import pyqwest

from ._endpoint import Endpoint
from ._transport import Transport

__all__ = [
    "AsyncReply",
    "Reply",
    "aclosing_stream",
    "ahttp_client",
    "aoffload",
    "ashield",
    "asleep",
    "closing_stream",
    "http_client",
    "offload",
    "shield",
    "sleep",
]

P = ParamSpec("P")
T = TypeVar("T")

AsyncReply: TypeAlias = Awaitable[T]
Reply: TypeAlias = Annotated[T, "ready"]


def offload(fn: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return fn(*args, **kwargs)


async def ashield(fn: Callable[[], Awaitable[None]]) -> None:
    """Calls `fn`, which runs to its end even if the caller is cancelled."""
    await asyncio.shield(fn())


def shield(fn: Callable[[], None]) -> None:
    fn()


# The Connect clients' streams are generators, and closing one ends its call.
def aclosing_stream(stream: AsyncIterator[T]) -> contextlib.AbstractAsyncContextManager[AsyncIterator[T]]:
    return contextlib.aclosing(cast(AsyncGenerator[T, None], stream))


def closing_stream(stream: Iterator[T]) -> contextlib.AbstractContextManager[Iterator[T]]:
    return contextlib.closing(cast(Generator[T, None, None], stream))


# All the clients of one server share its connections.
@functools.lru_cache(maxsize=16)
def ahttp_client(endpoint: Endpoint) -> pyqwest.Client:
    # Only a rule of our own turns off HTTP_PROXY, which would be sent the key.
    direct = pyqwest.Proxy(endpoint.address, no_proxy=urlsplit(endpoint.address).hostname)
    transport = pyqwest.HTTPTransport(
        uds=endpoint.socket,
        proxy=None if endpoint.socket else direct,
        tls_ca_cert=Path(endpoint.ca_file).read_bytes() if endpoint.ca_file else None,
        tls_include_system_certs=endpoint.url.startswith("https:") and not endpoint.ca_file,
        use_system_dns=True,
        follow_redirects=False,
        pool_max_idle_per_host=32,
    )
    return pyqwest.Client(transport)


@functools.lru_cache(maxsize=16)
def http_client(endpoint: Endpoint) -> pyqwest.SyncClient:
    return pyqwest.SyncClient(Transport(endpoint))
