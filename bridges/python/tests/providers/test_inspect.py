"""Whole evaluations, and what Inspect's conformance suite leaves out."""

import asyncio
import json
import subprocess
import sys

import pytest
from inspect_ai.util import (
    ComposeConfig,
    ComposeService,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    override_sandbox_output_limit,
)
from inspect_ai.util._sandbox.events import SandboxEnvironmentProxy

from tiffin import AsyncSandbox, Sandbox
from tiffin.inspect_ai import TiffinSandboxEnvironment as Provider

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def read_the_files():
    async def solve(state, generate):
        result = await sandbox().exec(["sh", "-c", "cat built given set-up; echo $COLOUR; touch seen; ls seen*"])
        state.output = ModelOutput.from_content("none", result.stdout)
        return state
    return solve

@task
def colours():
    samples = [
        Sample(input="?", target=f"123{colour}", metadata={"colour": colour}, files={"given": "2"},
               setup="printf 3 >set-up")
        for colour in ("red", "green", "blue")
    ]
    return Task(dataset=samples, solver=read_the_files(), scorer=includes(), sandbox="docker")
"""
FILES = {
    "task.py": TASK,
    "Dockerfile": "FROM python:3.12-bookworm\nWORKDIR /app\nRUN printf 1 >built\n",
    "compose.yaml": "services:\n  default:\n    build: .\n    environment: ['COLOUR=${SAMPLE_METADATA_COLOUR}']\n",
}


def inspect(folder, *args):
    command = [sys.executable, "-m", "inspect_ai._cli.main", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def evaluate(folder, *args):
    inspect(folder, "eval", "task.py", "--sandbox=tiffin", "--model=none", "--log-format=json", *args)
    (log,) = folder.glob("logs/*.json")
    return json.loads(log.read_text())


@pytest.fixture
async def start():
    """Returns a function that starts a sample."""
    configs = []

    async def start(config=None):
        configs.append(config)
        await Provider.task_init("test", config)
        (environment,) = (await Provider.sample_init("test", config, {})).values()
        return environment

    yield start
    for config in configs:
        await Provider.task_cleanup("test", config, cleanup=True)


def test_a_task_for_docker_runs_on_a_shared_server(shared_server, tmp_path, write, leftovers):
    write(FILES)
    log = evaluate(tmp_path)
    assert [sample["scores"]["includes"]["value"] for sample in log["samples"]] == ["C"] * 3
    assert len(shared_server.client.list_ended({"inspect.task": "colours"})) == 3
    assert not leftovers()


def test_sandboxes_can_be_kept_and_then_removed(tmp_path, write, leftovers):
    write(FILES)
    evaluate(tmp_path, "--no-sandbox-cleanup", "--limit=1")
    (kept,) = leftovers()
    with Sandbox.connect(kept) as sandbox, Sandbox.create(labels={"not": "inspect's"}) as other:
        assert sandbox.files.read_text("/app/given") == "2"
        inspect(tmp_path, "sandbox", "cleanup", "tiffin")
        assert leftovers() == {other.id}


async def test_several_services_are_refused_before_any_sample(leftovers):
    config = ComposeConfig(services={name: ComposeService(image="python:3.12-bookworm") for name in ("web", "db")})
    with pytest.raises(ValueError, match="services web, db, but a Tiffin sandbox is one container"):
        await Provider.task_init("test", config)
    assert not leftovers()


@pytest.mark.parametrize(("mode", "is_open"), [(None, True), ("none", False)])
async def test_a_service_sets_the_network_and_the_limits(start, mirror, mode, is_open):
    service = ComposeService(image="python:3.12-bookworm", network_mode=mode, mem_limit="64m", cpus=0.5)
    environment = await start(ComposeConfig(services={"default": service}))
    assert (await environment.exec(["curl", "--silent", mirror])).success == is_open
    enforced = (await environment.sandbox.info()).enforced
    assert (enforced.memory_bytes, enforced.cpus) == (64 << 20, 0.5)


async def test_the_default_has_no_network(start, mirror):
    environment = await start()
    assert (await environment.exec(["curl", "--silent", mirror])).returncode == 6  # it cannot resolve the name


async def test_a_sample_begins_when_its_server_is_healthy(start):
    service = ComposeService(
        image="python:3.12-bookworm",
        command="python3 -m http.server --bind 127.0.0.1 8000",
        healthcheck={"test": "curl --fail --silent 127.0.0.1:8000"},
    )
    environment = await start(ComposeConfig(services={"default": service}))
    assert (await environment.exec(["curl", "--fail", "127.0.0.1:8000"])).success


async def test_a_service_that_is_never_healthy_is_removed(start, leftovers):
    check = {"test": "echo sick; false", "interval": "10ms", "retries": 1}
    config = ComposeConfig(services={"default": ComposeService(image="python:3.12-bookworm", healthcheck=check)})
    with pytest.raises(RuntimeError, match=r"health check.*sick"):
        await start(config)
    assert not leftovers()


async def test_long_output_keeps_its_end(start):
    environment = await start()
    with override_sandbox_output_limit(9):
        assert (await environment.exec(["printf", "start-éééé-end"])).stdout == "éé-end"


async def test_large_input_may_go_unread(start):
    environment = await start()
    assert (await environment.exec(["head", "-c", "2"], input="ab" * (4 << 20))).stdout == "ab"
    assert not (await environment.exec(["cat"], input="ab" * (4 << 20), cwd="/missing")).success


async def test_errors_are_those_that_inspect_expects(start):
    environment = await start()
    assert "128 KiB" in (await environment.exec(["echo", "x" * 200_000])).stderr
    with pytest.raises(SandboxUserUnsupportedError):
        await environment.read_file("/etc/passwd", user="stranger")
    with pytest.raises(FileNotFoundError):
        await environment.read_file("/missing", user="root")
    await environment.sandbox.kill()
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])


async def test_inspects_own_tools_can_be_injected(start):
    environment = SandboxEnvironmentProxy(await start())  # which is what a sample gets
    result = await environment.exec_remote(["echo", "injected"], stream=False)
    assert result.stdout == "injected\n"


async def test_a_compose_config_has_its_variables_filled_in(start):
    service = ComposeService(image="python:3.12-bookworm", environment={"V": "${UNSET_IN_TESTS:-default} $$5"})
    environment = await start(ComposeConfig(services={"default": service}))
    assert (await environment.exec(["printenv", "V"])).stdout == "default $5\n"


async def test_a_service_that_only_times_the_health_check_keeps_the_images_test(start, tmp_path, write):
    write(
        {
            "Dockerfile": "FROM python:3.12-bookworm\nHEALTHCHECK --retries=1 CMD echo sick; false\n",
            "compose.yaml": "services: {default: {build: ., healthcheck: {interval: 10ms}}}",
        }
    )
    with pytest.raises(RuntimeError, match=r"health check.*after 0.01 seconds.*sick"):
        await start(str(tmp_path / "compose.yaml"))


async def test_a_sample_that_is_cancelled_during_its_create_leaves_nothing(leftovers, monkeypatch):
    create, made, may_reply = AsyncSandbox.create, asyncio.Event(), asyncio.Event()

    async def create_with_a_late_reply(**options):
        sandbox = await create(**options)
        made.set()
        await may_reply.wait()
        return sandbox

    monkeypatch.setattr(AsyncSandbox, "create", create_with_a_late_reply)
    other_tasks = asyncio.all_tasks()
    sample = asyncio.create_task(Provider.sample_init("test", None, {}))
    await made.wait()
    sample.cancel()
    with pytest.raises(asyncio.CancelledError):
        await sample
    may_reply.set()
    await asyncio.gather(*(asyncio.all_tasks() - other_tasks))
    assert not leftovers()


async def test_a_sample_with_no_configuration_uses_that_of_the_current_folder(tmp_path, write, monkeypatch):
    write(FILES)
    monkeypatch.chdir(tmp_path)
    await Provider.task_init("test", None)
    try:
        (environment,) = (await Provider.sample_init("test", None, {"colour": "red"})).values()
        result = await environment.exec(["sh", "-c", "cat built; echo $COLOUR"])
    finally:
        await Provider.task_cleanup("test", None, cleanup=True)
    assert result.stdout == "1red\n"
