"""Gathers a command's output into its result."""

import codecs

from ._types import Chunk, Exit, OnText, Result

_KEPT = 16 << 20


class _Stream:
    def __init__(self, on_text: OnText | None) -> None:
        self.kept = bytearray()
        self.dropped = 0
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes, *, final: bool = False) -> None:
        room = _KEPT - len(self.kept)
        self.kept += data[:room]
        self.dropped += max(0, len(data) - room)
        if self._on_text and (text := self._decoder.decode(data, final)):
            self._on_text(text)


class Capture:
    """Keeps the start of each stream, and gives all of it to the callbacks in whole characters."""

    def __init__(self, on_stdout: OnText | None, on_stderr: OnText | None) -> None:
        self._stdout, self._stderr = _Stream(on_stdout), _Stream(on_stderr)
        self._offset = self._missed = 0

    def add(self, chunk: Chunk) -> None:
        self._missed += chunk.offset - self._offset
        self._offset = chunk.offset + len(chunk.data)
        (self._stderr if chunk.stderr else self._stdout).add(chunk.data)

    def result(self, exit: Exit) -> Result:
        for stream in (self._stdout, self._stderr):
            stream.add(b"", final=True)
        return Result(
            **vars(exit),
            stdout=self._stdout.kept.decode(errors="replace"),
            stderr=self._stderr.kept.decode(errors="replace"),
            stdout_bytes=bytes(self._stdout.kept),
            stderr_bytes=bytes(self._stderr.kept),
            stdout_dropped=self._stdout.dropped,
            stderr_dropped=self._stderr.dropped,
            missed=self._missed,
        )
