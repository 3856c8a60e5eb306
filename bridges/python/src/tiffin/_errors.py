"""The classes of error, which are those of the Go package core."""

from collections.abc import Sequence
from typing import ClassVar

from connectrpc.code import Code
from connectrpc.errors import ConnectError

from ._gen.error_pb import ErrorDetail


class TiffinError(Exception):
    """The base of every error here. A command that ran and failed is a result, and no error."""

    code: ClassVar[str] = ""
    """The name of the class on the wire."""

    def __init__(
        self, message: str = "", *, field: str = "", reason: str = "", hint: str = "", out_of_memory: bool = False
    ) -> None:
        super().__init__(message)
        self.field = field
        """The option at fault, such as "limits.memory_bytes" or "mounts[1].target". It may be empty."""
        self.reason = reason or message
        """What is wrong, without the field and the hint."""
        self.hint = hint
        """What to do about it. It may be empty."""
        self.out_of_memory = out_of_memory
        """Says that the sandbox has stopped or is lost because it ran out of memory."""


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
    """An argument that makes no sense. `field` or the message names it."""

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


class StoppedError(TiffinError):
    """A call that was cut short because the sandbox stopped. Its files are kept, and the next call wakes it."""

    code = "stopped"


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
# These serve for errors that come with no class, such as those of a proxy.
_BY_STATUS: dict[Code, type[TiffinError]] = {
    Code.DEADLINE_EXCEEDED: TimedOutError,
    Code.INVALID_ARGUMENT: InvalidError,
    Code.PERMISSION_DENIED: PermissionDeniedError,
    Code.RESOURCE_EXHAUSTED: LimitError,
    Code.UNIMPLEMENTED: UnsupportedError,
}


def invalid_option(field: str, reason: str, hint: str) -> InvalidError:
    """Returns the error for an option that the SDK itself refuses."""
    return InvalidError(f"{field}: {reason}: {hint}", field=field, reason=reason, hint=hint)


def translate(error: ConnectError, url: str) -> BaseException:
    """Returns what to raise in place of an error of the Connect client."""
    cause = error.__cause__
    if cause is not None and not isinstance(cause, Exception):
        return cause  # This is asyncio's cancellation, which must arrive as itself.
    if isinstance(cause, TypeError | ValueError | OverflowError) and not isinstance(cause, OSError):
        return InvalidError(f"cannot encode the request: {cause}")
    if error.code is Code.UNAUTHENTICATED:
        return PermissionDeniedError(f"{url} refused the API key: set TIFFIN_API_KEY to one of its keys")

    fallback_class = _BY_STATUS.get(error.code, TiffinError)
    details = _details_of(error)
    if details:
        main = details[0]
        error_class = _BY_CLASS.get(main.code, fallback_class)
        return error_class(
            _reword(error.message, details),
            field=option_name(main.field),
            reason=_reword(main.reason, details[1:]),
            hint=main.hint,
            out_of_memory=main.out_of_memory,
        )
    if cause is not None or error.code is Code.UNAVAILABLE or _is_cut_short(error):
        return UnavailableError(f"no answer from {url}, where `tiffin serve` should be running: {error.message}")
    return fallback_class(error.message)


def option_name(path: str) -> str:
    """Returns the SDK's name for a field of a request. Only those of a command differ from the API's."""
    for field in ("command.args", "command.script"):
        if path.startswith(field):
            return "command" + path.removeprefix(field)
    return path.removeprefix("command.")


def _details_of(error: ConnectError) -> list[ErrorDetail]:
    values = (detail.value(ErrorDetail) for detail in error.details if detail.type_name == "tiffin.v1.ErrorDetail")
    return [value for value in values if value is not None]


def _reword(text: str, details: Sequence[ErrorDetail]) -> str:
    """Puts the SDK's name for each detail's field in place of the API's. The text has it just before the reason."""
    for detail in details:
        if detail.field:
            text = text.replace(f"{detail.field}: {detail.reason}", f"{option_name(detail.field)}: {detail.reason}", 1)
    return text


def _is_cut_short(error: ConnectError) -> bool:
    """Reports whether a response ended too soon. The Connect client tells that only by its message."""
    return error.message.startswith("protocol error:")
