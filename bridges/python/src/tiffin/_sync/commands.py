# Generated from _async/commands.py by generate.py. DO NOT EDIT.
"""Runs programs in a sandbox."""

import contextlib
from collections.abc import Sequence
from typing import Unpack

from .. import _wire
from .._errors import NotFoundError, TiffinError
from .._gen import command_pb as pb
from .._twins import shield, sleep
from .._types import CommandOptions, OnText, ProcessInfo, Result
from .handle import Handle
from .process import Process, collect, follow


class Commands:
    """Runs programs. A string is a script for the shell, and a list is a program and its arguments."""

    def __init__(self, sandbox: Handle) -> None:
        self._sandbox, self._id, self._rpc = sandbox, sandbox.id, sandbox.api.commands

    def run(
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
            return collect(events, on_stdout, on_stderr)
        except TiffinError:
            raise
        except BaseException:
            # A second cancellation, which anyio always sends, must not spare the command.
            shield(lambda: self._abandon(wire.id))
            raise

    def start(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> Process:
        """Starts a command in the background."""
        reply = self._rpc.start(pb.StartRequest(sandbox_id=self._id, command=_wire.command(command, options)))
        return Process(self._sandbox, reply.process_id, reply.pid)

    def get(self, process_id: str) -> Process:
        """Returns a command that anyone started."""
        reply = self._rpc.get_process(pb.GetProcessRequest(sandbox_id=self._id, process_id=process_id))
        return Process(self._sandbox, process_id, reply.pid)

    def list(self) -> list[ProcessInfo]:
        """Returns the commands that run, and the last 256 that ended."""
        reply = self._rpc.list_processes(pb.ListProcessesRequest(sandbox_id=self._id))
        return [_wire.decode(ProcessInfo, process) for process in reply.processes]

    def end_session(self, session: str) -> None:
        """Kills a lasting shell."""
        self._rpc.end_session(pb.EndSessionRequest(sandbox_id=self._id, session=session))

    def _abandon(self, process_id: str) -> None:
        """Kills a command whose caller has left, and whose start may still be on its way."""
        request = pb.SignalRequest(sandbox_id=self._id, process_id=process_id)
        with contextlib.suppress(TiffinError):
            for pause in (0, 0.05, 0.2, 0.75):
                sleep(pause)
                with contextlib.suppress(NotFoundError):
                    self._rpc.signal(request, timeout_ms=30_000)
                    return
