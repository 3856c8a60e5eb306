"""Copies files between this machine and a sandbox, as `docker cp` does."""

import asyncio
import contextlib
import io
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Buffer, Iterator
from pathlib import Path
from typing import IO

from harbor.environments.tar_transfer import extract_dir

from .._async.files import AsyncFiles
from .._errors import LimitError, NotFoundError

# The most that one download may write on this machine. A sparse file costs the sandbox nothing.
_MAX_DOWNLOAD = 10 << 30


async def upload_file(files: AsyncFiles, source: Path, target: str) -> None:
    """Copies a file with its mode. If the target is a folder, the file goes into it."""
    is_folder = target.endswith("/")
    with contextlib.suppress(NotFoundError):
        is_folder = is_folder or (await files.stat(target)).is_dir
    if is_folder:
        target = posixpath.join(target, source.name)
    with source.open("rb") as data:
        await files.write(target, data, mode=source.stat().st_mode & 0o777)


async def upload_dir(files: AsyncFiles, source: Path, target: str) -> None:
    """Copies the contents of a folder. Symbolic links stay links."""
    with tempfile.TemporaryFile() as archive:
        await asyncio.to_thread(_pack, source, archive)
        archive.seek(0)
        await files.mkdir(target)
        await _remove_replaced_files(files, source, target)
        await files.write_archive(target, archive)


async def _remove_replaced_files(files: AsyncFiles, source: Path, target: str) -> None:
    """Removes the files that an upload replaces. Unpacking would write through a link, and fail at a pipe."""
    names = {child.name for child in source.iterdir()}
    for entry in await files.list(target):
        if entry.name not in names:
            continue
        child, path = source / entry.name, posixpath.join(target, entry.name)
        if child.is_dir() and not child.is_symlink():
            # A link to a folder stays, since images rely on those, such as /bin.
            await _remove_replaced_files(files, child, path)
        elif not entry.is_dir:
            await files.remove(path)


def _pack(source: Path, out: IO[bytes]) -> None:
    def without_hard_link(member: tarfile.TarInfo) -> tarfile.TarInfo:
        if member.islnk():
            member.type, member.linkname = tarfile.REGTYPE, ""
            member.size = (source / member.name).stat().st_size
        return member

    with tarfile.open(fileobj=out, mode="w") as archive:
        for child in sorted(source.iterdir()):
            archive.add(child, child.name, filter=without_hard_link)


async def download_file(files: AsyncFiles, source: str, target: Path) -> None:
    """Copies a file with its mode. If the sandbox fails to send it, the target stays as it was."""
    info = await files.stat(source)
    with _spool(source) as spool:
        async with contextlib.aclosing(files.stream(source)) as chunks:
            async for chunk in chunks:
                spool.write(chunk)
        spool.seek(0)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as out:
            await asyncio.to_thread(shutil.copyfileobj, spool, out)
    # As in a folder's download, the owner can always read and write the file, and nobody else can write it.
    target.chmod(info.mode & 0o755 | 0o600)


async def download_dir(files: AsyncFiles, source: str, target: Path) -> list[str]:
    """Copies the contents of a folder, and says why it left out any, such as a link that leads outside."""
    with _spool(source) as spool:
        await files.read_archive(source, spool)
        spool.seek(0)
        return await asyncio.to_thread(extract_dir, spool, target)


class _Spool(io.BufferedRandom):
    """A file that holds one download, and refuses to grow past the limit."""

    def __init__(self, file: io.FileIO, source: str) -> None:
        super().__init__(file)
        self._source = source

    def write(self, data: Buffer, /) -> int:
        if self.tell() > _MAX_DOWNLOAD:
            raise LimitError(f"cannot download {self._source}: it is larger than {_MAX_DOWNLOAD >> 30} GiB")
        return super().write(data)


@contextlib.contextmanager
def _spool(source: str) -> Iterator[_Spool]:
    with tempfile.TemporaryDirectory() as folder, _Spool(io.FileIO(Path(folder, "download"), "w+"), source) as spool:
        yield spool
