"""Records, as LCOV, which of some lines Python runs.

A .pth file imports this module. $TIFFIN_COVERAGE is the folder for the records, and its file
"python.list" has the lines to measure, each as "NUMBER PATH". Their statements get a call in front
as they are imported. So all other code runs at full speed, and the project's own tracer keeps working.
"""

from __future__ import annotations

import ast
import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

FOLDER = os.environ["TIFFIN_COVERAGE"]
PROBE = "__tiffin_ran__"

# Tests may replace the functions of os, so these are taken first.
os_open, os_write, os_close = os.open, os.write, os.close
recorded: set[tuple[str, int, int]] = set()
# These are the files to measure by their contents, which an installed copy has too.
targets: dict[bytes, str] = {}
basenames: set[str] = set()
wanted: dict[str, set[int]] = {}
probed_modules: list[CodeType] = []
plain_get_code = SourceFileLoader.get_code


def write(name: str, lines: list[int], count: int) -> None:
    """Adds a record at once, since the process may never exit cleanly."""
    text = f"SF:{name}\n" + "".join(f"DA:{line},{count}\n" for line in lines)
    try:
        descriptor = os_open(FOLDER + "/python.lcov", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        os_write(descriptor, text.encode())
        os_close(descriptor)
    except OSError:
        pass  # A test may have used up the descriptors, and must not fail for that here.


def ran(name: str, first: int, last: int) -> None:
    if (name, first, last) not in recorded:
        recorded.add((name, first, last))
        write(name, list(range(first, last + 1)), 1)


def first_line(statement: ast.stmt) -> int:
    """Returns the line on which a statement starts, which is that of its first decorator if it has any."""
    return min([statement.lineno] + [node.lineno for node in getattr(statement, "decorator_list", [])])


def own_lines(statement: ast.stmt) -> tuple[int, int]:
    """Returns the first and last line of a statement, without the statements within it."""
    first = first_line(statement)
    inner = [first_line(node) for node in ast.walk(statement) if isinstance(node, ast.stmt) and node is not statement]
    last = min(inner) - 1 if inner else statement.end_lineno or first
    return first, max(first, last)


def must_stay_first(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def add_probes(name: str, tree: ast.Module) -> list[int]:
    """Puts a call before each wanted statement, and returns the lines that those calls stand for."""
    lines: list[int] = []
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if not isinstance(statements, list):
                continue
            probed: list[ast.stmt] = []
            for statement in statements:
                first, last = own_lines(statement)
                if not must_stay_first(statement) and not wanted[name].isdisjoint(range(first, last + 1)):
                    lines.extend(range(first, last + 1))
                    arguments: list[ast.expr] = [ast.Constant(name), ast.Constant(first), ast.Constant(last)]
                    probe = ast.Expr(ast.Call(ast.Name(PROBE, ast.Load()), arguments, []))
                    probed.append(ast.fix_missing_locations(ast.copy_location(probe, statement)))
                probed.append(statement)
            setattr(node, field, probed)
    return lines


def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
    source = loader.get_data(loader.path) if os.path.basename(loader.path) in basenames else b""
    if source not in targets:
        return plain_get_code(loader, module)
    name = targets[source]
    if loader.path != name and os.path.realpath(loader.path) != os.path.realpath(name):
        write(name, [-1], 0)  # This line number says that a copy of the file ran.
    tree = ast.parse(source, loader.path)
    add_probes(name, tree)
    code = compile(tree, loader.path, "exec", dont_inherit=True)
    probed_modules.append(code)
    return code


def notice_unprobed(event: str, arguments: tuple[Any, ...]) -> None:
    """Marks with the line 0 a file that runs without being imported, as a script does."""
    if event == "exec" and isinstance(arguments[0], CodeType) and arguments[0] not in probed_modules:
        name = arguments[0].co_filename
        if os.path.basename(name) in basenames:
            write(os.path.abspath(name), [0], 0)


def start() -> None:
    is_first = not os.path.exists(FOLDER + "/python.lcov")
    with open(FOLDER + "/python.list", encoding="utf-8") as listing:
        for entry in listing:
            number, _, name = entry.rstrip("\n").partition(" ")
            wanted.setdefault(name, set()).add(int(number))
    for name in wanted:
        try:
            with open(name, "rb") as file:
                source = file.read()
            if is_first:
                write(name, add_probes(name, ast.parse(source)), 0)
        except (OSError, SyntaxError, ValueError):
            continue  # Importing it will fail in the same way.
        if source in targets:  # The two files cannot be told apart.
            write(name, [0], 0)
            write(targets.pop(source), [0], 0)
        elif source:
            targets[source] = name
            basenames.add(os.path.basename(name))
    setattr(builtins, PROBE, ran)
    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    sys.addaudithook(notice_unprobed)


if sys.version_info >= (3, 8):  # noqa: UP036
    start()
