"""Stopping, waking and coming back later."""

import subprocess
import sys
import threading

import pytest
from conftest import Server
from polling import eventually

import tiffin
from tiffin import Client, Sandbox
from tiffin.deepagents import TiffinBackend


def test_a_stopped_sandbox_is_listed_found_by_its_name_and_woken_by_a_call() -> None:
    with Sandbox.create(name="py-stop", labels={"test": "stop"}, env={"A": "a"}) as sb:
        sb.files.write("note", "kept ")
        sleeper = sb.commands.start("sleep 600")
        sb.stop()
        assert Sandbox.list({"test": "stop"}) == []
        [info] = Sandbox.list({"test": "stop"}, all=True)
        assert (info.name, info.stopped, info.keep_until) == ("py-stop", True, None)
        assert info.last_stop
        assert info.last_stop.at >= info.created_at
        assert any(item.name == "py-stop" and item.size_bytes for item in Client().disk_usage().items)

        assert Sandbox.connect("py-stop").commands.run("cat note; echo $A").stdout == "kept a\n"
        with pytest.raises(tiffin.NotFoundError):
            sleeper.wait()


def test_a_trail_of_several_pages_is_read_whole(sb: Sandbox) -> None:
    for n in range(50):
        sb.commands.run(f": {n} {'x' * 100_000}")
    assert [int(event.script.split()[1]) for event in sb.audit() if event.kind == "command"] == list(range(50))


def test_a_command_does_not_run_again_after_a_stop(server: Server) -> None:
    sb = Sandbox.create(client=server.client)

    def restart_around_a_stop(_: str) -> None:
        server.kill()
        server.start()
        stopping = threading.Thread(target=sb.stop)  # This thread is inside a call.
        stopping.start()
        stopping.join()

    with pytest.raises(tiffin.StoppedError):
        sb.commands.run("echo ran >>runs; echo began; sleep 600", on_stdout=restart_around_a_stop)
    assert sb.commands.run("cat runs").stdout == "ran\n"


def test_a_second_program_finds_a_threads_files_with_no_server() -> None:
    first = "TiffinBackend.create(labels={'thread': 'tomorrow'}).execute('echo kept >note')"
    subprocess.run([sys.executable, "-c", f"from tiffin.deepagents import TiffinBackend; {first}"], check=True)
    eventually(lambda: Sandbox.list({"thread": "tomorrow"}, all=True)[0].stopped)
    backend = TiffinBackend.connect({"thread": "tomorrow"})
    assert backend.execute("cat note").output == "kept\n"
    assert TiffinBackend.find_or_create(labels={"thread": "tomorrow"}).id == backend.id
    backend.sandbox.kill()


def test_an_empty_sandbox_is_not_handed_over_in_silence() -> None:
    labels = {"thread": "expired"}
    TiffinBackend.find_or_create(labels=labels).sandbox.renew(0.5)
    eventually(lambda: not Sandbox.list(labels, all=True))
    with pytest.raises(tiffin.NotFoundError, match="expired"):
        TiffinBackend.connect(labels)
    with pytest.warns(UserWarning, match="new, empty sandbox"):
        backend = TiffinBackend.find_or_create(labels=labels)
    assert "new, empty sandbox" in backend.execute("true").output
    assert backend.execute("true").output == ""
    backend.sandbox.kill()
