"""Reads a Compose file that has one service. What Tiffin would not honour is refused."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from dotenv import dotenv_values

from .._file_types import Healthcheck
from .._types import Limits
from .service import Build, DefinitionError, Service

# Gives a variable's value, or None if it is not set.
Lookup = Callable[[str], str | None]

# Why a task with several services is refused, and what to do.
ONE_SERVICE = "but a Tiffin sandbox is one container: run this task on Docker, or start all its servers in one image"

# These change nothing that a program in a lone container can tell.
_IGNORED = frozenset(
    {
        *("version", "name", "container_name", "labels", "logging", "init", "tty", "stdin_open", "restart"),
        *("stop_grace_period", "stop_signal", "pull_policy", "pull", "platform", "expose", "ports"),
        *("mem_reservation", "start_interval"),
    }
)
_MAX_SIZE = 1 << 20
# A name begins with no digit, so the $1 of a script is left alone.
_VARIABLE = re.compile(
    r"\$(?:\$|(?P<bare>(?!\d)\w+)|\{(?P<name>\w+)(?:(?P<op>:?[-?+])(?P<word>[^{}]*))?\}|(?P<bad>\{))", re.ASCII
)
# PyYAML follows YAML 1.1, which makes booleans, numbers and dates of these. Compose keeps "no" and "12:30" as text.
_TEXT = re.compile(r"yes|no|on|off|.*:.*|\d{4}-\d\d-\d\d", re.IGNORECASE)
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(us|ms|s|m|h)")


def _parse_size(value: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(value).lower())
    if not match:
        raise ValueError("write a size such as 512m or 2g")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _parse_duration(value: object) -> float:
    if _DURATION_PART.sub("", str(value)) not in ("", "0"):
        raise ValueError("write a duration such as 30s or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(str(value)))


def _parse_words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _parse_build(value: object) -> object:
    return {"context": value} if isinstance(value, str) else value


def _parse_variables(value: object) -> object:
    """Turns a list of NAME=VALUE into a mapping, and YAML's booleans back into words."""
    if isinstance(value, list):
        entries = (str(entry).partition("=") for entry in value)
        return {name: text if equals else None for name, equals, text in entries}
    if isinstance(value, dict):
        return {name: str(item).lower() if isinstance(item, bool) else item for name, item in value.items()}
    return value


_Size = Annotated[int, pydantic.BeforeValidator(_parse_size)]
_Duration = Annotated[float, pydantic.BeforeValidator(_parse_duration)]
_Words = Annotated[list[str], pydantic.BeforeValidator(_parse_words)]
_Variables = Annotated[dict[str, str | None], pydantic.BeforeValidator(_parse_variables)]


class _Section(pydantic.BaseModel, extra="forbid", coerce_numbers_to_str=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_ignored(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if value not in (None, {}) and key not in _IGNORED and not str(key).startswith("x-")
        }


class _Build(_Section):
    context: str = "."
    dockerfile: str = "Dockerfile"
    target: str = ""
    args: _Variables = pydantic.Field(default_factory=dict)
    no_cache: bool = False


class _Healthcheck(_Section):
    test: list[str] | str = pydantic.Field(default_factory=list)
    disable: bool = False
    interval: _Duration = 0
    timeout: _Duration = 0
    start_period: _Duration = 0
    retries: int = 0


class _Amounts(_Section):
    cpus: float = 0
    memory: _Size = 0
    pids: int = 0


class _Resources(_Section):
    limits: _Amounts = _Amounts()
    reservations: _Amounts = _Amounts()


class _Deploy(_Section):
    resources: _Resources = _Resources()


class _Service(_Section):
    image: str = ""
    build: Annotated[_Build | None, pydantic.BeforeValidator(_parse_build)] = None
    entrypoint: _Words | None = None
    command: _Words | None = None
    healthcheck: _Healthcheck | None = None
    working_dir: str = ""
    user: str = ""
    environment: _Variables = pydantic.Field(default_factory=dict)
    network_mode: Literal["none", "bridge"] = "bridge"
    volumes: list[Any] = pydantic.Field(default_factory=list)
    cpus: float = 0
    mem_limit: _Size = 0
    pids_limit: int = 0
    deploy: _Deploy = _Deploy()


class _Project(_Section):
    services: dict[str, _Service]


def read(
    path: Path, base: Service, lookup: Lookup, *, is_spare_volume: Callable[[Any], bool] = lambda _: False
) -> Service:
    """Returns `base` as a Compose file changes it. Volumes are refused, unless the caller needs none of them."""
    defaults = dotenv_values(path.with_name(".env"), interpolate=False)

    def variable(name: str) -> str | None:
        value = lookup(name)
        return defaults.get(name) if value is None else value

    try:
        project = _load(path.read_bytes())
        return convert(project, path.parent, base, variable, is_spare_volume=is_spare_volume)
    except (yaml.YAMLError, DefinitionError) as error:
        raise DefinitionError(f"{path}: {error}") from None
    except RecursionError:
        raise DefinitionError(f"{path}: its values are nested too deeply") from None


def convert(
    project: object,
    folder: Path,
    base: Service,
    lookup: Lookup,
    *,
    is_spare_volume: Callable[[Any], bool] = lambda _: False,
) -> Service:
    """Is `read` for a file's parsed contents. Paths begin at `folder`."""
    name, service = _only_service(_interpolate(project, lookup))
    for volume in service.volumes:
        if not is_spare_volume(volume):
            raise DefinitionError(f"a task may not mount the volume {volume!r}: COPY its files in a Dockerfile")
    limits = service.deploy.resources.limits
    return replace(
        base,
        name=name,
        image=_build_of(service.build, folder, lookup) if service.build else service.image or base.image,
        entrypoint=service.entrypoint,
        command=base.command if service.command is None else service.command,
        healthcheck=_healthcheck_of(service.healthcheck) if service.healthcheck else None,
        workdir=service.working_dir,
        user=service.user,
        env=_resolve(service.environment, lookup),
        limits=Limits(
            cpus=limits.cpus or service.cpus or base.limits.cpus,
            memory_bytes=limits.memory or service.mem_limit or base.limits.memory_bytes,
            pids=max(0, limits.pids or service.pids_limit),
        ),
        offline=service.network_mode == "none",
    )


class _Loader(yaml.SafeLoader):
    """Reads unquoted values as Compose does."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        if isinstance(node, yaml.ScalarNode) and _TEXT.fullmatch(node.value):
            return node.value
        return super().construct_object(node, deep)


def _load(text: bytes) -> object:
    """Parses YAML, unless it is too large. A few lines of aliases can stand for billions of values."""
    size, pending = 0, [yaml.compose(text, yaml.SafeLoader)]
    while pending:
        match pending.pop():
            case yaml.ScalarNode(value=scalar):
                size += len(scalar)
            case yaml.SequenceNode(value=items):
                size += len(items)
                pending.extend(items)
            case yaml.MappingNode(value=pairs):
                size += len(pairs)
                pending.extend(node for pair in pairs for node in pair)
        if size > _MAX_SIZE:
            raise DefinitionError("it is over 1 MiB with its aliases written out: use fewer, or move data to files")
    return yaml.load(text, _Loader)


def _only_service(project: object) -> tuple[str, _Service]:
    services = project.get("services") if isinstance(project, dict) else None
    if not isinstance(services, dict) or not services:
        raise DefinitionError("it has no services")
    if len(services) > 1:
        raise DefinitionError(f"it has the services {', '.join(map(str, services))}, {ONE_SERVICE}")
    try:
        return _Project.model_validate(project).services.popitem()
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors():
            reason = "Tiffin does not support it" if problem["type"] == "extra_forbidden" else problem["msg"]
            problems.append(f"{'.'.join(map(str, problem['loc']))}: {reason}")
        raise DefinitionError("; ".join(problems)) from None


def _build_of(build: _Build, folder: Path, lookup: Lookup) -> Build:
    context = (folder / build.context).resolve()
    args = tuple(_resolve(build.args, lookup).items())
    return Build(context, context / build.dockerfile, build.target, args, build.no_cache)


def _healthcheck_of(check: _Healthcheck) -> Healthcheck:
    if check.disable or check.test == "NONE":
        test = ["NONE"]
    else:
        test = ["CMD-SHELL", check.test] if isinstance(check.test, str) else check.test
    return Healthcheck(test, check.interval, check.timeout, check.start_period, check.retries)


def _resolve(variables: Mapping[str, str | None], lookup: Lookup) -> dict[str, str]:
    """Looks up the variables that have only a name, and leaves out those that are not set."""
    values = {name: lookup(name) if value is None else value for name, value in variables.items()}
    return {name: value for name, value in values.items() if value is not None}


def _interpolate(node: object, lookup: Lookup) -> object:
    """Fills in the variables of every string. It comes after parsing, so that a value cannot add YAML."""
    match node:
        case str():
            return _VARIABLE.sub(lambda match: _expand(match, lookup), node)
        case list():
            return [_interpolate(item, lookup) for item in node]
        case dict():
            return {key: _interpolate(value, lookup) for key, value in node.items()}
    return node


def _expand(match: re.Match[str], lookup: Lookup) -> str:
    if match[0] == "$$":
        return "$"
    if match["bad"]:
        raise DefinitionError(f"cannot read the variable in {match.string!r}: write ${{NAME}} or ${{NAME:-default}}")
    name, operator = match["bare"] or match["name"], match["op"] or ""
    value = lookup(name)
    is_set = bool(value) if operator.startswith(":") else value is not None
    word = str(_interpolate(match["word"] or "", lookup))
    if operator.endswith("+"):
        return word if is_set else ""
    if operator.endswith("?") and not is_set:
        raise DefinitionError(f"the variable {name} is not set: {word}")
    return (value or "") if is_set else word
