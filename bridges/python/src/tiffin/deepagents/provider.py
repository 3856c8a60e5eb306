"""The provider that `dcode --sandbox tiffin` finds through this package's entry point."""

import os
from typing import Any

from deepagents_code.integrations.sandbox_provider import SandboxNotFoundError, SandboxProvider, SandboxProviderMetadata

from .. import Client, Limits, LostError, Mount, Network, NotFoundError, Secret
from ._backend import TiffinBackend


class TiffinProvider(SandboxProvider):
    """Makes sandboxes for the deepagents CLI. Its `params` are those of `TiffinBackend.create`, as TOML has them."""

    @property
    def metadata(self) -> SandboxProviderMetadata:
        return SandboxProviderMetadata(name="tiffin", working_dir="/workspace", supports_snapshot_name=True)

    def get_or_create(self, *, sandbox_id: str | None = None, **params: Any) -> TiffinBackend:
        if sandbox_id:
            try:
                return TiffinBackend.connect(sandbox_id, timeout=params.get("timeout", 600))
            except (LostError, NotFoundError) as error:
                hint = "" if os.environ.get("TIFFIN_URL") else ": give it a name, or set TIFFIN_URL to its server"
                raise SandboxNotFoundError(f"{error}{hint}") from error
        if "snapshot" in params:
            params["image"] = params.pop("snapshot")
        for name, table in (("limits", Limits), ("network", Network)):
            if name in params:
                params[name] = table(**params[name])
        for name, row in (("mounts", Mount), ("secrets", Secret)):
            params[name] = [row(**fields) for fields in params.get(name, ())]
        return TiffinBackend.create(**params)

    def delete(self, *, sandbox_id: str, **params: Any) -> None:
        try:
            Client().kill(sandbox_id)
        except (LostError, NotFoundError) as error:
            raise SandboxNotFoundError(str(error)) from error
