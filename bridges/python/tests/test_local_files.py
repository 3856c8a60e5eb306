"""A checkout, set-up files, a build's context and apply are the client's, even with a shared server.

The server allows no host path, so it cannot have read any of these files by itself.
"""

import asyncio
import subprocess
from pathlib import Path

import pytest
from conftest import KEY, Server

from tiffin import (
    AsyncClient,
    AsyncSandbox,
    Client,
    InvalidError,
    Limits,
    PermissionDeniedError,
    Sandbox,
    TiffinError,
    UnavailableError,
)


@pytest.fixture
def checkout(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.chdir(tmp_path)
    shell("git init -q; git config user.name Me; git config user.email me@example.com")
    shell("echo one >a; echo .env >.gitignore; echo secret >.env; git add .; git commit -qm first")
    return tmp_path


def shell(script: str) -> str:
    return subprocess.check_output(script, shell=True, text=True)


def test_a_checkout_goes_there_and_the_work_comes_home(server: Server, checkout: Path) -> None:
    with Sandbox.create(client=server.client, repo=".", history=True, labels={"job": "1"}) as sb:
        done = sb.commands.run("test ! -e .env && echo two >a && git commit -qam second && git log --format=%s")
        assert done.stdout == "second\nfirst\n"
        assert [info.id for info in Sandbox.list({"job": "1"}, client=server.client)] == [sb.id]
        assert (sb.info().labels, sb.info().auto_renew) == ({"job": "1"}, True)
        assert b"+two" in sb.patch()
        applied = Sandbox.connect(sb.id, client=server.client).apply()
    assert (applied.dir, [commit.subject for commit in applied.commits]) == (str(checkout), ["second"])
    assert shell("git log -1 --format=%s; git status --short; cat a") == "second\ntwo\n"


def test_setup_runs_again_only_when_its_files_change(server: Server, checkout: Path) -> None:
    def made() -> str:
        setup = "cat a /proc/sys/kernel/random/uuid >made"
        with Sandbox.create(client=server.client, setup=setup, setup_files=["a*"]) as sb:
            return sb.files.read_text("made")

    first = made()
    assert first.startswith("one\n") and made() == first
    (checkout / "a").write_text("two\n")
    assert made().startswith("two\n")


def test_a_folder_is_built_there(server: Server, checkout: Path) -> None:
    (checkout / "Dockerfile").write_text("FROM host\nARG WORD\nCOPY . /app\nRUN echo $WORD | tee -a /app/a\n")
    (checkout / ".dockerignore").write_text(".env\n.git\n")
    log: list[str] = []

    async def build_and_run() -> str:
        client = AsyncClient(server.client.url, KEY)
        built = await client.build(".", tag="app", args={"WORD": "given"}, on_log=log.append)
        assert built.name == "app"
        async with await AsyncSandbox.create(client=client, image="app") as sb:
            return (await sb.commands.run("test ! -e /app/.env && cat /app/a")).stdout

    assert asyncio.run(build_and_run()) == "one\ngiven\n"
    assert "  given" in log
    with pytest.raises(TiffinError, match="line 2: RUN exit 3: exit code 3"):
        server.client.build(".", dockerfile="FROM host\nRUN exit 3")


def test_errors_keep_their_class_and_field(server: Server, checkout: Path) -> None:
    with pytest.raises(TiffinError) as missing:
        Sandbox.create(client=server.client, repo="absent")
    assert missing.value.field == "repo"
    with pytest.raises(InvalidError) as small:
        Sandbox.create(client=server.client, repo=".", limits=Limits(memory_bytes=1))
    assert small.value.field == "limits.memory_bytes"
    with pytest.raises(PermissionDeniedError, match=r"allow\.images"):
        Sandbox.create(client=server.client, repo=".", image=f"dir:{checkout}")
    with pytest.raises(PermissionDeniedError, match="refused the key"):
        Sandbox.create(client=Client(server.client.url, "not-the-key"), repo=".")


def test_only_files_need_the_program(server: Server, checkout: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TIFFIN_BIN", "no-such-program")
    with pytest.raises(UnavailableError, match=r"'no-such-program' was not found.*sends this machine's files"):
        Sandbox.create(client=server.client, repo=".")
    built = server.client.build({"Dockerfile": "FROM host"})
    Sandbox.create(client=server.client, image=built.id).kill()
