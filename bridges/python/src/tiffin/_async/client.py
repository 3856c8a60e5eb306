"""A server, and what it keeps beside sandboxes."""

import os
from collections.abc import Callable, Mapping

from .. import _endpoint, _wire
from .._errors import ProtocolError
from .._file_types import DiskUsage, Snapshot, Volume
from .._gen import sandbox_pb
from .._gen import storage_pb as pb
from .._twins import aclosing_stream
from .._types import End, Limits, Network
from .._wire import decode
from .api import AsyncApi


class AsyncClient:
    """A server and a key. It needs no closing, and may be shared.

    The defaults are TIFFIN_URL and TIFFIN_API_KEY. With no URL, it uses a private
    server that ends with this process, and starts it if need be. `ca_file` holds
    the certificates to trust in place of the system's.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, ca_file: str | None = None) -> None:
        self._api = AsyncApi(_endpoint.find(url, api_key, ca_file))

    @property
    def url(self) -> str:
        return self._api.endpoint.url

    async def kill(self, sandbox_id: str) -> None:
        """Ends a sandbox by its id or name."""
        await self._api.sandboxes.kill(sandbox_pb.KillRequest(sandbox_id=sandbox_id))

    async def list_ended(self, labels: Mapping[str, str] | None = None) -> list[End]:
        """Returns the sandboxes that had all the labels and have ended within about a week, in that order."""
        reply = await self._api.sandboxes.list_ended(sandbox_pb.ListEndedRequest(labels=dict(labels or {})))
        return [decode(End, end) for end in reply.ends]

    async def disk_usage(self) -> DiskUsage:
        """Returns what this key stores, and its quota."""
        return decode(DiskUsage, await self._api.sandboxes.get_disk_usage(sandbox_pb.GetDiskUsageRequest()))

    async def prune(self) -> None:
        """Deletes the trails of sandboxes that have ended, and the set-up results that no sandbox uses."""
        await self._api.sandboxes.prune(sandbox_pb.PruneRequest())

    async def build(
        self,
        context: str | os.PathLike[str] | Mapping[str, str | bytes],
        *,
        tag: str = "",
        dockerfile: str = "",
        target: str = "",
        args: Mapping[str, str] | None = None,
        no_cache: bool = False,
        network: Network | None = None,
        limits: Limits | None = None,
        on_log: Callable[[str], object] | None = None,
    ) -> Snapshot:
        """Builds a Dockerfile. The snapshot's id or its `tag` is an image for `create`.

        `context` is a folder on this machine, or files by their paths. `dockerfile` is the
        text of one, in place of the context's. Steps may reach the package registries and `network`.
        """
        request = pb.BuildRequest(
            tag=tag,
            dockerfile=dockerfile,
            target=target,
            args=dict(args or {}),
            no_cache=no_cache,
            network=_wire.network(network) if network else None,
            limits=sandbox_pb.Limits(**vars(limits)) if limits else None,
        )
        if isinstance(context, Mapping):
            request.files = {name: data.encode() if isinstance(data, str) else data for name, data in context.items()}
        else:
            request.dir = os.path.abspath(context)
        async with (
            self._api.with_local_files(needed=bool(request.dir)) as api,
            aclosing_stream(api.snapshots.build(request)) as replies,
        ):
            async for reply in replies:
                if reply.line and on_log:
                    on_log(reply.line)
                if reply.snapshot:
                    return decode(Snapshot, reply.snapshot)
        raise ProtocolError("the server ended the build with no snapshot")

    async def snapshots(self) -> list[Snapshot]:
        """Returns this key's snapshots."""
        reply = await self._api.snapshots.list_snapshots(pb.ListSnapshotsRequest())
        return [decode(Snapshot, snapshot) for snapshot in reply.snapshots]

    async def remove_snapshot(self, snapshot: str) -> None:
        """Removes a snapshot by its id or name."""
        await self._api.snapshots.remove_snapshot(pb.RemoveSnapshotRequest(snapshot=snapshot))

    async def create_volume(self, name: str) -> None:
        """Makes a folder that outlives sandboxes, for `Mount(volume=name, ...)`."""
        await self._api.volumes.create_volume(pb.CreateVolumeRequest(name=name))

    async def volumes(self) -> list[Volume]:
        """Returns this key's volumes."""
        reply = await self._api.volumes.list_volumes(pb.ListVolumesRequest())
        return [decode(Volume, volume) for volume in reply.volumes]

    async def remove_volume(self, name: str) -> None:
        """Removes a volume and its files."""
        await self._api.volumes.remove_volume(pb.RemoveVolumeRequest(name=name))
