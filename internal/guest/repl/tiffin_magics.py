"""IPython's common magics, for an image that has only Python."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

# The Interpreter of cells.py, and its display().
interpreter = vars(builtins)["_tiffin"]
display = vars(builtins)["display"]

VARIABLE = re.compile(r"\{\{|\}\}|\$\$|(?<!\$)\{([^{}]+)\}|\$([A-Za-z_]\w*)")


class UsageError(Exception):
    """A magic that is unknown, or was used wrongly."""


class Lines(list):  # type: ignore[type-arg]
    """The output of `x = !command`, which `n` and `s` join with newlines or spaces."""

    n = property(lambda self: "\n".join(self))
    s = property(lambda self: " ".join(self))


def expand(text: str, scope: dict[str, Any]) -> str:
    """Fills in {expression} and $name. What is not Python's is left for the shell."""

    def fill(match: re.Match[str]) -> str:
        expression = match[1] or match[2]
        if not expression:
            return match[0][0]
        # The shell expands nothing between single quotes, and neither does IPython's $.
        if match[2] and (text.count("'", 0, match.start()) % 2 or hasattr(builtins, expression)):
            return match[0]
        try:
            return str(eval(expression, interpreter.namespace, scope))
        except Exception:
            return match[0]

    return VARIABLE.sub(fill, text)


def run_program(args: list[str], script: str = "", *, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
    """Runs a program whose output goes where print() would, or with `capture` into the result."""
    is_redirected = sys.stdout is not sys.__stdout__
    sys.stdout.flush()
    output = subprocess.PIPE if capture or is_redirected else None
    done = subprocess.run(args, input=script.encode(), stdout=output, stderr=subprocess.STDOUT if capture else output)
    if is_redirected and not capture:
        sys.stdout.write(done.stdout.decode(errors="replace"))
        sys.stderr.write(done.stderr.decode(errors="replace"))
    # It may have been an installer.
    interpreter.find_new_packages()
    importlib.invalidate_caches()
    interpreter.namespace["_exit_code"] = done.returncode
    return done


def in_shell(command: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", command]


def shell(command: str, scope: dict[str, Any]) -> None:
    run_program(in_shell(expand(command, scope)))


def shell_output(command: str, scope: dict[str, Any]) -> Lines:
    done = run_program(in_shell(expand(command, scope)), capture=True)
    return Lines(done.stdout.decode(errors="replace").splitlines())


def value_of(code: str) -> Any:
    return interpreter.value_of(code, "<cell magic>")


def format_time(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * pair[1] >= 1), ("ns", 1e9))
    return f"{seconds * scale:.3g} {unit}" if seconds < 1000 else f"{seconds:.0f} s"


def time_once(line: str, body: str = "") -> Any:
    wall, before = time.perf_counter(), os.times()
    value = value_of(body or line)
    wall, user, system = time.perf_counter() - wall, os.times().user - before.user, os.times().system - before.system
    print(f"CPU times: user {format_time(user)}, sys: {format_time(system)}, total: {format_time(user + system)}")
    print(f"Wall time: {format_time(wall)}")
    return value


def time_often(line: str, body: str = "") -> None:
    counts = {"n": 0, "r": 7}
    while option := re.match(r"-([nr])\s*(\d+)\s*", line):
        counts[option[1]], line = int(option[2]), line[option.end() :]
    timer = timeit.Timer(body or line, setup=line if body else "pass", globals=interpreter.namespace)
    loops, runs = counts["n"] or timer.autorange()[0], counts["r"]
    times = [total / loops for total in timer.repeat(runs, loops)]
    mean = sum(times) / runs
    deviation = (sum((each - mean) ** 2 for each in times) / runs) ** 0.5
    print(f"{format_time(mean)} ± {format_time(deviation)} per loop", end=" ")
    print(f"(mean ± std. dev. of {runs} runs, {loops:,} loops each)")


def change_dir(line: str) -> None:
    quiet, folder = line.startswith("-q"), re.sub(r"^-q\s*", "", line).strip("'\"")
    previous = os.getcwd()
    os.chdir(os.environ.get("OLDPWD", ".") if folder == "-" else os.path.expanduser(folder or "~"))
    os.environ.update(OLDPWD=previous, PWD=os.getcwd())
    if not quiet:
        print(os.getcwd())


def environment(line: str) -> Any:
    name, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
    if value:
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None
    if name and name not in os.environ:
        raise UsageError(f"Environment does not have key: {name}")
    return os.environ[name] if name else dict(os.environ)


def run_script(line: str) -> None:
    previous, sys.argv = sys.argv, shlex.split(line)
    try:
        names = runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        sys.argv = previous
    interpreter.namespace.update({name: value for name, value in names.items() if not name.startswith("__")})


def pipe_to(program: str) -> Callable[[str, str], None]:
    """Returns the cell magic that gives its body to a program, and fails if that does."""

    def magic(line: str, body: str) -> None:
        args = [arg for arg in shlex.split(f"{program} {line}") if arg != "--no-raise-error"]
        done = run_program(args, body + "\n")
        if "--no-raise-error" not in line:
            done.check_returncode()

    return magic


class Captured:
    """What a cell printed under `%%capture NAME`."""

    def __init__(self, stdout: str, stderr: str) -> None:
        self.stdout, self.stderr = stdout, stderr

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)

    __call__ = show


def capture(line: str, body: str) -> None:
    words, stdout, stderr = line.split(), io.StringIO(), io.StringIO()
    with contextlib.ExitStack() as redirects:
        if "--no-stdout" not in words:
            redirects.enter_context(contextlib.redirect_stdout(stdout))
        if "--no-stderr" not in words:
            redirects.enter_context(contextlib.redirect_stderr(stderr))
        value_of(body)
    for name in words:
        if not name.startswith("-"):
            interpreter.namespace[name] = Captured(stdout.getvalue(), stderr.getvalue())


def write_file(line: str, body: str) -> None:
    *options, name = shlex.split(line) or [""]
    if not name:
        raise UsageError("%%writefile needs the name of a file")
    name, append = os.path.expanduser(name), bool({"-a", "--append"} & set(options))
    verb = "Writing" if not os.path.exists(name) else "Appending to" if append else "Overwriting"
    with open(name, "a" if append else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else body + "\n")
    print(verb, name)


def alias(command: str) -> Callable[[str], object]:
    """Returns the line magic that runs a command, with the line as its arguments."""

    def magic(line: str) -> None:
        run_program(in_shell(f"{command} {line}"))

    return magic


def show_as(media_type: str) -> Callable[[str, str], object]:
    return lambda _line, body: display({media_type: body}, raw=True)


LINE_MAGICS: dict[str, Callable[[str], Any]] = {
    "time": time_once,
    "timeit": time_often,
    "cd": change_dir,
    "pwd": lambda _line: os.getcwd(),
    "env": environment,
    "set_env": environment,
    "run": run_script,
    "pip": alias(f"{shlex.quote(sys.executable)} -m pip"),
    # Figures are always shown inline, so there is nothing for these to set.
    "matplotlib": lambda _line: None,
    "config": lambda _line: None,
    **{name: alias(name) for name in ("uv", "conda", "mamba", "ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")},
}
CELL_MAGICS: dict[str, Callable[[str, str], Any]] = {
    "time": time_once,
    "timeit": time_often,
    "capture": capture,
    "writefile": write_file,
    "file": write_file,
    "script": pipe_to(""),
    **{name: pipe_to(name) for name in ("bash", "sh", "perl", "ruby")},
    **dict.fromkeys(("python", "python3"), pipe_to(shlex.quote(sys.executable))),
    **{name: show_as(f"text/{name}") for name in ("html", "markdown", "latex")},
    "svg": show_as("image/svg+xml"),
}


def look_up(line: str, prefix: str, magics: dict[str, Any], scope: dict[str, Any]) -> tuple[Any, str]:
    """Returns the magic that a line starts with, and its argument."""
    name, *rest = line.split(maxsplit=1) or [""]
    if name not in magics:
        known = ", ".join(prefix + each for each in sorted(magics))
        raise UsageError(f"the magic {prefix}{name} is not one of {known}. The language jupyter:python3 has them all")
    argument = "".join(rest).strip()
    return magics[name], argument if name in ("time", "timeit") else expand(argument, scope)


def run_line_magic(line: str, scope: dict[str, Any]) -> Any:
    magic, argument = look_up(line, "%", LINE_MAGICS, scope)
    return magic(argument)


def run_cell_magic(line: str, body: str) -> Any:
    magic, argument = look_up(line, "%%", CELL_MAGICS, {})
    return magic(argument, body)
