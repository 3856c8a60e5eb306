"""Harbor's environment, on one sandbox."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from harbor.environments.base import BaseEnvironment, ExecResult, OutputStream, SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import require_agent_environment_definition, should_use_prebuilt_docker_image
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkPolicy
from harbor.models.trial.config import ResourceMode

from .._async.client import AsyncClient
from .._async.files import AsyncFiles
from .._containers import container
from .._containers.service import DefinitionError, Service
from .._errors import InvalidError, NotFoundError, TiffinError, UnsupportedError
from .._os_errors import has_ended
from .._sync.client import Client
from .._types import Limits, Network, OnText
from . import _definition, _transfer

# What a sandbox may store unless it asks for more.
_DEFAULT_DISK = 10 << 30
# On these, a disk of a given size is in memory, and counts against the limit on that.
_DISK_IN_MEMORY = ("local", "wsl")


class TiffinEnvironment(BaseEnvironment):
    """Runs a trial in a sandbox of a private server, or of the one that TIFFIN_URL names."""

    options_model = EnvironmentOptions

    _container: container.Container | None = None
    _offline = False

    @staticmethod
    @override
    def type() -> str:
        return "tiffin"

    @property
    @override
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            dynamic_network_policy=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
        )

    @classmethod
    @override
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    @classmethod
    @override
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        super().preflight(kwargs)
        try:
            Client().snapshots()
        except TiffinError as error:
            raise SystemExit(f"tiffin: {error}") from None

    @override
    def _validate_definition(self) -> None:
        require_agent_environment_definition(self.environment_dir, docker_image=self.task_env_config.docker_image)

    @override
    async def start(self, force_build: bool) -> None:
        # These refusals are not the constructor's, since an error there ends the whole job.
        try:
            service = self._service(force_build)
            self._offline = service.offline
            for policy in self._phase_network_policies:
                self._network(policy)
            network = self._network(self.network_policy)
            mounts = [_definition.mount_of(mount) for mount in self._host_mounts]
        except DefinitionError as error:
            raise SandboxBuildFailedError(f"Tiffin cannot run {self.environment_name}: {error}") from None

        client = await asyncio.to_thread(AsyncClient)
        labels = {"harbor.task": self.environment_name, "harbor.session": self.session_id}
        async with self._image(client, service) as image:
            self._container = await container.start(
                client, service, image, network=network, labels=labels, mounts=mounts
            )
        await self._check_storage(service.limits)
        await self._make_dirs()
        await self._upload_environment_dir_after_start()

    def _service(self, force_build: bool) -> Service:
        image = self.task_env_config.docker_image
        if not should_use_prebuilt_docker_image(self.environment_dir, docker_image=image, force_build=force_build):
            image = None
        cpus = self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT) or 0
        memory_mb = self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT) or 0
        env = self._startup_env()
        variables = env | {
            "CONTEXT_DIR": str(self.environment_dir.resolve()),
            "MAIN_IMAGE_NAME": "",
            "PREBUILT_IMAGE_NAME": image or "",
            "CPUS": str(cpus),
            "MEMORY": f"{memory_mb}M",
            **{f"ENV_{name.upper()}_LOGS_PATH": f"/logs/{name}" for name in ("agent", "verifier")},
            "ENV_ARTIFACTS_PATH": "/logs/artifacts",
        }
        limits = Limits(cpus=cpus, memory_bytes=memory_mb << 20)
        service = _definition.service_of(self.environment_dir, image, limits, variables)

        storage = (self._effective_storage_mb or 0) << 20
        if storage > _DEFAULT_DISK:
            service = replace(service, limits=replace(service.limits, disk_bytes=storage))
        return replace(service, env={**service.env, **env})

    def _network(self, policy: NetworkPolicy) -> Network:
        return Network() if self._offline else _definition.network_of(policy)

    @contextlib.asynccontextmanager
    async def _image(self, client: AsyncClient, service: Service) -> AsyncIterator[str]:
        """Yields an image to start from. One that it had to build goes afterwards, but its cached steps stay."""
        image = service.image
        if isinstance(image, str):
            yield image
            return
        try:
            async with container.build_lock(image):
                built = await container.build_image(client, image, service.limits, self.logger.debug)
        except (InvalidError, NotFoundError, UnsupportedError, OSError) as error:
            raise SandboxBuildFailedError(f"Tiffin cannot build {self.environment_name}: {error}") from None
        try:
            yield built
        finally:
            await asyncio.shield(client.remove_snapshot(built))

    async def _check_storage(self, limits: Limits) -> None:
        """Refuses a task that would run out of memory before it had filled the storage that it asks for."""
        if not 0 < limits.memory_bytes < limits.disk_bytes:
            return
        backend = (await self._started.sandbox.info()).backend
        if backend in _DISK_IN_MEMORY:
            raise SandboxBuildFailedError(
                f"{self.environment_name} asks for {limits.disk_bytes >> 20} MB of storage, which the backend "
                f"{backend} would count as memory: pass --override-storage-mb {_DEFAULT_DISK >> 20}, "
                "or set TIFFIN_BACKEND to another backend"
            )

    async def _make_dirs(self) -> None:
        """Makes the working directory and the folders for logs. Unlike `ensure_dirs`, it leaves mounts alone."""
        if self.task_env_config.workdir:
            await self._files.mkdir(self.task_env_config.workdir)
        mounted = {mount["target"] for mount in self._host_mounts}
        await self.ensure_dirs([path for path in self._mount_targets(writable_only=True) if path not in mounted])

    @override
    async def stop(self, delete: bool) -> None:
        if self._container is None:
            return
        sandbox, self._container = self._container.sandbox, None
        if delete:
            await sandbox.kill()
            return
        await sandbox.stop()
        sandbox.close()
        self.logger.info(f"The files of {self.session_id} are kept: `tiffin exec {sandbox.id} -- COMMAND` wakes them")

    @property
    def _started(self) -> container.Container:
        if self._container is None:
            raise RuntimeError(f"the environment of {self.session_id} is not running")
        return self._container

    @property
    def _files(self) -> AsyncFiles:
        return self._started.sandbox.files.as_user("0")

    @override
    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self._started.sandbox.set_network(self._network(network_policy))

    @override
    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        try:
            async with self._live_output() as (on_stdout, on_stderr):
                result = await self._started.sandbox.commands.run(
                    ["bash", "-c", command],
                    dir=self._started.path(cwd or self.task_env_config.workdir),
                    env=self._merge_env(env) or {},
                    user="" if user is None else str(user),
                    timeout=timeout_sec or None,
                    on_stdout=on_stdout,
                    on_stderr=on_stderr,
                )
        except NotFoundError as error:
            if await has_ended(self._started.sandbox, error):
                raise
            # A missing folder or user is a failed command in Docker too.
            return ExecResult(stderr=str(error), return_code=container.CANNOT_START)
        for refusal in result.refusals:
            self.logger.debug(f"The network policy refused {refusal.host}: {refusal.reason}")
        if result.out_of_memory:
            self.logger.warning(f"A process of {self.session_id} was killed at the limit on memory")
        if dropped := result.stdout_dropped + result.stderr_dropped:
            self.logger.warning(f"The last {dropped} bytes of a command's output in {self.session_id} were dropped")
        if result.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=result.stdout or None, stderr=result.stderr or None, return_code=result.exit_code)

    @contextlib.asynccontextmanager
    async def _live_output(self) -> AsyncIterator[tuple[OnText | None, OnText | None]]:
        """Yields callbacks for stdout and stderr, which pass a command's output on to whoever follows the trial."""
        callback = self._output_callback()
        if callback is None:
            yield None, None
            return
        pending: asyncio.Queue[tuple[str, OutputStream] | None] = asyncio.Queue()

        async def forward() -> None:
            while item := await pending.get():
                await callback(*item)

        forwarder = asyncio.create_task(forward())
        try:
            yield lambda text: pending.put_nowait((text, "stdout")), lambda text: pending.put_nowait((text, "stderr"))
            pending.put_nowait(None)
            await forwarder
        finally:
            forwarder.cancel()

    @override
    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await _transfer.upload_file(self._files, Path(source_path), target_path)

    @override
    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await _transfer.upload_dir(self._files, Path(source_dir), target_dir)

    @override
    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await _transfer.download_file(self._files, source_path, Path(target_path))

    @override
    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        for reason in await _transfer.download_dir(self._files, source_dir, Path(target_dir)):
            self.logger.warning(f"Left out of {source_dir}: {reason}")
