import signal
from typing import Any

import pytest

import tiffin
from tiffin import Sandbox


def test_failure_is_a_result(sb: Sandbox) -> None:
    result = sb.commands.run("printf 'out\\r\\n\\377'; echo $WHO >&2; exit 3", env={"WHO": "me"})
    assert (result.exit_code, result.stdout, result.stderr) == (3, "out\r\n\ufffd", "me\n")
    assert result.stdout_bytes == b"out\r\n\xff"


def test_arguments_are_not_split(sb: Sandbox) -> None:
    assert sb.commands.run(["printf", "[%s]", "a b", "it's"]).stdout == "[a b][it's]"


def test_input_folder_and_timeout(sb: Sandbox) -> None:
    assert sb.commands.run("cat; pwd", stdin="é\n", dir="/tmp").stdout == "é\n/tmp\n"
    result = sb.commands.run("sleep 600", timeout=0.05)
    assert (result.exit_code, result.timed_out) == (124, True)


def test_callbacks_get_whole_characters(sb: Sandbox) -> None:
    seen: list[str] = []
    sb.commands.run("printf '\\303'; sleep 0.1; printf '\\251'", on_stdout=seen.append)
    assert seen == ["é"]


def test_output_past_the_cap_is_counted(sb: Sandbox) -> None:
    result = sb.commands.run(f"head -c {(16 << 20) + 5} /dev/zero")
    assert (len(result.stdout_bytes), result.stdout_dropped, result.missed) == (16 << 20, 5, 0)


def test_lost_output_is_reported(sb: Sandbox) -> None:
    process = sb.commands.start(f"head -c {40 << 20} /dev/zero; touch done")
    sb.commands.run("until [ -e done ]; do sleep 0.02; done")
    result = process.wait()
    assert result.missed > 0
    assert result.missed + len(result.stdout_bytes) + result.stdout_dropped == 40 << 20


def test_a_callback_that_raises_kills_the_command(sb: Sandbox) -> None:
    with pytest.raises(ZeroDivisionError):
        sb.commands.run("echo up; sleep 600", id="doomed", on_stdout=lambda _: 1 / 0)
    assert sb.commands.get("doomed").wait().signal == "SIGKILL"


def test_session(sb: Sandbox) -> None:
    sb.commands.run("cd /tmp", session="s")
    assert sb.commands.run("pwd", session="s").stdout == "/tmp\n"
    sb.commands.end_session("s")
    assert sb.commands.run("pwd", session="s").stdout == "/workspace\n"


def test_background_process(sb: Sandbox) -> None:
    process = sb.commands.start(["cat"], open_stdin=True)
    assert [(p.id, p.args, p.exit) for p in sb.commands.list()] == [(process.id, ["cat"], None)]
    sb.commands.get(process.id).write("hello")
    process.close_stdin()
    assert process.wait().stdout == "hello"
    assert process.output(3).stdout == b"lo"

    sleeper = sb.commands.start(["sleep", "600"])
    sleeper.signal(signal.SIGTERM)
    assert sleeper.wait().exit_code == 143


def test_terminal(sb: Sandbox) -> None:
    process = sb.commands.start("read _; stty size", terminal=tiffin.TerminalSize())
    process.resize(tiffin.TerminalSize(cols=100, rows=30))
    process.write("\n")
    assert "30 100" in process.wait().stdout


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"timeout": 0}, tiffin.InvalidError, "positive number"),
        ({"cwd": "/"}, TypeError, "unknown option 'cwd'.*dir"),
        ({"env": {"N": 1}}, (TypeError, tiffin.InvalidError), "str"),
        ({"user": "no-such-user"}, tiffin.NotFoundError, "no-such-user"),
    ],
)
def test_bad_options(sb: Sandbox, options: dict[str, Any], error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        sb.commands.run("true", **options)


def test_code(sb: Sandbox) -> None:
    sb.code.run("n = 6")
    seen: list[str] = []
    cell = sb.code.run("print('hi'); n * 7", on_stdout=seen.append)
    assert (cell.text, cell.stdout, "".join(seen), cell.error) == ("42", "hi\n", "hi\n", None)

    sb.code.restart("python")
    error = sb.code.run("n").error
    assert error and error.name == "NameError"

    assert sb.code.create("other", language="shell", dir="/tmp").name == "other"
    assert sb.code.run("pwd", context="other").stdout == "/tmp\n"
    sb.code.remove("other")
    assert [context.name for context in sb.code.list()] == ["python"]
