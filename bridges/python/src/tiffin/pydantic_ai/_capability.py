"""Gives each conversation of an agent a sandbox."""

import os
from typing import Any, Unpack

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import WorkspaceRef

from .._async.client import AsyncClient
from .._types import Spec
from ._backend import PROVIDER, TiffinWorkspaceBackend


class TiffinWorkspace(AbstractCapability[Any]):
    """Gives a run a new sandbox, or the one that its message history names.

    The options are those of `TiffinWorkspaceBackend`.
    """

    def __init__(
        self, *, build: str | os.PathLike[str] | None = None, client: AsyncClient | None = None, **spec: Unpack[Spec]
    ) -> None:
        self._build, self._client, self._spec = build, client, spec
        self.backend()  # A wrong option fails here, and not in the first run.

    @classmethod
    def get_serialization_name(cls) -> None:
        """Keeps it out of agent specifications, which must not choose mounts, secrets or a network."""

    def backend(self, ref: WorkspaceRef | None = None) -> TiffinWorkspaceBackend:
        """Returns the backend of a conversation's sandbox, or of a new one."""
        return TiffinWorkspaceBackend(ref, build=self._build, client=self._client, **self._spec)

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> TiffinWorkspaceBackend | None:
        if ref is not None and ref.provider != PROVIDER:
            return None
        return self.backend(ref)
