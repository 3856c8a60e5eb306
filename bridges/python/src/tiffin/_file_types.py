"""The values that describe files, snapshots and volumes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class FileInfo:
    """Describes a file. `path` is absolute, and `link` is where a symbolic link points."""

    path: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified_at: datetime | None
    uid: int
    gid: int
    link: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_dir(self) -> bool:
        return self.type == "directory"


@dataclass(frozen=True)
class GlobResult:
    """What a glob found. `truncated` says that there was more."""

    files: list[FileInfo]
    truncated: bool


@dataclass(frozen=True)
class Match:
    """A line that a search found, counted from 1."""

    path: str
    line: int
    text: str


@dataclass(frozen=True)
class SearchResult:
    """What a search found. `truncated` says that there was more."""

    matches: list[Match]
    truncated: bool


@dataclass(frozen=True)
class FileEvent:
    """A change in a watched folder. "overflow" says that events were lost."""

    op: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    path: str


@dataclass(frozen=True)
class Change:
    """A difference from the files that a sandbox began with."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    directory: bool
    mode: int


@dataclass(frozen=True)
class Snapshot:
    """The saved files of a sandbox."""

    id: str
    name: str
    sandbox_id: str
    image: str
    size_bytes: int
    created_at: datetime
    backend: str
    workdir: str
    user: str


@dataclass(frozen=True)
class Healthcheck:
    """A Dockerfile's HEALTHCHECK. What that leaves out is zero."""

    test: list[str]
    """Has "CMD" and a program with its arguments, "CMD-SHELL" and a script, or "NONE"."""
    interval: float
    timeout: float
    start_period: float
    retries: int


@dataclass(frozen=True)
class Image:
    """The settings of an image. No sandbox runs its entrypoint, command or health check unasked."""

    entrypoint: list[str]
    cmd: list[str]
    workdir: str
    """Empty if the image names none."""
    healthcheck: Healthcheck | None


@dataclass(frozen=True)
class Volume:
    """A folder that outlives sandboxes."""

    name: str
    created_at: datetime | None


@dataclass(frozen=True)
class Usage:
    """The disk space that one thing takes."""

    kind: Literal["sandbox", "snapshot", "setup", "volume", "trail"]
    id: str
    """That of the snapshot, or of the sandbox that the files or the trail belong to."""
    name: str
    size_bytes: int
    incomplete: bool
    """Says that the size leaves out what the backend cannot measure."""
    unused: bool
    """Says that `Client.prune` would delete it."""


@dataclass(frozen=True)
class DiskUsage:
    """What an API key stores, largest first. A quota of zero is none."""

    items: list[Usage]
    used_bytes: int
    quota_bytes: int


@dataclass(frozen=True)
class AppliedFile:
    """A file that `apply` changed. `merged` says that it had been changed at home too."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    merged: bool
    has_markers: bool


@dataclass(frozen=True)
class AppliedCommit:
    """A commit that `apply` made. In a dry run it has no id."""

    id: str
    subject: str


@dataclass(frozen=True)
class Omission:
    """Work that did not come home, or not as a commit. `path` is empty for whole commits."""

    path: str
    reason: str


@dataclass(frozen=True)
class Applied:
    """What `apply` did. Each path begins at `dir`."""

    dir: str
    files: list[AppliedFile]
    commits: list[AppliedCommit]
    left_out: list[Omission]
    ignored: int
    """Counts the new files that git ignores, or that are in a virtual environment."""
