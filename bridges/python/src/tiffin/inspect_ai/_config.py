"""Reads the configurations that Inspect's Docker sandbox takes."""

import os
from collections.abc import Mapping
from pathlib import Path

from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from .._containers import compose
from .._containers.service import IDLE, Build, DefinitionError, Service

# What Inspect's Docker sandbox looks for, in this order, when it is given no configuration.
FILE_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile")
# That of Inspect's Docker sandbox, which gives it no network either.
_DEFAULT_IMAGE = "python:3.12-bookworm"
_METADATA_PREFIX = "SAMPLE_METADATA_"


def service_of(config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, object]) -> Service:
    """Returns the service of a sample."""
    config = config or _find_file()
    if config is None:
        return Service(image=_DEFAULT_IMAGE, command=IDLE, offline=True)
    if is_dockerfile(config):
        dockerfile = Path(config).absolute()
        return Service(image=Build(dockerfile.parent, dockerfile), command=IDLE, offline=True)

    variables = os.environ | {
        _METADATA_PREFIX + key.replace(" ", "_").upper(): str(value) for key, value in metadata.items()
    }
    if isinstance(config, ComposeConfig):
        project = config.model_dump(by_alias=True, exclude_none=True)
        service = compose.convert(project, Path.cwd(), Service(image=""), variables.get)
    elif isinstance(config, str):
        service = compose.read(Path(config).absolute(), Service(image=""), variables.get)
    else:
        raise DefinitionError(f"give a Dockerfile, a Compose file or a ComposeConfig, not a {type(config).__name__}")
    if not service.image:
        raise DefinitionError("the Compose service has neither an image nor a build")
    return service


def uses_metadata(config: SandboxEnvironmentConfigType | None) -> bool:
    """Reports whether a configuration can be read only with a sample's metadata."""
    config = config or _find_file()
    return (
        isinstance(config, str) and not is_dockerfile(config) and _METADATA_PREFIX.encode() in Path(config).read_bytes()
    )


def _find_file() -> str | None:
    """Returns the configuration in the current folder. Inspect looks for one for a task, but not for a sample."""
    return next((name for name in FILE_NAMES if Path(name).is_file()), None)
