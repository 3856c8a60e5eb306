"""The commands and files of one sample's sandbox."""

import asyncio
import contextlib
import secrets
import shlex
from collections.abc import AsyncIterator
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from .._async.files import AsyncFiles
from .._containers.container import CANNOT_START, Container
from .._errors import InvalidError, NotFoundError, StoppedError, TiffinError
from .._os_errors import has_ended, os_error
from .._wire import binary

# More input than this follows the command in pieces, since a request's size is limited.
_INLINE_INPUT = 1 << 20
_START_POLL = 0.005


class ContainerEnvironment(SandboxEnvironment):
    """The half of Inspect's interface that a sample uses."""

    def __init__(self, container: Container) -> None:
        super().__init__()
        self._container = container
        self.sandbox = container.sandbox
        """The SDK's handle, for what Inspect has no call for, such as a fork or a change of network."""

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        stdout, stderr = _Tail(), _Tail()
        data = binary(input or b"")
        is_large = len(data) > _INLINE_INPUT
        process_id = secrets.token_hex(12)
        feeder = asyncio.create_task(self._feed(process_id, data)) if is_large else None
        try:
            result = await self.sandbox.commands.run(
                cmd,
                id=process_id,
                dir=self._container.path(cwd),
                env=env or {},
                user=user or "",
                timeout=timeout or None,
                stdin=b"" if is_large else data,
                open_stdin=is_large,
                on_stdout=stdout.add,
                on_stderr=stderr.add,
            )
        except TiffinError as error:
            await self._raise_if_unavailable(error)
            if isinstance(error, NotFoundError | InvalidError):  # such as a missing folder, or a huge argument
                return ExecResult(success=False, returncode=CANNOT_START, stdout="", stderr=str(error))
            raise
        finally:
            if feeder:
                feeder.cancel()

        if result.timed_out:
            output = stdout.text() + stderr.text()
            raise SandboxTimeoutError(f"Command timed out after {timeout} seconds", output or None, reason="command")
        if result.exit_code == CANNOT_START and result.stderr == f"tiffin: {cmd[0]}: permission denied\n":
            raise PermissionError(f"Permission denied executing {cmd[0]}")
        return ExecResult(result.exit_code == 0, result.exit_code, stdout.text(), stderr.text())

    async def _feed(self, process_id: str, data: bytes) -> None:
        """Gives a command its input once it has started. If that breaks off, it kills the command."""
        while True:
            try:
                process = await self.sandbox.commands.get(process_id)
                break
            except TiffinError:  # If the command cannot start, its own call says why, and cancels this one.
                await asyncio.sleep(_START_POLL)
        try:
            await process.write(data)
            await process.close_stdin()
        except InvalidError:
            return  # The command has ended, or has closed its input.
        except TiffinError:
            with contextlib.suppress(TiffinError):
                await process.kill()

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        async with self._files(file, user) as files:
            await files.write(self._container.path(file), contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with self._files(file, user) as files:
            data = await files.read(self._container.path(file), length=limit + 1)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    @contextlib.asynccontextmanager
    async def _files(self, path: str, user: str | None) -> AsyncIterator[AsyncFiles]:
        """Yields a user's view of the files, and turns the block's errors into those that Inspect expects."""
        files = self.sandbox.files.as_user(user or "")
        try:
            yield files
        except TiffinError as error:
            await self._raise_if_unavailable(error)
            if user and isinstance(error, NotFoundError):
                try:
                    await files.stat("/")
                except NotFoundError:
                    raise SandboxUserUnsupportedError(str(error)) from None
            raise os_error(error, path) from None

    async def _raise_if_unavailable(self, error: TiffinError) -> None:
        """Tells the model of a sandbox that has stopped or ended. A server that is down fails the sample instead."""
        if isinstance(error, StoppedError) or await has_ended(self.sandbox, error):
            raise SandboxUnavailableError(str(error)) from None

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        as_user = ["--user", user] if user else []
        command = ["tiffin", "exec", "-it", *as_user, "--workdir", self._container.workdir, self.sandbox.id]
        return SandboxConnection(type="tiffin", command=shlex.join([*command, "--", "bash", "-l"]))


class _Tail:
    """Keeps the end of a stream, up to Inspect's limit."""

    def __init__(self) -> None:
        self._limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        self._kept = bytearray()

    def add(self, text: str) -> None:
        self._kept += text.encode()
        del self._kept[: -self._limit]

    def text(self) -> str:
        return self._kept.decode(errors="ignore")  # The cut may have split the first character.
