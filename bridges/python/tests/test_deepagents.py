import asyncio
import os
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import pytest
from deepagents_code.integrations.sandbox_factory import create_sandbox
from deepagents_code.integrations.sandbox_provider import SandboxNotFoundError
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from polling import eventually

import tiffin
from tiffin.deepagents import TiffinBackend


@pytest.fixture
def backend() -> Iterator[TiffinBackend]:
    with TiffinBackend.create() as backend:
        yield backend


def test_the_example_agent_writes_runs_and_fixes_a_program() -> None:
    seen: list[str] = []

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, *args: Any, **kwargs: Any) -> Self:
            return self

        def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
            seen.append(messages[-1].text)
            return super()._generate(messages, *args, **kwargs)

    def call(tool: str, **args: str) -> AIMessage:
        return AIMessage("", tool_calls=[{"name": tool, "args": args, "id": f"call-{len(seen)}"}])

    def script() -> Iterator[AIMessage]:
        yield call("write_file", file_path="/workspace/job.py", content="n = 6\nprint(m * 7)\n")
        yield call("execute", command="python3 job.py")
        assert "NameError" in seen[-1]
        yield call("read_file", file_path="/workspace/job.py")
        assert seen[-1].count("print(m * 7)") == 1
        yield call("edit_file", file_path="/workspace/job.py", old_string="m * 7", new_string="n * 7")
        yield call("execute", command="python3 job.py")
        yield AIMessage(f"It is {seen[-1].split()[0]}.")

    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/deepagents-python/agent.py"))
    assert example["solve"](Scripted(messages=script()), "What is six times seven?") == "It is 42."


def test_file_tools_need_nothing_from_the_image() -> None:
    with TiffinBackend.create(image="dir:" + os.environ["TIFFIN_TEST_BARE_ROOT"]) as backend:
        assert backend.write("/workspace/a:b.txt", "one\r\ntwo\fstill\r\nthree").error is None
        shown = backend.read("/workspace/a:b.txt", limit=2)
        assert shown.file_data and (shown.total_lines, shown.next_offset) == (3, 2)
        assert backend.edit("/workspace/a:b.txt", shown.file_data["content"], "1\n2").occurrences == 1
        assert backend.sandbox.files.read("a:b.txt") == b"1\r\n2\r\nthree"
        assert backend.grep("three").matches == [{"path": "/workspace/a:b.txt", "line": 3, "text": "three"}]
        assert backend.delete("/workspace/a:b.txt").error is None
        assert "not_found" in str(backend.delete("/workspace/a:b.txt").error)
        assert backend.execute("true").exit_code in (126, 127)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", [".git/c.py", "a.py", "src/b.py"]),
        ("**/*.py", ["a.py", "src/b.py"]),
        ("/*.py", ["a.py"]),
        ("src/*", ["src/b.py"]),
        (".*", [".env"]),
        ("[!a].p?", [".git/c.py", "src/b.py"]),
    ],
)
def test_glob_follows_the_protocol(backend: TiffinBackend, pattern: str, found: list[str]) -> None:
    backend.sandbox.files.write_all(dict.fromkeys(["a.py", "src/b.py", ".git/c.py", ".env"], ""))
    assert [m["path"] for m in backend.glob(pattern).matches or []] == [f"/workspace/{name}" for name in found]


def test_grep_filters_and_caps(backend: TiffinBackend) -> None:
    backend.sandbox.files.write_all({"a.py": "x\nx\n", "src/b.py": "x\n"})
    assert {m["path"] for m in backend.grep("x", glob="/*.py").matches or []} == {"/workspace/a.py"}
    assert [backend.grep("x", max_count=n).truncated for n in (0, 2, 3)] == [True, True, False]


def test_pages_of_long_lines_lose_nothing(backend: TiffinBackend) -> None:
    lines = [str(n) * 200_000 for n in range(5)]
    backend.write("/workspace/long", "\n".join(lines))
    pages, offset = [], 0
    while True:
        page = backend.read("/workspace/long", offset)
        assert page.file_data
        pages.append(page.file_data["content"])
        if page.next_offset is None:
            break
        offset = page.next_offset
    assert (len(pages), "\n".join(pages) == "\n".join(lines)) == (3, True)


def test_a_timeout_is_explained(backend: TiffinBackend) -> None:
    result = TiffinBackend(backend.sandbox, timeout=0.05).execute("sleep 600")
    assert result.exit_code == 124 and "killed after 0.05 seconds" in result.output


def test_a_refusal_is_explained() -> None:
    with TiffinBackend.create(network=tiffin.Network(allow=["allowed.test"])) as backend:
        assert "network policy refused other.test" in backend.execute("getent hosts other.test").output


async def test_cancellation_kills_the_command(backend: TiffinBackend) -> None:
    task = asyncio.create_task(backend.aexecute("sleep 600"))
    await asyncio.to_thread(eventually, backend.sandbox.commands.list)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: backend.sandbox.commands.list()[0].exit)


def test_reconnect() -> None:
    with TiffinBackend.create(labels={"thread": "7"}) as backend:
        assert TiffinBackend.connect({"thread": "7"}).id == TiffinBackend.connect(backend.id).id == backend.id
    with pytest.raises(tiffin.NotFoundError):
        TiffinBackend.connect({"thread": "7"})


def test_the_cli_finds_the_provider() -> None:
    with create_sandbox("tiffin", params={"env": {"A": "b"}, "network": {"allow": []}}) as backend:
        assert backend.execute("echo $A $PWD").output == "b /workspace\n"
    with pytest.raises(SandboxNotFoundError), create_sandbox("tiffin", sandbox_id=backend.id):
        pass
