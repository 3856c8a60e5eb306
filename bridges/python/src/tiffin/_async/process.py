"""A running command, and the stream of its output."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from .._capture import Capture
from .._errors import ProtocolError, UnavailableError
from .._gen import command_pb as pb
from .._twins import aclosing_stream, asleep
from .._types import Chunk, Exit, OnText, Output, Result, TerminalSize
from .._wire import binary, decode
from .handle import AsyncHandle

# How long a stream keeps trying a server that has gone, in seconds.
_PATIENCE = 30.0
_INPUT_CHUNK = 1 << 20

# An opener takes the offset reached, and whether the command has been seen to start.
Opener = Callable[[int, bool], AsyncIterator[pb.ExecResponse | pb.AttachResponse]]


async def follow(open_at: Opener, offset: int = 0) -> AsyncGenerator[Chunk | Exit, None]:
    """Yields a command's output and then its exit, and opens the stream again where it broke."""
    exit, started = None, False
    deadline, pause = None, 0.0
    while exit is None:
        try:
            # Reading past the exit to the end lets the connection serve the next call.
            async with aclosing_stream(open_at(offset, started)) as replies:
                async for reply in replies:
                    event = reply.event.event if reply.event else None
                    started = started or event is not None
                    if event is None or event.field == "output":  # a heartbeat is progress too
                        deadline, pause = None, 0.0
                    if event and event.field == "output":
                        offset = event.value.offset + len(event.value.data)
                        yield Chunk(event.value.offset, event.value.stderr, event.value.data)
                    elif event and event.field == "exit":
                        exit = decode(Exit, event.value)
            if exit is None:
                raise ProtocolError("the server ended a command's output before its exit")
        except UnavailableError:
            deadline = deadline or time.monotonic() + _PATIENCE
            if exit is None and time.monotonic() > deadline:
                raise
            await asleep(pause)
            pause = min(2 * pause + 0.02, 1.0)
    yield exit


async def collect(events: AsyncIterator[Chunk | Exit], on_stdout: OnText | None, on_stderr: OnText | None) -> Result:
    capture = Capture(on_stdout, on_stderr)
    async with aclosing_stream(events):
        while isinstance(event := await anext(events), Chunk):
            capture.add(event)
    return capture.result(event)


class AsyncProcess:
    """A command in a sandbox. It runs on whether or not anyone waits for it."""

    def __init__(self, sandbox: AsyncHandle, id: str, pid: int) -> None:
        self._sandbox, self._rpc = sandbox, sandbox.api.commands
        self.id = id
        """What `commands.get` takes."""
        self.pid = pid
        """The process's number inside the sandbox."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of sandbox {self._sandbox.id}>"

    async def wait(self, *, on_stdout: OnText | None = None, on_stderr: OnText | None = None) -> Result:
        """Waits for the command to end, and returns what the sandbox still has of its output."""
        return await collect(self.attach(), on_stdout, on_stderr)

    def attach(self, offset: int = 0) -> AsyncGenerator[Chunk | Exit, None]:
        """Yields the output from `offset` on, and last the exit. A slow reader slows the command."""
        return follow(
            lambda at, _: self._rpc.attach(
                pb.AttachRequest(sandbox_id=self._sandbox.id, process_id=self.id, offset=at)
            ),
            offset,
        )

    async def output(self, offset: int = 0) -> Output:
        """Returns what the command has written from `offset` on, without waiting."""
        request = pb.GetOutputRequest(sandbox_id=self._sandbox.id, process_id=self.id, offset=offset)
        return decode(Output, await self._rpc.get_output(request))

    async def write(self, data: str | bytes) -> None:
        """Writes to a command that has `open_stdin` or a terminal."""
        data = binary(data)
        for start in range(0, len(data), _INPUT_CHUNK):
            part = data[start : start + _INPUT_CHUNK]
            await self._rpc.write_input(
                pb.WriteInputRequest(sandbox_id=self._sandbox.id, process_id=self.id, data=part)
            )

    async def close_stdin(self) -> None:
        """Ends the command's input."""
        await self._rpc.write_input(pb.WriteInputRequest(sandbox_id=self._sandbox.id, process_id=self.id, close=True))

    async def resize(self, size: TerminalSize) -> None:
        """Changes the size of the command's terminal."""
        wire = pb.TerminalSize(cols=size.cols, rows=size.rows)
        await self._rpc.resize(pb.ResizeRequest(sandbox_id=self._sandbox.id, process_id=self.id, size=wire))

    async def signal(self, signal: str | int) -> None:
        """Signals the command's process group: by a name such as "SIGTERM", or Linux's number."""
        name = getattr(signal, "name", str(signal))  # the signal module's numbers are this system's
        await self._rpc.signal(pb.SignalRequest(sandbox_id=self._sandbox.id, process_id=self.id, signal=name))

    async def kill(self) -> None:
        """Ends the command and all that it started."""
        await self.signal("SIGKILL")
