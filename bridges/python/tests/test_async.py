"""What asyncio adds. The other tests cover the logic, which the two SDKs share."""

import asyncio
import io

import pytest

import tiffin
from tiffin import AsyncSandbox


async def test_each_kind_of_call() -> None:
    async with await AsyncSandbox.create() as sb:
        await sb.files.write("big", io.BytesIO(b"x" * (2 << 20)))
        assert len(await sb.files.read("big")) == 2 << 20
        async with sb.files.watch() as events:
            await sb.files.remove("big")
            assert (await anext(events)).op == "remove"
        with pytest.raises(tiffin.NotFoundError):
            await sb.files.stat("big")
        await sb.set_labels({"a": "async"})
        assert ((await sb.info()).labels, await sb.checkpoints()) == ({"a": "async"}, [])
        assert (await sb.code.run("6 * 7")).text == "42"
    assert sb.id not in [info.id for info in await AsyncSandbox.list()]


async def test_commands_run_together() -> None:
    async with await AsyncSandbox.create() as sb:
        await sb.commands.run("mkfifo pipe")
        reader, _ = await asyncio.gather(sb.commands.run("cat pipe"), sb.commands.run("echo met > pipe"))
        assert reader.stdout == "met\n"


async def test_cancellation_kills_the_command() -> None:
    async with await AsyncSandbox.create() as sb:
        up = asyncio.Event()
        task = asyncio.create_task(sb.commands.run("echo up; sleep 600", id="doomed", on_stdout=lambda _: up.set()))
        await up.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        process = await sb.commands.get("doomed")
        assert (await process.wait()).signal == "SIGKILL"

        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sb.wait_for_port(1), 0.05)


async def test_a_command_is_killed_however_often_its_call_is_cancelled() -> None:
    async with await AsyncSandbox.create() as sb:
        started = asyncio.Event()
        call = asyncio.create_task(sb.commands.run("echo; sleep 120", id="long", on_stdout=lambda _: started.set()))
        await started.wait()
        while call.cancel():
            await asyncio.sleep(0)
        process = await sb.commands.get("long")
        assert (await process.wait()).exit_code == 137
