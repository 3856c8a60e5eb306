"""What a task says about its container, whichever file it came from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._file_types import Healthcheck
from .._types import Limits, Network

# The command of a container that only waits to be used.
IDLE = ("sh", "-c", "sleep infinity")


class DefinitionError(ValueError):
    """A task that Tiffin cannot run as it is written."""


@dataclass(frozen=True)
class Build:
    """A Dockerfile and its context. The paths are absolute."""

    context: Path
    dockerfile: Path
    target: str = ""
    args: tuple[tuple[str, str], ...] = ()
    no_cache: bool = False


@dataclass(frozen=True, kw_only=True)
class Service:
    """A container, in Compose's terms. What is None or empty is left to the image."""

    name: str = "default"
    image: str | Build
    entrypoint: Sequence[str] | None = None
    command: Sequence[str] | None = None
    healthcheck: Healthcheck | None = None
    workdir: str = ""
    user: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    offline: bool = False

    def __post_init__(self) -> None:
        # Such an image would show a task the files of the host.
        if isinstance(self.image, str) and self.image.startswith(("dir:", "archive:")):
            raise DefinitionError(
                f"a task may not name the path {self.image!r} as its image: "
                "load the image with `tiffin image load`, and give its name"
            )


def operator_rules() -> list[str]:
    """Returns the rules of TIFFIN_ALLOW, by which the user opens more than the public internet."""
    return os.environ.get("TIFFIN_ALLOW", "").replace(",", " ").split()


def open_network() -> Network:
    """Returns the policy of a build, and of a task that does not restrict its network."""
    return Network(public=True, allow=operator_rules())
