"""Turns a Harbor task's settings into Tiffin's. A task is not trusted with anything of the host."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.definition import COMPOSE_FILE_NAME, DOCKERFILE_NAME
from harbor.models.task.config import (
    NetworkAllowlistEntryType,
    NetworkMode,
    NetworkPolicy,
    classify_network_allowlist_entry,
)
from harbor.models.trial.config import ServiceVolumeConfig

from .._containers import compose
from .._containers.service import IDLE, Build, DefinitionError, Service, open_network, operator_rules
from .._types import Limits, Mount, Network

_NAMES = (NetworkAllowlistEntryType.HOSTNAME, NetworkAllowlistEntryType.WILDCARD_HOSTNAME)
_HOST_NAME = "host.tiffin.internal"


def service_of(folder: Path, image: str | None, limits: Limits, variables: Mapping[str, str]) -> Service:
    """Returns the service of an environment's folder. With no `image`, it builds the folder's Dockerfile.

    `variables` are all that a Compose file may use.
    """
    task = folder.parent.resolve()
    _require_inside(task, folder)
    folder = folder.resolve()
    default_build = Build(folder, folder / DOCKERFILE_NAME)
    service = Service(image=image or default_build, command=IDLE, limits=limits)

    def lookup(name: str) -> str | None:
        if name not in variables and name in os.environ:
            raise DefinitionError(f"it reads your variable {name}: declare that under [environment.env] in task.toml")
        return variables.get(name)

    if (folder / COMPOSE_FILE_NAME).exists():
        _require_inside(task, folder / COMPOSE_FILE_NAME, folder / ".env")
        service = compose.read(folder / COMPOSE_FILE_NAME, service, lookup, is_spare_volume=_is_log_volume)
        if service.name != MAIN_SERVICE_NAME:
            raise DefinitionError(f"it has the services {MAIN_SERVICE_NAME} and {service.name}, {compose.ONE_SERVICE}")
        if image and isinstance(service.image, Build):
            service = replace(service, image=image)
        elif not image and isinstance(service.image, str) and default_build.dockerfile.exists():
            service = replace(service, image=default_build)  # The file's image is only a name for the result.
    if isinstance(service.image, Build):
        _require_inside(task, service.image.context, service.image.dockerfile)
    return service


def _require_inside(task: Path, *paths: Path) -> None:
    for path in paths:
        if not path.resolve().is_relative_to(task):
            raise DefinitionError(f"it reads {path.resolve()}, which is outside the task's folder")


def _is_log_volume(volume: object) -> bool:
    """Reports whether a volume is one of those for logs, which older tasks list. Harbor downloads the logs."""
    return isinstance(volume, str) and volume.partition(":")[2] in ("/logs/agent", "/logs/verifier", "/logs/artifacts")


def network_of(policy: NetworkPolicy) -> Network:
    """Returns Tiffin's form of a policy. It refuses an address, or the host, unless the user has allowed that."""
    if policy.network_mode == NetworkMode.PUBLIC:
        return open_network()
    if policy.network_mode == NetworkMode.NO_NETWORK:
        return Network()
    for entry in policy.allowed_hosts:
        is_public_name = classify_network_allowlist_entry(entry) in _NAMES and entry != _HOST_NAME
        if not is_public_name and entry not in operator_rules():
            raise DefinitionError(
                f"the task allows {entry}, which could open this machine or its private network: "
                "to agree, add it to TIFFIN_ALLOW"
            )
    return Network(allow=policy.allowed_hosts)


def mount_of(mount: ServiceVolumeConfig) -> Mount:
    """Returns one of the mounts that the user gave Harbor."""
    target, writable = mount["target"], not mount.get("read_only")
    if mount["type"] == "bind":
        return Mount(host_path=os.path.abspath(mount["source"]), target=target, writable=writable)
    if mount["type"] == "volume" and "subpath" not in mount.get("volume", {}):
        return Mount(volume=mount["source"], target=target, writable=writable)
    raise DefinitionError(f"cannot mount {target}: Tiffin mounts only a path of the host or a whole volume")
