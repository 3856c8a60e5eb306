"""Pydantic AI's own conformance suite, of which no test is expected to fail, and whole conversations."""

import asyncio
import subprocess
import sys

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel
from pydantic_ai.workspaces import WorkspaceOutputLimitError, WorkspaceRef, WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from tiffin import AsyncSandbox, InvalidError
from tiffin.pydantic_ai import TiffinWorkspace, TiffinWorkspaceBackend


@pytest.fixture
async def new_backend():
    """Returns a constructor whose sandboxes end with the test."""
    made = []

    def new_backend(*args, **options):
        made.append(TiffinWorkspaceBackend(*args, **options))
        return made[-1]

    yield new_backend
    for backend in made:
        await backend.destroy()


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def fresh_backend(self, new_backend):
        return lambda: new_backend(image="python:3.12-bookworm", user="nobody")  # root would skip a test

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self):
        return TiffinWorkspaceBackend

    @pytest.fixture
    def destroy_environment(self):
        return TiffinWorkspaceBackend.destroy


async def test_a_conversation_keeps_its_sandbox(shared_server, tmp_path, write, leftovers):
    write({"Dockerfile": "FROM python:3.12-bookworm\nWORKDIR /app\nRUN echo built >log\n"})
    workspace = TiffinWorkspace(build=tmp_path)
    agent = Agent(TestModel(), capabilities=[workspace])
    logs = []

    @agent.output_validator
    async def append(ctx: RunContext, output: str) -> str:
        logs.append((await ctx.workspace.run("echo turn >>log; cat log", shell=True)).stdout)
        return output

    first = await agent.run("one")
    await agent.run("two", message_history=first.all_messages())
    other = await agent.run("another conversation")
    assert logs == ["built\nturn\n", "built\nturn\nturn\n", "built\nturn\n"]
    for result in (first, other):
        await workspace.backend(result.workspace.ref).destroy()
    assert not leftovers()


async def test_a_workspace_outlives_its_program(new_backend):
    program = """
import asyncio
from tiffin.pydantic_ai import TiffinWorkspaceBackend
backend = TiffinWorkspaceBackend()
asyncio.run(backend.write_bytes("/workspace/note", b"kept"))
print(backend.ref.id, end="")
"""
    # The private server shares the program's stderr, so this also waits for that to end.
    made = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    backend = new_backend(WorkspaceRef(provider="tiffin", id=made.stdout))
    assert await backend.read_bytes("/workspace/note") == b"kept"


async def test_a_ref_reaches_only_a_workspace_with_the_same_labels(new_backend):
    theirs = new_backend(labels={"user": "a"})
    await theirs.working_dir()
    async with await AsyncSandbox.create() as unrelated:
        refused = ((theirs.ref.id, "b"), (theirs.ref.id, None), (theirs.ref.id[:-1], "a"), (unrelated.id, None))
        for sandbox_id, user in refused:
            backend = new_backend(WorkspaceRef(provider="tiffin", id=sandbox_id), labels={"user": user} if user else {})
            with pytest.raises(WorkspaceUnavailableError):
                await backend.working_dir()


async def test_a_cancelled_first_call_leaves_one_sandbox(new_backend, leftovers):
    backend = new_backend()
    first = asyncio.create_task(backend.working_dir())
    await asyncio.sleep(0)
    first.cancel()
    await backend.working_dir()
    assert first.cancelled()
    assert leftovers() == {backend.ref.id}


async def test_output_is_never_cut_silently(new_backend):
    with pytest.raises(WorkspaceOutputLimitError):
        await new_backend().run(["head", "-c", "17M", "/dev/zero"])


async def test_a_link_gives_no_way_to_remove_the_working_directory(new_backend):
    backend = new_backend()
    await backend.run(["ln", "-s", "/", "top"])
    with pytest.raises(ValueError, match="working directory"):
        await backend.remove("/workspace/top/workspace")
    await backend.remove("/workspace/top")
    assert await backend.list_dir("/workspace") == []


def test_a_wrong_option_fails_at_once():
    with pytest.raises(TypeError, match="imgae"):
        TiffinWorkspace(imgae="debian")


async def test_destroy_makes_no_sandbox_after_a_failed_start(tmp_path, write):
    write({"Dockerfile": "FROM python:3.12-bookworm\nRUN exit 3\n"})
    backend = TiffinWorkspaceBackend(build=tmp_path)
    with pytest.raises(InvalidError, match="exit 3"):
        await backend.working_dir()
    await backend.destroy()
    assert backend.ref is None


async def test_destroy_ends_a_sandbox_that_is_still_starting(leftovers):
    backend = TiffinWorkspaceBackend()
    first = asyncio.create_task(backend.working_dir())
    await asyncio.sleep(0)
    first.cancel()
    await backend.destroy()
    assert backend.ref is not None
    assert not leftovers()
