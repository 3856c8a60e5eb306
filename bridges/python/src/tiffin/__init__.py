"""Self-hosted sandboxes for AI agents.

    from tiffin import Sandbox

    with Sandbox.create() as sb:
        print(sb.commands.run("echo hello").stdout)

AsyncSandbox has the same methods for asyncio, and tiffin.deepagents is a backend for deepagents.
"""

from ._async.client import AsyncClient
from ._async.code import AsyncCode
from ._async.commands import AsyncCommands
from ._async.files import AsyncFiles
from ._async.process import AsyncProcess
from ._async.sandbox import AsyncSandbox
from ._code_types import CellError, ContextInfo, Display, Execution
from ._errors import (
    AmbiguousError,
    ExistsError,
    InvalidError,
    IsDirError,
    LimitError,
    LostError,
    NoMatchError,
    NotDirError,
    NotEmptyError,
    NotFoundError,
    PausedError,
    PermissionDeniedError,
    ProtocolError,
    StoppedError,
    TiffinError,
    TimedOutError,
    UnavailableError,
    UnsupportedError,
)
from ._file_types import (
    Applied,
    AppliedCommit,
    AppliedFile,
    Change,
    DiskUsage,
    FileEvent,
    FileInfo,
    GlobResult,
    Healthcheck,
    Image,
    Match,
    Omission,
    SearchResult,
    Snapshot,
    Usage,
    Volume,
)
from ._sync.client import Client
from ._sync.code import Code
from ._sync.commands import Commands
from ._sync.files import Files
from ._sync.process import Process
from ._sync.sandbox import Sandbox
from ._types import (
    Chunk,
    CommandOptions,
    End,
    Event,
    Exit,
    Info,
    Limits,
    Metrics,
    Mount,
    Network,
    Output,
    Preview,
    ProcessInfo,
    Refusal,
    Result,
    Secret,
    Spec,
    Stop,
    TerminalSize,
)

__all__ = [
    "AmbiguousError",
    "Applied",
    "AppliedCommit",
    "AppliedFile",
    "AsyncClient",
    "AsyncCode",
    "AsyncCommands",
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "CellError",
    "Change",
    "Chunk",
    "Client",
    "Code",
    "CommandOptions",
    "Commands",
    "ContextInfo",
    "DiskUsage",
    "Display",
    "End",
    "Event",
    "Execution",
    "ExistsError",
    "Exit",
    "FileEvent",
    "FileInfo",
    "Files",
    "GlobResult",
    "Healthcheck",
    "Image",
    "Info",
    "InvalidError",
    "IsDirError",
    "LimitError",
    "Limits",
    "LostError",
    "Match",
    "Metrics",
    "Mount",
    "Network",
    "NoMatchError",
    "NotDirError",
    "NotEmptyError",
    "NotFoundError",
    "Omission",
    "Output",
    "PausedError",
    "PermissionDeniedError",
    "Preview",
    "Process",
    "ProcessInfo",
    "ProtocolError",
    "Refusal",
    "Result",
    "Sandbox",
    "SearchResult",
    "Secret",
    "Snapshot",
    "Spec",
    "Stop",
    "StoppedError",
    "TerminalSize",
    "TiffinError",
    "TimedOutError",
    "UnavailableError",
    "UnsupportedError",
    "Usage",
    "Volume",
]
