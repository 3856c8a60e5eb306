"""Converts between the SDK's values and protobuf's, whose fields have the same names."""

import math
import os
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from protobuf import Message, Oneof
from protobuf.wkt import Duration, Timestamp

from ._code_types import CellError
from ._errors import ProtocolError, invalid_option
from ._file_types import AppliedCommit, AppliedFile, FileInfo, Healthcheck, Match, Omission, Usage
from ._gen import code_pb, command_pb, file_pb, sandbox_pb, storage_pb
from ._types import CommandOptions, Exit, Limits, Mount, Network, Refusal, Secret, Spec, Stop

T = TypeVar("T")

# The messages that appear inside others.
_NESTED: dict[type, type] = {
    code_pb.CellError: CellError,
    command_pb.Exit: Exit,
    command_pb.Refusal: Refusal,
    file_pb.FileInfo: FileInfo,
    file_pb.Match: Match,
    sandbox_pb.Healthcheck: Healthcheck,
    sandbox_pb.Limits: Limits,
    sandbox_pb.Network: Network,
    sandbox_pb.Secret: Secret,
    sandbox_pb.Stop: Stop,
    sandbox_pb.Usage: Usage,
    storage_pb.AppliedCommit: AppliedCommit,
    storage_pb.AppliedFile: AppliedFile,
    storage_pb.Omission: Omission,
}


def decode(cls: type[T], message: Message[Any] | None, **given: object) -> T:
    """Returns the dataclass `cls`, with the fields that are not `given` taken from `message`."""
    if message is None:
        raise ProtocolError(f"the server's reply lacks its {cls.__name__}")
    names = cls.__dataclass_fields__  # type: ignore[attr-defined]
    return cls(**{name: _value(getattr(message, name)) for name in names if name not in given}, **given)


def _value(value: object) -> object:
    match value:
        case file_pb.FileType():
            return value.name.lower()
        case str() | int() | float() | bytes() | None:
            return value
        case Duration():
            return value.to_seconds()
        case Timestamp():
            return value.to_datetime()
        case sandbox_pb.Mount(source=Oneof() as source):
            paths: dict[str, Any] = {source.field: source.value}
            return Mount(target=value.target, writable=value.writable, **paths)
        case Message():
            return decode(_NESTED[type(value)], value)
        case Mapping():
            return dict(value)
        case Sequence():
            return [_value(item) for item in value]
    return value


def duration(name: str, seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    if not 0 < seconds < math.inf:  # The server would take zero for no limit at all.
        raise invalid_option(name, f"{seconds} is out of range", "give a positive number of seconds, or leave it out")
    return Duration.from_seconds(seconds)


def binary(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _strings(name: str, values: Sequence[T]) -> list[T]:
    if isinstance(values, str):  # A string would pass for a list of letters.
        raise invalid_option(name, "it takes a list", f"write [{values!r}]")
    return list(values)


def _check_names(options: Mapping[str, object], known: type) -> None:
    for name in options.keys() - known.__annotations__:
        raise TypeError(f"unknown option {name!r}: the options are {', '.join(known.__annotations__)}")


def network(policy: Network) -> sandbox_pb.Network:
    allow = _strings("network.allow", policy.allow)
    deny = _strings("network.deny", policy.deny)
    return sandbox_pb.Network(public=policy.public, allow=allow, deny=deny)


def _secret(index: int, secret: Secret) -> sandbox_pb.Secret:
    return sandbox_pb.Secret(name=secret.name, hosts=_strings(f"secrets[{index}].hosts", secret.hosts))


def _mount(index: int, mount: Mount) -> sandbox_pb.Mount:
    if bool(mount.host_path) == bool(mount.volume):
        raise invalid_option(f"mounts[{index}]", "it needs exactly one source", "give either a host_path or a volume")
    wire = sandbox_pb.Mount(target=mount.target, writable=mount.writable)
    if mount.volume:
        wire.source = Oneof[Literal["volume"], str]("volume", mount.volume)
    else:
        wire.source = Oneof[Literal["host_path"], str]("host_path", os.fspath(mount.host_path))
    return wire


def create_request(spec: Spec) -> sandbox_pb.CreateRequest:
    _check_names(spec, Spec)
    return sandbox_pb.CreateRequest(
        name=spec.get("name", ""),
        image=spec.get("image", ""),
        setup=spec.get("setup", ""),
        setup_files=paths("setup_files", spec.get("setup_files", ())),
        workdir=spec.get("workdir", ""),
        user=spec.get("user", ""),
        env=dict(spec.get("env", {})),
        labels=dict(spec.get("labels", {})),
        mounts=[_mount(index, mount) for index, mount in enumerate(spec.get("mounts", ()))],
        limits=sandbox_pb.Limits(**vars(spec["limits"])) if "limits" in spec else None,
        ttl=duration("ttl", spec.get("ttl")),
        no_expiry=spec.get("no_expiry", False),
        on_expiry=spec.get("on_expiry", ""),
        keep=duration("keep", spec.get("keep")),
        keep_forever=spec.get("keep_forever", False),
        idle_timeout=duration("idle_timeout", spec.get("idle_timeout")),
        network=network(spec["network"]) if "network" in spec else None,
        secrets=[_secret(index, secret) for index, secret in enumerate(spec.get("secrets", ()))],
        entrypoint=_strings("entrypoint", spec.get("entrypoint", ())),
        toolchains=spec.get("toolchains", False),
        repo=os.fspath(spec.get("repo", "")),
        history=-1 if spec.get("history") is True else int(spec.get("history", 0)),
    )


def paths(name: str, values: Sequence[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(value) for value in _strings(name, values)]


def command(program: str | Sequence[str], options: CommandOptions) -> command_pb.Command:
    """Returns a command that has an id, and so is safe to send again."""
    _check_names(options, CommandOptions)
    return command_pb.Command(
        id=options.get("id") or secrets.token_hex(12),
        script=program if isinstance(program, str) else "",
        args=None if isinstance(program, str) else list(program),
        session=options.get("session", ""),
        dir=options.get("dir", ""),
        env=dict(options.get("env", {})),
        user=options.get("user", ""),
        timeout=duration("timeout", options.get("timeout")),
        stdin=binary(options.get("stdin", b"")),
        open_stdin=options.get("open_stdin", False),
        combine_output=options.get("combine_output", False),
        terminal=command_pb.TerminalSize(**vars(options["terminal"])) if "terminal" in options else None,
    )
