"""Work on a checkout comes home."""

import subprocess
from pathlib import Path

from tiffin import Sandbox


def test_edits_and_commits_are_applied(tmp_path: Path) -> None:
    def at_home(script: str) -> str:
        return subprocess.check_output(script, shell=True, cwd=tmp_path, text=True)

    at_home("git init -q; git config user.name Me; git config user.email me@example.com")
    at_home("echo one >a; git add a; git commit -qm first")
    with Sandbox.create(repo=str(tmp_path), history=True) as sb:
        done = sb.commands.run("echo two >a; git commit -qam second; touch b; git log --format=%s")
        assert done.stdout == "second\nfirst\n"
        assert [file.path for file in sb.apply(paths=["b"], dry_run=True).files] == ["b"]
        assert [commit.subject for commit in sb.apply().commits] == ["second"]
    assert at_home("git log -1 --format=%s; git status --short; cat a") == "second\n?? b\ntwo\n"
