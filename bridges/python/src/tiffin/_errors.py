"""The classes of error, which are those of the Go package core."""

from typing import ClassVar

from connectrpc.code import Code
from connectrpc.errors import ConnectError

from ._gen.error_pb import ErrorDetail


class TiffinError(Exception):
    """The base of every error here. A command that ran and failed is a result, and no error."""

    code: ClassVar[str] = ""
    """The name of the class on the wire."""


class NotFoundError(TiffinError):
    """A sandbox, file, process, image or user that does not exist."""

    code = "not_found"


class ExistsError(TiffinError):
    """A name that is taken."""

    code = "exists"


class PermissionDeniedError(TiffinError):
    """Something that the acting user or the API key may not do."""

    code = "permission"


class InvalidError(TiffinError):
    """An argument that makes no sense. The message names it."""

    code = "invalid"


class UnsupportedError(TiffinError):
    """Something that this backend, machine or image cannot do."""

    code = "unsupported"


class UnavailableError(TiffinError):
    """A server, backend or guest that does not answer now. The call may have taken effect."""

    code = "unavailable"


class LostError(TiffinError):
    """A sandbox that has ended, and its files and processes with it."""

    code = "lost"


class PausedError(TiffinError):
    """A command refused because the sandbox is paused."""

    code = "paused"


class LimitError(TiffinError):
    """A full disk, a full process table or something too large."""

    code = "limit"


class ProtocolError(TiffinError):
    """A guest or server that sent something impossible."""

    code = "protocol"


class IsDirError(TiffinError):
    """A folder where a file was expected."""

    code = "is_dir"


class NotDirError(TiffinError):
    """A file where a folder was expected."""

    code = "not_dir"


class NotEmptyError(TiffinError):
    """A folder that still has entries."""

    code = "not_empty"


class NoMatchError(TiffinError):
    """An edit whose old text is not in the file."""

    code = "no_match"


class AmbiguousError(TiffinError):
    """An edit whose old text is in the file more than once."""

    code = "ambiguous"


class TimedOutError(TiffinError, TimeoutError):
    """A wait that reached its timeout. A command or cell that does is a result instead."""


_BY_CLASS = {cls.code: cls for cls in TiffinError.__subclasses__() if cls.code}
# For errors with no class, such as those of a proxy.
_BY_STATUS: dict[Code, type[TiffinError]] = {
    Code.DEADLINE_EXCEEDED: TimedOutError,
    Code.INVALID_ARGUMENT: InvalidError,
    Code.PERMISSION_DENIED: PermissionDeniedError,
    Code.RESOURCE_EXHAUSTED: LimitError,
    Code.UNIMPLEMENTED: UnsupportedError,
}


def translate(error: ConnectError, url: str) -> BaseException:
    """Returns what to raise in place of an error of the Connect client."""
    cause = error.__cause__
    if cause is not None and not isinstance(cause, Exception):
        return cause  # asyncio's cancellation, which must arrive as itself
    if isinstance(cause, TypeError | ValueError | OverflowError) and not isinstance(cause, OSError):
        return InvalidError(f"cannot encode the request: {cause}")
    if error.code is Code.UNAUTHENTICATED:
        return PermissionDeniedError(f"{url} refused the API key: set TIFFIN_API_KEY to one of its keys")
    for detail in error.details:
        if detail.type_name == "tiffin.v1.ErrorDetail" and (value := detail.value(ErrorDetail)):
            return _BY_CLASS.get(value.code, TiffinError)(error.message)
    if cause is not None or error.code is Code.UNAVAILABLE or _cut_short(error):
        return UnavailableError(f"no answer from {url}, where `tiffin serve` should be running: {error.message}")
    return _BY_STATUS.get(error.code, TiffinError)(error.message)


def _cut_short(error: ConnectError) -> bool:
    return error.message.startswith("protocol error:")
