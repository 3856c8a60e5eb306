"""Resolves symbolic links in a sandbox, with no program of its image."""

import errno
import posixpath

from .._async.files import AsyncFiles
from .._errors import NotDirError, NotFoundError

# As in Linux.
_MAX_LINKS = 40


async def resolve(files: AsyncFiles, path: str) -> str:
    """Is `os.path.realpath` for an absolute path: names that do not exist stay as they are written."""
    resolved, links = "/", 0
    remaining = path.split("/")[::-1]
    while remaining:
        candidate = posixpath.normpath(posixpath.join(resolved, remaining.pop()))
        target = "" if candidate == resolved else await _link_target(files, candidate)
        if not target:
            resolved = candidate
            continue
        links += 1
        if links > _MAX_LINKS:
            raise OSError(errno.ELOOP, "too many levels of symbolic links", path)
        if target.startswith("/"):
            resolved = "/"
        remaining += target.split("/")[::-1]
    return resolved


async def _link_target(files: AsyncFiles, path: str) -> str:
    """Returns where a link points, or nothing for any other path."""
    try:
        return (await files.lstat(path)).link
    except (NotDirError, NotFoundError):
        await files.lstat("/")  # This fails if it is the sandbox that is missing.
        return ""
