"""deepagents' sandbox protocol, on the guest's own file operations."""

import asyncio
import posixpath
import secrets
import warnings
from collections.abc import Mapping
from typing import Self, Unpack

from deepagents.backends import protocol
from wcmatch import glob as wcglob

from .. import _errors as errors
from .._file_types import FileInfo
from .._sync.client import Client
from .._sync.sandbox import Sandbox
from .._types import Spec
from ._read import read

# The errors that a model can act on. The others, a lost sandbox for one, end the run.
_FIXABLE: dict[type[errors.TiffinError], str] = {
    errors.NotFoundError: "file_not_found",
    errors.PermissionDeniedError: "permission_denied",
    errors.IsDirError: "is_directory",
    errors.NotDirError: "invalid_path",
    errors.InvalidError: "invalid_path",
    errors.ExistsError: "already_exists",
    errors.NotEmptyError: "not_empty",
    errors.LimitError: "limit_exceeded",
    errors.NoMatchError: "string not found",
    errors.AmbiguousError: "multiple occurrences",
}
_Fixable = tuple(_FIXABLE)
_MAX_FOUND = 100_000
_MAX_DOWNLOAD = 1 << 30


def _oldest(labels: Mapping[str, str], client: Client | None) -> str | None:
    """Returns the id of the oldest sandbox that has some labels, even a stopped one."""
    if not labels:
        raise errors.InvalidError("no labels would match any sandbox: give at least one")
    found = Sandbox.list(labels, all=True, client=client)
    return found[0].id if found else None


def _reason_for_loss(labels: Mapping[str, str], client: Client | None) -> str:
    """Returns why the last sandbox that had some labels ended, unless it was killed or there was none."""
    ends = (client or Client()).list_ended(labels)
    return ends[-1].reason if ends and not ends[-1].killed else ""


class TiffinBackend(protocol.SandboxBackendProtocol):
    """Gives a deepagents agent a sandbox. Only `execute` needs anything of the image: a shell.

    `timeout` is for the commands that the model gives none, in seconds; 0 is no limit.
    The end of a `with` block does to the sandbox what its own does.
    """

    def __init__(self, sandbox: Sandbox, *, timeout: float = 600) -> None:
        self.sandbox = sandbox
        self._files, self._timeout = sandbox.files, timeout
        # What the model has yet to be told, with the next command's output.
        self._notice = ""

    @classmethod
    def create(cls, *, client: Client | None = None, timeout: float = 600, **spec: Unpack[Spec]) -> Self:
        """Returns a backend with a new sandbox."""
        return cls(Sandbox.create(client=client, **spec), timeout=timeout)

    @classmethod
    def connect(cls, sandbox: str | Mapping[str, str], *, client: Client | None = None, timeout: float = 600) -> Self:
        """Returns a backend for the sandbox with an id or a name, or for the oldest that has some labels."""
        if not isinstance(sandbox, str):
            found = _oldest(sandbox, client)
            if found is None:
                reason = _reason_for_loss(sandbox, client)
                ending = f": the last one ended ({reason})" if reason else ""
                raise errors.NotFoundError(f"no sandbox has the labels {dict(sandbox)}{ending}")
            sandbox = found
        return cls(Sandbox.connect(sandbox, client=client), timeout=timeout)

    @classmethod
    def find_or_create(cls, *, client: Client | None = None, timeout: float = 600, **spec: Unpack[Spec]) -> Self:
        """Returns a backend for the oldest sandbox with the spec's labels, or for a new one that is kept until killed.

        Either outlives a `with` block. If an earlier one has ended unasked, the program gets
        a warning and the model is told.
        """
        labels = spec.get("labels", {})
        found = _oldest(labels, client)
        if found is not None:
            return cls.connect(found, client=client, timeout=timeout)

        reason = _reason_for_loss(labels, client)
        spec.setdefault("keep_forever", "keep" not in spec)
        made = Sandbox.create(client=client, **spec)
        made.close()
        oldest = _oldest(labels, client) or made.id  # Another program may have been quicker.
        if oldest != made.id:
            made.kill()
        backend = cls.connect(oldest, client=client, timeout=timeout)
        if reason:
            loss = f"This is a new, empty sandbox: the earlier one ended with its files ({reason})."
            warnings.warn(f"{loss} Its labels were {dict(labels)}.", stacklevel=2)
            backend._notice = f"\n{loss}"
        return backend

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.sandbox.__exit__(*exc_info)

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        return self._execute(command, timeout, "")

    async def aexecute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        process_id = secrets.token_hex(12)
        try:
            return await asyncio.to_thread(self._execute, command, timeout, process_id)
        except asyncio.CancelledError:  # which stops neither the thread nor the command
            await asyncio.to_thread(self.sandbox.commands._abandon, process_id)
            raise

    def _execute(self, command: str, timeout: float | None, process_id: str) -> protocol.ExecuteResponse:
        timeout = self._timeout if timeout is None else timeout
        try:
            result = self.sandbox.commands.run(command, id=process_id, timeout=timeout or None, combine_output=True)
        except (errors.InvalidError, errors.LimitError, errors.UnsupportedError) as error:
            return protocol.ExecuteResponse(f"Error: {error}", exit_code=126)
        except errors.StoppedError as error:
            return protocol.ExecuteResponse(f"Error: {error}. The next command wakes it.", exit_code=None)
        output = result.stdout + result.stderr + self._notice
        self._notice = ""
        if result.timed_out:
            output += f"\nError: killed after {timeout:g} seconds. Give a longer timeout, or run it in the background."
        if result.out_of_memory:
            output += "\nError: the sandbox ran out of memory, and a process was killed."
        for refusal in result.refusals[:5]:
            output += f"\nThe network policy refused {refusal.host}: {refusal.reason}. Only the user can change it."
        return protocol.ExecuteResponse(output, result.exit_code, truncated=result.stdout_dropped + result.missed > 0)

    def ls(self, path: str) -> protocol.LsResult:
        try:
            return protocol.LsResult(entries=[_entry(file) for file in self._files.list(path)])
        except _Fixable as error:
            return protocol.LsResult(error=_explain(error))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        try:
            return read(self._files, file_path, offset, limit)
        except _Fixable as error:
            return protocol.ReadResult(error=_explain(error))

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        try:
            self._files.write(file_path, content.encode(errors="replace"))
        except _Fixable as error:
            return protocol.WriteResult(error=_explain(error))
        return protocol.WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> protocol.EditResult:
        try:
            count = self._files.edit(file_path, old_string, new_string, replace_all=replace_all)
        except _Fixable as error:
            return protocol.EditResult(error=_explain(error))
        return protocol.EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        try:
            self._files.lstat(file_path)  # since removing what is missing is no error
            self._files.remove_all(file_path)
        except _Fixable as error:
            return protocol.DeleteResult(error=_explain(error))
        return protocol.DeleteResult(path=file_path)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        limit = _MAX_FOUND if max_count is None else min(max(max_count, 0), _MAX_FOUND)
        try:
            found = self._files.search(
                pattern, path=path or "", include=_rooted(glob) if glob else "", literal=True, limit=max(limit, 1)
            )
        except _Fixable as error:
            return protocol.GrepResult(error=_explain(error))
        matches = [protocol.GrepMatch(path=m.path, line=m.line, text=m.text) for m in found.matches[:limit]]
        return protocol.GrepResult(matches=matches, truncated=found.truncated or len(found.matches) > limit)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        if ".." in pattern.split("/"):
            return protocol.GlobResult(
                error=f"Error: the pattern {pattern!r} leaves its folder: change the path instead"
            )
        root = posixpath.normpath(posixpath.join(self.sandbox.workdir, path or ""))
        pattern = pattern.removeprefix("./")
        try:
            found = self._files.glob(
                pattern.lstrip("/") if "/" in pattern else f"**/{pattern}", dir=root, limit=_MAX_FOUND
            )
        except _Fixable as error:
            return protocol.GlobResult(error=_explain(error))
        # The guest also finds folders and hidden names, which deepagents' rules leave out.
        matcher = wcglob.compile(pattern.lstrip("/"), flags=wcglob.BRACE | wcglob.GLOBSTAR | wcglob.FORCEUNIX)
        matches = [
            _entry(file)
            for file in found.files
            if file.type == "file"
            and matcher.match(posixpath.relpath(file.path, root) if "/" in pattern else file.name)
        ]
        return protocol.GlobResult(matches=matches, truncated=found.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [self._upload(path, data) for path, data in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, data: bytes) -> protocol.FileUploadResponse:
        try:
            self._files.write(_absolute(path), data)
        except _Fixable as error:
            return protocol.FileUploadResponse(path, error=_FIXABLE[type(error)])
        return protocol.FileUploadResponse(path)

    def _download(self, path: str) -> protocol.FileDownloadResponse:
        try:
            content = self._files.read(_absolute(path), length=_MAX_DOWNLOAD + 1)
        except _Fixable as error:
            return protocol.FileDownloadResponse(path, error=_FIXABLE[type(error)])
        if len(content) > _MAX_DOWNLOAD:
            return protocol.FileDownloadResponse(path, error=_FIXABLE[errors.LimitError])
        return protocol.FileDownloadResponse(path, content)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise errors.InvalidError(f"{path!r} is not absolute")
    return path


def _rooted(glob: str) -> str:
    """Returns deepagents' file filter as the guest takes it. A leading slash ties it to the searched folder."""
    if glob.startswith("/") and "/" not in (name := glob.lstrip("/")):
        return f"{{{name},{name}/}}"  # the slash makes it match by path, and no file's path ends in one
    return glob.lstrip("/").removeprefix("./")


def _explain(error: errors.TiffinError) -> str:
    return f"Error: {error}" if isinstance(error, errors.InvalidError) else f"Error ({_FIXABLE[type(error)]}): {error}"


def _entry(file: FileInfo) -> protocol.FileInfo:
    entry = protocol.FileInfo(path=file.path, is_dir=file.is_dir, size=file.size)
    if file.modified_at:
        entry["modified_at"] = file.modified_at.isoformat()
    return entry
