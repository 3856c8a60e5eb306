import os
import re
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def test_the_wheel_runs_the_readme_in_an_empty_environment(tmp_path: Path) -> None:
    def run(*command: str | Path) -> str:
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, text=True)

    uv = (sys.executable, "-m", "uv", "--quiet", "--offline")  # installing the test tools filled its cache
    run(*uv, "build", "--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", ".", PROJECT)
    (wheel,) = tmp_path.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, "empty")
    run(*uv, "pip", "install", "--python", "empty", wheel)
    assert list(tmp_path.glob("empty/**/tiffin/py.typed"))

    sync, asynchronous, _ = re.findall(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)
    for example in (sync, asynchronous):
        assert run(tmp_path / "empty/bin/python", "-c", example) == "42\n"
