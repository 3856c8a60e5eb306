"""Turns IPython's syntax into Python that calls tiffin_magics."""

from __future__ import annotations

import ast
import re

MAGICS = "__import__('tiffin_magics')"
# A line's indentation, any "names =", and then "!command" or "%magic".
ESCAPED = re.compile(r"(\s*)([\w.,\[\]()'\" ]+?=\s*)?([!%])(?!=)(.*)", re.DOTALL)
HELP = re.compile(r"(\s*)(?:\?\??([\w.]+)|([\w.]+)\?\??)\s*")
# IPython takes these for magics even with no "%".
AUTOMATIC = re.compile(r"(\s*)((?:pip|cd|ls|cat|mkdir) .*)")


def parse(source: str, name: str) -> ast.Module:
    """Parses a cell that has magics, or raises the SyntaxError of a line that is none."""
    if source.lstrip().startswith("%%"):
        line, _, body = source.lstrip()[2:].partition("\n")
        return ast.parse(f"{MAGICS}.run_cell_magic({line!r}, {body!r})", name)

    # Only the lines that Python refuses are translated, so a string or a modulo stays what it is.
    lines = source.split("\n")
    while True:
        try:
            tree: ast.Module = ast.parse("\n".join(lines), name)
            return tree
        except SyntaxError as error:
            if not translate(lines, min(error.lineno or 1, len(lines)) - 1):
                raise


def translate(lines: list[str], at: int) -> bool:
    """Replaces a line and those that continue it with Python, and reports whether it could."""
    end = at
    while lines[end].endswith("\\") and end + 1 < len(lines):
        end += 1
    line = " ".join([part[:-1] for part in lines[at:end]] + [lines[end]])

    if escaped := ESCAPED.fullmatch(line):
        indent, target, escape, rest = escaped.groups(default="")
        function = "run_line_magic" if escape == "%" else "shell_output" if target else "shell"
        python = f"{indent}{target}{MAGICS}.{function}({rest!r}, locals())"
    elif automatic := AUTOMATIC.fullmatch(line):
        python = f"{automatic[1]}{MAGICS}.run_line_magic({automatic[2]!r}, locals())"
    elif asked := HELP.fullmatch(line):
        python = f"{asked[1]}help({asked[2] or asked[3]})"
    else:
        return False
    if python == lines[at]:
        return False
    lines[at : end + 1] = [python] + [""] * (end - at)  # The later lines keep their numbers.
    return True
