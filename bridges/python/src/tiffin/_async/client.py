"""A server, and what it keeps beside sandboxes."""

from collections.abc import Mapping

from .. import _endpoint
from .._file_types import DiskUsage, Snapshot, Volume
from .._gen import sandbox_pb
from .._gen import storage_pb as pb
from .._types import End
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
