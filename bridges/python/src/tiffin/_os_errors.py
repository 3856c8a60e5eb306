"""Gives the SDK's errors the forms that frameworks expect of a file system."""

import errno

from ._async.sandbox import AsyncSandbox
from ._errors import (
    ExistsError,
    InvalidError,
    IsDirError,
    LimitError,
    LostError,
    NotDirError,
    NotEmptyError,
    NotFoundError,
    PermissionDeniedError,
    TiffinError,
)

_ERRNOS: dict[type[TiffinError], int] = {
    ExistsError: errno.EEXIST,
    InvalidError: errno.EINVAL,
    IsDirError: errno.EISDIR,
    LimitError: errno.ENOSPC,
    NotDirError: errno.ENOTDIR,
    NotEmptyError: errno.ENOTEMPTY,
    NotFoundError: errno.ENOENT,
    PermissionDeniedError: errno.EACCES,
}


def os_error(error: TiffinError, path: str) -> Exception:
    """Returns FileNotFoundError or its like for an error about a path, and any other error as it is."""
    number = _ERRNOS.get(type(error))
    return error if number is None else OSError(number, str(error), path)


async def has_ended(sandbox: AsyncSandbox, error: TiffinError) -> bool:
    """Reports whether a call failed because its sandbox has ended. In time, that is "not found" like a file."""
    if not isinstance(error, NotFoundError):
        return isinstance(error, LostError)
    try:
        await sandbox.info()
    except (LostError, NotFoundError):
        return True
    return False
