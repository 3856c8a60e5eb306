"""Keeps held sandboxes from stopping for want of use.

One thread serves both SDKs, so that neither a blocked event loop nor a program that
is busy elsewhere loses its sandbox.
"""

import contextlib
import threading
import time
import weakref

from ._endpoint import Endpoint
from ._errors import LostError, NotFoundError, TiffinError
from ._gen.sandbox_pb import KeepAliveRequest
from ._sync.api import Api
from ._types import Info

# The wait before the first call, whose reply says when to make the next, and after a failure.
_SOON = 1.0


class Lease:
    """Renews a sandbox until it is released or collected."""

    def __init__(self, endpoint: Endpoint, info: Info) -> None:
        self._endpoint, self._id = endpoint, info.id
        self.due = time.monotonic() + _SOON
        if info.auto_renew:
            _keeper.add(self)

    def release(self) -> None:
        _keeper.remove(self)

    def renew(self) -> None:
        wait = _SOON
        with contextlib.suppress(TiffinError):  # the server may be restarting
            try:
                reply = Api(self._endpoint).sandboxes.keep_alive(KeepAliveRequest(sandbox_id=self._id), timeout_ms=5000)
            except (LostError, NotFoundError):
                return self.release()
            if reply.next is None:
                return self.release()
            wait = reply.next.to_seconds()
        self.due = time.monotonic() + wait


class _Keeper:
    def __init__(self) -> None:
        self._changed = threading.Condition()  # guards the fields below
        self._leases: weakref.WeakSet[Lease] = weakref.WeakSet()
        self._thread: threading.Thread | None = None

    def add(self, lease: Lease) -> None:
        with self._changed:
            self._leases.add(lease)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="tiffin-keep-alive", daemon=True)
                self._thread.start()
            self._changed.notify()

    def remove(self, lease: Lease) -> None:
        with self._changed:
            self._leases.discard(lease)

    def _run(self) -> None:
        while True:
            self._next_due().renew()

    def _next_due(self) -> Lease:
        with self._changed:
            while True:
                first = min(self._leases, key=lambda lease: lease.due, default=None)
                wait = first.due - time.monotonic() if first else None
                if first and first.due <= time.monotonic():
                    return first
                del first  # or the wait would keep it from being collected
                self._changed.wait(wait)


_keeper = _Keeper()
