"""A sandbox and its life."""

import builtins
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Self, Unpack

from .. import _wire
from .._errors import LostError, NotFoundError, invalid_option
from .._file_types import Applied, Change, Image, Snapshot
from .._gen import sandbox_pb as pb
from .._gen import storage_pb
from .._lease import Lease
from .._twins import aoffload
from .._types import Event, Info, Metrics, Network, Preview, Spec
from .._wire import decode, duration
from .api import AsyncApi
from .client import AsyncClient
from .code import AsyncCode
from .commands import AsyncCommands
from .files import AsyncFiles
from .handle import AsyncHandle


class AsyncSandbox:
    """An isolated Linux environment, from `create`, `connect` or `fork`.

    Unless it was given a TTL, it runs for as long as this handle is open. The end of
    a `with` block kills a sandbox that was created, and closes one that was connected to.
    """

    def __init__(self, api: AsyncApi, info: Info, *, owned: bool) -> None:
        self._api, self._owned = api, owned
        self._handle = AsyncHandle(api, info.id, Lease(api.endpoint, info))
        self.id = info.id
        """What `connect` takes."""
        self.workdir = info.workdir
        """Where commands start and relative paths begin."""
        self.commands = AsyncCommands(self._handle)
        self.files = AsyncFiles(self._handle)
        self.code = AsyncCode(self._handle)

    @classmethod
    async def create(cls, *, client: AsyncClient | None = None, **spec: Unpack[Spec]) -> Self:
        """Makes a sandbox. By default it has no network, and nothing of the host's environment."""
        request = _wire.create_request(spec)
        api = await _api_of(client)
        async with api.with_local_files(needed=bool(request.repo or request.setup_files)) as creator:
            reply = await creator.sandboxes.create(request)
        return cls(api, decode(Info, reply.sandbox), owned=True)

    @classmethod
    async def connect(cls, sandbox_id: str, *, client: AsyncClient | None = None) -> Self:
        """Returns a sandbox that was made with the same key, by its id or name. It wakes nothing."""
        api = await _api_of(client)
        reply = await api.sandboxes.get(pb.GetRequest(sandbox_id=sandbox_id))
        return cls(api, decode(Info, reply.sandbox), owned=False)

    @staticmethod
    async def list(
        labels: Mapping[str, str] | None = None, *, all: bool = False, client: AsyncClient | None = None
    ) -> builtins.list[Info]:
        """Returns the sandboxes that have all the labels, oldest first. Only `all` includes the stopped ones."""
        api = await _api_of(client)
        reply = await api.sandboxes.list(pb.ListRequest(labels=dict(labels or {}), all=all))
        return [decode(Info, sandbox) for sandbox in reply.sandboxes]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()
        if self._owned:
            await self.kill()

    def close(self) -> None:
        """Lets go of the sandbox. One with no TTL then stops once it is idle."""
        self._handle.lease.release()

    async def kill(self) -> None:
        """Ends the sandbox and removes its files. A second kill is no error."""
        self.close()
        with contextlib.suppress(NotFoundError, LostError):
            await self._api.sandboxes.kill(pb.KillRequest(sandbox_id=self.id))

    async def info(self) -> Info:
        """Describes the sandbox as it is now."""
        reply = await self._api.sandboxes.get(pb.GetRequest(sandbox_id=self.id))
        return decode(Info, reply.sandbox)

    async def renew(self, ttl: float | None = None, *, no_expiry: bool = False) -> Info:
        """Sets the deadline, by default to the last TTL from now. From then on, use no longer puts it off."""
        request = pb.RenewRequest(sandbox_id=self.id, ttl=duration("ttl", ttl), no_expiry=no_expiry)
        reply = await self._api.sandboxes.renew(request)
        return decode(Info, reply.sandbox)

    async def set_labels(self, labels: Mapping[str, str]) -> None:
        """Replaces the labels."""
        await self._api.sandboxes.set_labels(pb.SetLabelsRequest(sandbox_id=self.id, labels=dict(labels)))

    async def pause(self) -> None:
        """Freezes the workload and its command timeouts, but not the TTL."""
        await self._api.sandboxes.pause(pb.PauseRequest(sandbox_id=self.id))

    async def resume(self) -> None:
        """Lets a paused workload go on."""
        await self._api.sandboxes.resume(pb.ResumeRequest(sandbox_id=self.id))

    async def stop(self) -> None:
        """Ends the sandbox's processes, and keeps its files and settings. The next call that needs it wakes it."""
        await self._api.sandboxes.stop(pb.StopRequest(sandbox_id=self.id))

    async def start(self) -> None:
        """Wakes a stopped sandbox, and runs its entrypoint again. One that runs is no error."""
        await self._api.sandboxes.wake(pb.WakeRequest(sandbox_id=self.id))

    async def image(self) -> Image:
        """Returns the settings of the image or the snapshot that the sandbox started from."""
        return decode(Image, await self._api.sandboxes.get_image(pb.GetImageRequest(sandbox_id=self.id)))

    async def metrics(self) -> Metrics:
        """Returns what the workload uses."""
        return decode(Metrics, await self._api.sandboxes.get_metrics(pb.GetMetricsRequest(sandbox_id=self.id)))

    async def audit(self) -> builtins.list[Event]:
        """Returns the audit trail, oldest event first."""
        return [event async for event in self.audit_events()]

    async def audit_events(self) -> AsyncIterator[Event]:
        """Is `audit` one event at a time, and holds only a page of them in memory."""
        cursor = 0
        while True:
            page = await self._api.sandboxes.get_audit(pb.GetAuditRequest(sandbox_id=self.id, cursor=cursor))
            for event in page.events:
                yield decode(Event, event)
            cursor = page.next_cursor
            if cursor == 0:
                return

    async def set_network(self, network: Network) -> None:
        """Replaces the network policy."""
        await self._api.sandboxes.set_network(pb.SetNetworkRequest(sandbox_id=self.id, network=_wire.network(network)))

    async def wait_for_port(self, port: int, timeout: float = 60) -> None:
        """Returns once a TCP port in the sandbox accepts a connection, or raises TimedOutError."""
        request = pb.WaitForPortRequest(sandbox_id=self.id, port=port, timeout=duration("timeout", timeout))
        await self._api.sandboxes.wait_for_port(request)

    async def preview(self, port: int) -> Preview:
        """Returns the URL at which the server offers a port's HTTP and WebSockets."""
        request = pb.GetPreviewRequest(sandbox_id=self.id, port=port)
        return decode(Preview, await self._api.sandboxes.get_preview(request))

    async def fork(self, *, name: str = "", labels: Mapping[str, str] | None = None, ttl: float | None = None) -> Self:
        """Makes a sandbox with a copy of this one's files and settings."""
        request = pb.ForkRequest(sandbox_id=self.id, name=name, labels=dict(labels or {}), ttl=duration("ttl", ttl))
        reply = await self._api.sandboxes.fork(request)
        return type(self)(self._api, decode(Info, reply.sandbox), owned=True)

    async def fork_many(
        self, count: int, *, labels: Mapping[str, str] | None = None, ttl: float | None = None
    ) -> builtins.list[Self]:
        """Makes `count` copies of the same moment, which share what they have in common: all of them, or none."""
        if count < 1:
            raise invalid_option("count", "it is below one", "ask for at least one copy")
        request = pb.ForkRequest(sandbox_id=self.id, count=count, labels=dict(labels or {}), ttl=duration("ttl", ttl))
        reply = await self._api.sandboxes.fork(request)
        return [type(self)(self._api, decode(Info, sandbox), owned=True) for sandbox in reply.sandboxes]

    async def snapshot(self, name: str = "") -> Snapshot:
        """Saves the files. The snapshot's id or name is an image for `create`."""
        reply = await self._api.snapshots.create_snapshot(
            storage_pb.CreateSnapshotRequest(sandbox_id=self.id, name=name)
        )
        return decode(Snapshot, reply.snapshot)

    async def checkpoint(self) -> Snapshot:
        """Takes a snapshot that serves only for `rollback`, and ends with the sandbox."""
        reply = await self._api.snapshots.checkpoint(storage_pb.CheckpointRequest(sandbox_id=self.id))
        return decode(Snapshot, reply.snapshot)

    async def checkpoints(self) -> builtins.list[Snapshot]:
        """Returns the checkpoints, oldest first. The last 16 are kept."""
        reply = await self._api.snapshots.list_checkpoints(storage_pb.ListCheckpointsRequest(sandbox_id=self.id))
        return [decode(Snapshot, checkpoint) for checkpoint in reply.checkpoints]

    async def rollback(self, snapshot: str) -> None:
        """Ends the sandbox's processes, and puts back the files of a checkpoint or snapshot."""
        await self._api.snapshots.rollback(storage_pb.RollbackRequest(sandbox_id=self.id, snapshot=snapshot))

    async def diff(self) -> builtins.list[Change]:
        """Returns what has changed since the sandbox was created."""
        reply = await self._api.snapshots.diff(storage_pb.DiffRequest(sandbox_id=self.id))
        return [decode(Change, change) for change in reply.changes]

    async def patch(self, *, no_binary: bool = False) -> bytes:
        """Returns the changes to the `repo` given to `create`, for `git apply`. `no_binary` only names binary files."""
        replies = self._api.snapshots.get_patch(storage_pb.GetPatchRequest(sandbox_id=self.id, no_binary=no_binary))
        return b"".join([reply.data async for reply in replies])

    async def apply(
        self,
        *,
        dir: str | os.PathLike[str] = "",
        paths: Sequence[str | os.PathLike[str]] = (),
        markers: bool = False,
        dry_run: bool = False,
    ) -> Applied:
        """Brings those changes and the sandbox's commits home to the `repo`, or to `dir`.

        It replaces no change that was made there. Where both sides have changed the same lines, the file is left
        out, or with `markers` gets conflict markers. `paths` limits it to some files and folders.
        """
        request = storage_pb.ApplyRequest(
            sandbox_id=self.id, dir=os.fspath(dir), paths=_wire.paths("paths", paths), markers=markers, dry_run=dry_run
        )
        async with self._api.with_local_files() as api:
            return decode(Applied, await api.snapshots.apply(request))


async def _api_of(client: AsyncClient | None) -> AsyncApi:
    client = client or await aoffload(AsyncClient)  # which may wait for a private server
    return client._api
