"""The values that the SDK takes and returns. Durations are in seconds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from typing import Literal, TypedDict


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds what a workload may use. Zero is the default, or none."""

    memory_bytes: int = 0
    cpus: float = 0
    pids: int = 0
    disk_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Mount:
    """Shows either a path of the server's host or a volume at `target`."""

    target: str
    host_path: str | PathLike[str] = ""
    volume: str = ""
    writable: bool = False


@dataclass(frozen=True, kw_only=True)
class Network:
    """Says where a sandbox may connect. An empty one is nowhere.

    A rule is a name, wildcard, address, CIDR or preset, with an optional port.
    """

    public: bool = False
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()


@dataclass(frozen=True)
class Secret:
    """A variable of the server's, which is added to requests for `hosts`. The sandbox sees a placeholder."""

    name: str
    hosts: Sequence[str]


class Spec(TypedDict, total=False):
    """The options of `Sandbox.create`. The server's configuration bounds them."""

    name: str
    """Works wherever an id does. Lower-case letters and digits, with ".", "_" or "-" between."""
    image: str
    """An image's reference, or a snapshot's id or name."""
    setup: str
    """A script that prepares the image once."""
    setup_files: Sequence[str | PathLike[str]]
    """Files, folders or globs on this machine that `setup` sees. It runs again when they change."""
    workdir: str
    user: str
    env: Mapping[str, str]
    labels: Mapping[str, str]
    mounts: Sequence[Mount]
    limits: Limits
    ttl: float
    """A fixed lifetime. Without it, the sandbox runs while it is used or held, and then stops."""
    no_expiry: bool
    on_expiry: Literal["end", "stop", "pause"]
    """What happens when `ttl` runs out. The default is "end", which deletes the files."""
    idle_timeout: float
    """Stops the sandbox once it has not been in use for this long, even if a handle holds it."""
    keep: float
    """How long it may stay stopped before it ends. The default is 7 days, or for ever if it has a name."""
    keep_forever: bool
    network: Network
    secrets: Sequence[Secret]
    entrypoint: Sequence[str]
    """A program and its arguments, to run in the background from the start."""
    toolchains: bool
    """Adds the toolchains of the server's user to the image "host"."""
    repo: str | PathLike[str]
    """A checkout on this machine, to copy into the working directory."""
    history: bool | int
    """Gives that copy all the repo's history, or so many of its last commits. By default it has one of its own."""


@dataclass(frozen=True)
class Stop:
    """When and why a sandbox stopped."""

    at: datetime
    reason: str
    out_of_memory: bool


@dataclass(frozen=True)
class End:
    """When and why a sandbox ended."""

    id: str
    labels: dict[str, str]
    at: datetime
    reason: str
    killed: bool
    """Says that somebody asked for it."""


@dataclass(frozen=True)
class Info:
    """Describes a sandbox."""

    id: str
    name: str
    backend: str
    image: str
    paused: bool
    stopped: bool
    """A stopped sandbox has its files and no processes. Any call that needs its machine wakes it."""
    last_stop: Stop | None
    keep_until: datetime | None
    """When a stopped sandbox ends unless it is woken."""
    survives_crash: bool
    """Says that the files would outlast a crash or a restart of the host. If not, only a stop keeps them."""
    workdir: str
    user: str
    labels: dict[str, str]
    mounts: list[Mount]
    isolation: Literal["shared-kernel", "vm"]
    limits: Limits | None
    enforced: Limits | None
    """Those of the limits that the workload really cannot exceed."""
    created_at: datetime
    expires_at: datetime | None
    on_expiry: Literal["end", "stop", "pause"]
    auto_renew: bool
    idle_timeout: float | None
    network: Network | None
    network_mode: Literal["transparent", "proxy", ""]
    """Empty for a sandbox that has never had a network."""
    secrets: list[Secret]


@dataclass(frozen=True)
class Metrics:
    """What a sandbox has used, and uses now."""

    cpu_time: float | None
    memory_bytes: int
    processes: int


@dataclass(frozen=True)
class Preview:
    """Where the server offers a port. The URL holds the token; programs may send it in X-Tiffin-Token."""

    url: str = field(repr=False)
    token: str = field(repr=False)


@dataclass(frozen=True)
class TerminalSize:
    """The size of a terminal, in characters."""

    cols: int = 80
    rows: int = 24


class CommandOptions(TypedDict, total=False):
    """The options of `commands.run` and `commands.start`."""

    id: str
    """Names the process. However often a command with one id is sent, it runs once."""
    dir: str
    env: Mapping[str, str]
    user: str
    timeout: float | None
    """When to kill the command and all that it started."""
    stdin: str | bytes
    open_stdin: bool
    """Leaves the input open, for `Process.write`."""
    session: str
    """Names a lasting shell to run the script in."""
    combine_output: bool
    """Sends standard error to standard output, in its true order."""
    terminal: TerminalSize


OnText = Callable[[str], object]


@dataclass(frozen=True)
class Refusal:
    """A lookup or a connection that the network policy stopped."""

    host: str
    """A name or an address, with the port unless only a lookup was tried."""
    reason: str
    rule: str
    """Added to `Network.allow`, it would let this through. Empty if none would."""


@dataclass(frozen=True)
class Exit:
    """How a command ended."""

    exit_code: int
    """As in a shell: 128+n for a signal, 124 for a timeout, 127 for a missing program."""
    signal: str
    timed_out: bool
    out_of_memory: bool
    session_ended: bool
    duration: float
    refusals: list[Refusal]
    """What the network policy has refused since the sandbox's last result. Empty in `commands.list` and `audit`."""


@dataclass(frozen=True)
class Result(Exit):
    """How a command ended, and the first 16 MiB of each stream."""

    stdout: str
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    stdout_dropped: int
    stderr_dropped: int
    missed: int
    """The bytes of output that the sandbox no longer had when they were asked for."""


@dataclass(frozen=True)
class Chunk:
    """Output. If `offset` is past the end of the last chunk, the bytes between were lost."""

    offset: int
    stderr: bool
    data: bytes


@dataclass(frozen=True)
class Output:
    """What a command has written from an offset. `exit` is None while it runs."""

    stdout: bytes
    stderr: bytes
    next_offset: int
    missed: int
    exit: Exit | None


@dataclass(frozen=True)
class ProcessInfo:
    """Describes a command. `exit` is None while it runs."""

    id: str
    pid: int
    args: list[str]
    script: str
    terminal: bool
    started_at: datetime
    exit: Exit | None


@dataclass(frozen=True)
class Event:
    """An entry of the audit trail."""

    time: datetime
    kind: str
    process_id: str
    args: list[str]
    script: str
    exit: Exit | None
    path: str
    user: str
    detail: str
    error: str
    host: str
    refusal: Refusal | None
    network: Network | None
