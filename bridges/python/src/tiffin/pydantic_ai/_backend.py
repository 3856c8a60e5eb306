"""Pydantic AI's workspace protocols, on one sandbox."""

import asyncio
import contextlib
import errno
import math
import os
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Unpack

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from .. import _wire
from .._async.client import AsyncClient
from .._async.sandbox import AsyncSandbox
from .._errors import InvalidError, LostError, NotFoundError, TiffinError
from .._file_types import FileInfo
from .._os_errors import has_ended, os_error
from .._types import Spec
from ._links import resolve

PROVIDER = "tiffin"

# A sandbox that has a label outlives a private server. This one also marks what a ref may name.
_LABELS = {"pydantic-ai": "workspace"}
# The largest file that is read into memory.
_MAX_READ = 256 << 20


class TiffinWorkspaceBackend:
    """A sandbox that its first operation creates, or finds by `ref`. It lasts until `destroy`, or as `keep` says.

    `build` is a folder with a Dockerfile, in place of `image`. The other options are those of
    `Sandbox.create`. A ref reaches only a workspace that has the same `labels`.
    """

    def __init__(
        self,
        ref: WorkspaceRef | None = None,
        *,
        build: str | os.PathLike[str] | None = None,
        client: AsyncClient | None = None,
        **spec: Unpack[Spec],
    ) -> None:
        if ref is not None and ref.provider != PROVIDER:
            raise ValueError(f"the workspace {ref.id} is of the provider {ref.provider!r}, not {PROVIDER!r}")
        if build is not None and spec.get("image"):
            raise ValueError("give either build or image")
        _wire.create_request(spec)  # checks the options
        self._ref, self._build, self._client = ref, build, client
        self._spec = spec
        self._spec["labels"] = {**spec.get("labels", {}), **_LABELS}
        self._opening: asyncio.Task[AsyncSandbox] | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        """Names the sandbox, once there is one."""
        return self._ref

    async def sandbox(self) -> AsyncSandbox:
        """Returns the SDK's handle, for what Pydantic AI has no call for, such as a patch or a fork."""
        opening = self._opening
        if opening is None or (opening.done() and (opening.cancelled() or opening.exception())):
            opening = self._opening = asyncio.create_task(self._open())
        # The task goes on if its caller is cancelled, so that no sandbox is made without a ref.
        return opening.result() if opening.done() else await asyncio.shield(opening)

    async def destroy(self) -> None:
        """Ends the sandbox and deletes its files. It is no error if there is none."""
        if self._opening and not self._opening.done():
            await asyncio.wait([self._opening])
        if self._ref:
            with contextlib.suppress(WorkspaceUnavailableError):
                sandbox = await self.sandbox()
                await sandbox.kill()

    async def _open(self) -> AsyncSandbox:
        client = self._client or await asyncio.to_thread(AsyncClient)
        if self._ref:
            return await self._connect(client, self._ref.id)
        if self._build is None:
            return await self._create(client, self._spec)
        built = await client.build(self._build, network=self._spec.get("network"))
        try:
            return await self._create(client, self._spec | {"image": built.id})
        finally:
            await client.remove_snapshot(built.id)

    async def _create(self, client: AsyncClient, spec: Spec) -> AsyncSandbox:
        sandbox = await AsyncSandbox.create(client=client, **spec)
        self._ref = WorkspaceRef(provider=PROVIDER, id=sandbox.id)
        return sandbox

    async def _connect(self, client: AsyncClient, sandbox_id: str) -> AsyncSandbox:
        try:
            sandbox = await AsyncSandbox.connect(sandbox_id, client=client)
            info = await sandbox.info()
        except (InvalidError, LostError, NotFoundError) as error:
            raise WorkspaceUnavailableError(str(error)) from None
        # A message history may come from a user. A name, or the start of an id, would be easy to guess.
        if info.id != sandbox_id or info.labels != self._spec["labels"]:
            sandbox.close()
            raise WorkspaceUnavailableError(f"{sandbox_id} is not the id of a workspace with these labels")
        return sandbox

    @contextlib.asynccontextmanager
    async def _using(self, path: str) -> AsyncIterator[AsyncSandbox]:
        """Yields the sandbox, and turns the block's errors into those that Pydantic AI expects."""
        sandbox = await self.sandbox()
        try:
            yield sandbox
        except TiffinError as error:
            if await has_ended(sandbox, error):
                raise WorkspaceUnavailableError(str(error)) from None
            raise os_error(error, path) from None

    async def working_dir(self) -> str:
        async with self._using(".") as sandbox:
            return await resolve(sandbox.files, sandbox.workdir)

    async def realpath(self, path: str) -> str:
        async with self._using(path) as sandbox:
            return await resolve(sandbox.files, posixpath.join(sandbox.workdir, path))

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd="", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a sequence of arguments needs shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive finite number or None")
        async with self._using(cwd) as sandbox:
            try:
                result = await sandbox.commands.run(command, dir=cwd, env=env or {}, timeout=timeout)
            except InvalidError as error:
                raise ValueError(str(error)) from None
        stdout, stderr = result.stdout, result.stderr
        if result.timed_out:
            raise WorkspaceTimeoutError(f"the command timed out after {timeout} seconds", stdout=stdout, stderr=stderr)
        if result.stdout_dropped or result.stderr_dropped or result.missed:
            limit = max(len(result.stdout_bytes), len(result.stderr_bytes))
            message = f"the command's output is over {limit} bytes: send it to a file"
            raise WorkspaceOutputLimitError(message, limit=limit, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using(path) as sandbox:
            data = await sandbox.files.read(path, length=_MAX_READ + 1)
        if len(data) > _MAX_READ:
            raise OSError(errno.EFBIG, f"the file is over {_MAX_READ >> 20} MiB: read a part with a command", path)
        return data

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using(path) as sandbox:
            await sandbox.files.write(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using(path) as sandbox:
            return _entry_of(path, await sandbox.files.stat(path))

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):  # The last is a loop of links.
                return False
            raise
        return True

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._using(path) as sandbox:
            infos = await sandbox.files.list(path)
        entries = []
        for info in infos:
            entry = _entry_of(posixpath.join(path, info.name), info)
            if info.type == "symlink":
                with contextlib.suppress(OSError):  # It leads nowhere, or round in a loop.
                    entry = await self.stat(entry.path)
            entries.append(entry)
        return entries

    async def make_dir(self, path: str) -> None:
        async with self._using(path) as sandbox:
            await sandbox.files.mkdir(path)

    async def move(self, src: str, dst: str) -> None:
        async with self._using(src) as sandbox:
            await sandbox.files.mkdir(posixpath.dirname(dst))
            await sandbox.files.move(src, dst)

    async def remove(self, path: str) -> None:
        parent, name = posixpath.split(path.rstrip("/") or "/")
        target = posixpath.normpath(posixpath.join(await self.realpath(parent), name))
        if PurePosixPath(await self.working_dir()).is_relative_to(target):
            raise ValueError(f"{path} is the working directory, or holds it")
        async with self._using(path) as sandbox:
            await sandbox.files.lstat(target)  # To remove_all, a missing path is no error.
            await sandbox.files.remove_all(target)


def _entry_of(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.type == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.is_dir, size=size)
