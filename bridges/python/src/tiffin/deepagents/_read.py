"""Reads a window of a file's lines, and fetches little more than the window needs."""

import base64
import codecs
import itertools
import mimetypes
from collections.abc import Iterable, Iterator
from contextlib import closing

from deepagents.backends.protocol import FileData, ReadResult

from .. import Files

# The most that one read returns, as in deepagents' own sandbox backends.
_MAX_RESULT = 500 * 1024
# How far past a window lines are counted, and how far into a file one is looked for.
_MAX_COUNTED = 1 << 20
_MAX_SCANNED = 256 << 20


def read(files: Files, path: str, offset: int, limit: int) -> ReadResult:
    with closing(files.stream(path)) as stream:
        head = next(stream, b"")
        chunks = itertools.chain([head], stream)
        if _is_binary(path, head):
            return _read_binary(path, chunks)
        if not head:
            return ReadResult(file_data=_text(""))
        if limit <= 0:
            return ReadResult(file_data=_text(""), no_lines_requested=True)
        return _read_lines(path, chunks, max(offset, 0), limit)


def _is_binary(path: str, head: bytes) -> bool:
    # The built-in table, since the system's may take ".ts" for video.
    media = _MEDIA.guess_type("file." + path.rpartition(".")[2])[0] or ""
    if media.startswith(("image/", "audio/", "video/", "application/pdf")) and "svg" not in media:
        return True
    return b"\0" in head[:8192]


_MEDIA = mimetypes.MimeTypes()


def _read_binary(path: str, chunks: Iterable[bytes]) -> ReadResult:
    data = b""
    for chunk in chunks:
        data += chunk
        if len(data) > _MAX_RESULT:
            return ReadResult(error=f"File '{path}': Binary file exceeds maximum preview size of {_MAX_RESULT} bytes")
    return ReadResult(file_data=FileData(content=base64.b64encode(data).decode(), encoding="base64"))


def _read_lines(path: str, chunks: Iterable[bytes], offset: int, limit: int) -> ReadResult:
    window: list[bytes] = []
    room, count, cut = _MAX_RESULT, 0, False
    scanned, stop = 0, _MAX_SCANNED
    for line, size in _lines(chunks):
        scanned += size
        if line is not None:
            count += 1
            if count > offset and len(window) < limit and room > 0:
                room -= len(line) + 1
                if room >= 0 or not window:  # a line that does not fit begins the next window
                    window.append(line)
                    cut = len(line) >= _MAX_RESULT
                    stop = scanned + _MAX_COUNTED
        if scanned > stop:
            break
    total = count if scanned <= stop else None
    if not window:
        if total is None:
            return ReadResult(error=f"File '{path}': line {offset + 1} is too far in: use a command such as sed")
        return ReadResult(error=f"File '{path}': Line offset {offset} exceeds file length ({total} lines)")

    content = b"\n".join(window).removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if cut:
        content += f" [The line was truncated at {_MAX_RESULT} bytes.]"
    end = offset + len(window)
    return ReadResult(
        file_data=_text(content),
        total_lines=total,
        start_line=offset + 1,
        end_line=end,
        next_offset=None if end == total else end,
    )


def _lines(chunks: Iterable[bytes]) -> Iterator[tuple[bytes | None, int]]:
    """Yields the start of each line, or None for a piece of an unfinished one, and the bytes consumed.

    Only LF ends a line, so the numbers agree with a search's, and an edit matches what is shown.
    """
    start = b""
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            yield (start + piece)[:_MAX_RESULT].removesuffix(b"\r"), len(piece) + 1
            start = b""
        start = (start + rest)[:_MAX_RESULT]
        yield None, len(rest)
    if start:
        yield start, 0


def _text(content: str) -> FileData:
    return FileData(content=content, encoding="utf-8")
