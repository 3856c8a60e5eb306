"""Builds a task's image, and gives each of its samples a sandbox."""

import asyncio
import contextlib
import logging
import os
from collections import defaultdict
from dataclasses import dataclass, field

from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType, sandboxenv

from .._async.client import AsyncClient
from .._async.sandbox import AsyncSandbox
from .._containers import container
from .._containers.service import Build, Service, open_network
from .._errors import NotFoundError
from .._types import Network
from . import _config
from ._sandbox import ContainerEnvironment

_LABEL = "inspect.task"

_logger = logging.getLogger(__name__)


@dataclass
class _Resources:
    """What has been made for one configuration, and not yet removed."""

    images: dict[Build, str] = field(default_factory=dict)
    sandboxes: set[AsyncSandbox] = field(default_factory=set)


_resources: defaultdict[SandboxEnvironmentConfigType | None, _Resources] = defaultdict(_Resources)


@sandboxenv(name="tiffin")
class TiffinSandboxEnvironment(ContainerEnvironment):
    """Runs samples in sandboxes of a private server, or of the one that TIFFIN_URL names."""

    @classmethod
    def config_files(cls) -> list[str]:
        return list(_config.FILE_NAMES)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        if not _config.uses_metadata(config):
            service = _config.service_of(config, {})
            await _image_of(await asyncio.to_thread(AsyncClient), config, service)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        service = _config.service_of(config, metadata)
        client = await asyncio.to_thread(AsyncClient)
        image = await _image_of(client, config, service)
        network = Network() if service.offline else open_network()
        started = await container.start(client, service, image, network=network, labels={_LABEL: task_name})
        _resources[config].sandboxes.add(started.sandbox)
        return {service.name: cls(started)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            sandbox = environment.as_type(cls).sandbox
            await sandbox.kill()
            _resources[config].sandboxes.discard(sandbox)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        resources = _resources.pop(config, _Resources())
        for sandbox in resources.sandboxes:
            if cleanup:
                await sandbox.kill()
            else:
                sandbox.close()
                print(f"Sandbox {sandbox.id} is kept: `inspect sandbox cleanup tiffin {sandbox.id}` removes it")
        for image in resources.images.values():
            client = await asyncio.to_thread(AsyncClient)
            with contextlib.suppress(NotFoundError):
                await client.remove_snapshot(image)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        client = await asyncio.to_thread(AsyncClient)
        ours = [info.id for info in await AsyncSandbox.list(all=True, client=client) if _LABEL in info.labels]
        if id and id not in ours:
            raise NotFoundError(f"Inspect has no sandbox {id}: `tiffin ls --all` lists the ids")
        for sandbox_id in [id] if id else ours:
            await client.kill(sandbox_id)
            print(f"Removed sandbox {sandbox_id}")


async def _image_of(client: AsyncClient, config: SandboxEnvironmentConfigType | None, service: Service) -> str:
    """Returns a service's image, which it builds for the first sample that needs it."""
    if isinstance(service.image, str):
        return service.image
    images = _resources[config].images
    async with container.build_lock(service.image):
        if service.image not in images:
            images[service.image] = await container.build_image(client, service.image, service.limits, _logger.info)
    return images[service.image]
