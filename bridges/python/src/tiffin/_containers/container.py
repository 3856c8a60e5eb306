"""Starts a sandbox as Docker would start a container."""

import asyncio
import contextlib
import posixpath
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

from .._async.client import AsyncClient
from .._async.process import AsyncProcess
from .._async.sandbox import AsyncSandbox
from .._errors import TiffinError
from .._file_types import Healthcheck, Image
from .._types import Chunk, Limits, Mount, Network, Spec
from .service import Build, Service, open_network

# The exit code of a command that could not be started, as in a shell and in Docker.
CANNOT_START = 126

# The commands by which tasks keep a container running. A sandbox needs none.
_IDLE_SCRIPTS = ("sleep infinity", "tail -f /dev/null")
# An entrypoint gets this in place of one, so that we see when it has done its work.
_READY = "tiffin-entrypoint-is-done"
_ANNOUNCE = ("sh", "-c", f"echo {_READY}; exec sleep infinity")
# How long a main process gets before the task begins, in seconds, if it gives no sign of being
# ready. Tasks rely on the second or two that Compose takes to run their first command.
_HEAD_START = 3.0
# Docker's defaults for a health check.
_HEALTH_SECONDS, _HEALTH_RETRIES = 30.0, 3
_HEALTH_POLL = 0.2
# What a sandbox gets unless it asks for more.
_DEFAULT_MEMORY = 2 << 30
# How much of a failed program's output an error shows.
_SHOWN = 2000

_build_locks: weakref.WeakValueDictionary[Build, asyncio.Lock] = weakref.WeakValueDictionary()
# The event loop refers to its tasks only weakly, so this holds those that nobody awaits.
_cleanups: set[asyncio.Task[None]] = set()


class StartError(RuntimeError):
    """A container whose main process failed, or that did not become healthy."""


@dataclass(frozen=True)
class Container:
    """A sandbox that runs a service."""

    sandbox: AsyncSandbox
    workdir: str

    def path(self, path: str | None) -> str:
        """Returns a path, which may begin at the working directory, from the root."""
        return posixpath.join(self.workdir, path) if path else self.workdir


def build_lock(build: Build) -> asyncio.Lock:
    """Returns the lock to hold for a build, so that of several that are alike only the first runs the steps."""
    return _build_locks.setdefault(build, asyncio.Lock())


async def build_image(client: AsyncClient, build: Build, limits: Limits, on_log: Callable[[str], object]) -> str:
    """Returns the id of a new snapshot, which the caller must remove. Unchanged steps come from the cache.

    Docker applies no container's `limits` to its build, so they can only give the steps more memory.
    """
    memory = limits.memory_bytes if limits.memory_bytes > _DEFAULT_MEMORY else 0
    is_default = build.dockerfile == build.context / "Dockerfile"
    snapshot = await client.build(
        build.context,
        dockerfile="" if is_default else build.dockerfile.read_text("utf-8-sig"),
        target=build.target,
        args=dict(build.args),
        no_cache=build.no_cache,
        network=open_network(),
        limits=Limits(memory_bytes=memory),
        on_log=on_log,
    )
    return snapshot.id


async def start(
    client: AsyncClient,
    service: Service,
    image: str,
    *,
    network: Network,
    labels: Mapping[str, str],
    mounts: Sequence[Mount] = (),
) -> Container:
    """Starts a service from `image`, and returns when it is ready. If that fails, nothing is left."""
    sandbox = await _create(
        client,
        image=image,
        workdir="/",  # The default would add a folder that the image lacks.
        user=service.user,
        env=service.env,
        limits=service.limits,
        network=network,
        labels=labels,
        mounts=mounts,
    )
    try:
        settings = await sandbox.image()
        container = Container(sandbox, service.workdir or settings.workdir or "/")
        await sandbox.files.as_user("0").mkdir(container.workdir)
        await _start_main_process(container, service, settings)
    except BaseException:
        await asyncio.shield(sandbox.kill())
        raise
    return container


async def _create(client: AsyncClient, **spec: Unpack[Spec]) -> AsyncSandbox:
    """Creates a sandbox. If the caller is cancelled, the call goes on, since only its reply says what to kill."""
    creating = asyncio.create_task(AsyncSandbox.create(client=client, **spec))
    try:
        return await asyncio.shield(creating)
    except asyncio.CancelledError:
        cleanup = asyncio.create_task(_kill_once_created(creating))
        _cleanups.add(cleanup)
        cleanup.add_done_callback(_cleanups.discard)
        raise


async def _kill_once_created(creating: asyncio.Task[AsyncSandbox]) -> None:
    with contextlib.suppress(TiffinError):
        sandbox = await creating
        await sandbox.kill()


async def _start_main_process(container: Container, service: Service, image: Image) -> None:
    entrypoint = image.entrypoint if service.entrypoint is None else service.entrypoint
    command = service.command
    if command is None:
        command = image.cmd if service.entrypoint is None else ()
    if _is_idle(command):
        command = _ANNOUNCE if entrypoint else ()
    check = _merge_healthchecks(service.healthcheck, image.healthcheck)
    if check and check.test[:1] not in (["CMD"], ["CMD-SHELL"]):
        check = None

    args = [*entrypoint, *command]
    if args and not _is_idle(args):
        process = await container.sandbox.commands.start(args, dir=container.workdir, combine_output=True)
        if not check:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(_await_main_process(process, args), _HEAD_START)
    if check:
        await _await_health(container, check)


def _merge_healthchecks(of_service: Healthcheck | None, of_image: Healthcheck | None) -> Healthcheck | None:
    """Takes from the image each setting that the service leaves out, as Docker does."""
    if of_service is None or of_image is None:
        return of_service or of_image
    return Healthcheck(
        test=of_service.test or of_image.test,
        interval=of_service.interval or of_image.interval,
        timeout=of_service.timeout or of_image.timeout,
        start_period=of_service.start_period or of_image.start_period,
        retries=of_service.retries or of_image.retries,
    )


def _is_idle(command: Sequence[str]) -> bool:
    if len(command) == 3 and posixpath.basename(command[0]) in ("sh", "bash") and command[1] == "-c":
        command = command[2:]
    return " ".join(command) in _IDLE_SCRIPTS


async def _await_main_process(process: AsyncProcess, args: Sequence[str]) -> None:
    """Returns when the process has ended well, or has announced that it is done."""
    output = b""
    async with contextlib.aclosing(process.attach()) as events:
        async for event in events:
            if isinstance(event, Chunk):
                output = output[-_SHOWN:] + event.data
                if f"{_READY}\n".encode() in output:
                    return
            elif event.exit_code != 0:
                shown = output[-_SHOWN:].decode(errors="replace")
                raise StartError(f"the container's main process {args[0]!r} exited with {event.exit_code}: {shown!r}")


async def _await_health(container: Container, check: Healthcheck) -> None:
    """Allows as much time as Docker would, but checks more often."""
    kind, *args = check.test
    command = ["/bin/sh", "-c", *args] if kind == "CMD-SHELL" else args
    patience = check.start_period + (check.interval or _HEALTH_SECONDS) * (check.retries or _HEALTH_RETRIES)
    deadline = time.monotonic() + patience
    while True:
        is_last = time.monotonic() > deadline
        result = await container.sandbox.commands.run(
            command, dir=container.workdir, timeout=check.timeout or _HEALTH_SECONDS, combine_output=True
        )
        if result.exit_code == 0:
            return
        if is_last:
            raise StartError(
                f"the health check {args} still exits with {result.exit_code} after {patience:g} seconds: "
                f"{result.stdout[-_SHOWN:]!r}"
            )
        await asyncio.sleep(_HEALTH_POLL)
