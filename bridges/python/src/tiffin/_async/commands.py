"""Runs programs in a sandbox."""

import contextlib
from collections.abc import Sequence
from typing import Unpack

from .. import _wire
from .._errors import NotFoundError, TiffinError
from .._gen import command_pb as pb
from .._twins import ashield, asleep
from .._types import CommandOptions, OnText, ProcessInfo, Result
from .handle import AsyncHandle
from .process import AsyncProcess, collect, follow


class AsyncCommands:
    """Runs programs. A string is a script for the shell, and a list is a program and its arguments."""

    def __init__(self, sandbox: AsyncHandle) -> None:
        self._sandbox, self._id, self._rpc = sandbox, sandbox.id, sandbox.api.commands

    async def run(
        self,
        command: str | Sequence[str],
        *,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[CommandOptions],
    ) -> Result:
        """Runs a command to its end. One that fails or times out is a result, and no error.

        It runs once, even across a dropped connection or a restart of the server. If
        the call is cancelled or interrupted, or a callback raises, it is killed.
        """
        wire = _wire.command(command, options)
        events = follow(
            lambda at, started: self._rpc.exec(
                pb.ExecRequest(sandbox_id=self._id, command=wire, offset=at, resume=started)
            )
        )
        try:
            return await collect(events, on_stdout, on_stderr)
        except TiffinError:
            raise
        except BaseException:
            # A second cancellation, which anyio always sends, must not spare the command.
            await ashield(lambda: self._abandon(wire.id))
            raise

    async def start(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> AsyncProcess:
        """Starts a command in the background."""
        reply = await self._rpc.start(pb.StartRequest(sandbox_id=self._id, command=_wire.command(command, options)))
        return AsyncProcess(self._sandbox, reply.process_id, reply.pid)

    async def get(self, process_id: str) -> AsyncProcess:
        """Returns a command that anyone started."""
        reply = await self._rpc.get_process(pb.GetProcessRequest(sandbox_id=self._id, process_id=process_id))
        return AsyncProcess(self._sandbox, process_id, reply.pid)

    async def list(self) -> list[ProcessInfo]:
        """Returns the commands that run, and the last 256 that ended."""
        reply = await self._rpc.list_processes(pb.ListProcessesRequest(sandbox_id=self._id))
        return [_wire.decode(ProcessInfo, process) for process in reply.processes]

    async def end_session(self, session: str) -> None:
        """Kills a lasting shell."""
        await self._rpc.end_session(pb.EndSessionRequest(sandbox_id=self._id, session=session))

    async def _abandon(self, process_id: str) -> None:
        """Kills a command whose caller has left, and whose start may still be on its way."""
        request = pb.SignalRequest(sandbox_id=self._id, process_id=process_id)
        with contextlib.suppress(TiffinError):
            for pause in (0, 0.05, 0.2, 0.75):
                await asleep(pause)
                with contextlib.suppress(NotFoundError):
                    await self._rpc.signal(request, timeout_ms=30_000)
                    return
