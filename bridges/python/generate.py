"""Regenerates the Connect clients from ../proto, and the sync SDK from the async one.

With --check it changes nothing, and fails if either is stale. It needs buf and ruff
on PATH, and requirements-dev.txt in the Python that runs it.
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import unasync

HERE = Path(__file__).resolve().parent
PACKAGE = HERE / "src" / "tiffin"

# The sync twin of each name, beyond those of the language itself.
TWINS = {
    **{f"Async{name}": name for name in ("Api", "Client", "Code", "Commands", "Files", "Handle", "Process", "Sandbox")},
    **{
        f"{name}ServiceClient": f"{name}ServiceClientSync"
        for name in ("Code", "Command", "File", "Sandbox", "Snapshot", "Volume")
    },
    **{f"intercept_{kind}": f"intercept_{kind}_sync" for kind in ("unary", "client_stream", "server_stream")},
    **{f"a{name}": name for name in ("closing_stream", "http_client", "next", "offload", "shield", "sleep")},
    "AsyncReply": "Reply",
}


def generate_clients(out: Path) -> None:
    scripts = Path(sysconfig.get_path("scripts"))
    raw = out.with_name("raw")
    plugins = [{"local": str(scripts / f"protoc-gen-{name}"), "out": str(raw)} for name in ("py", "connectrpc")]
    template = json.dumps({"version": "v2", "plugins": plugins})
    subprocess.run(["buf", "generate", HERE.parent / "proto", "--template", template], check=True)
    (raw / "tiffin" / "v1").rename(out)


def generate_sync(out: Path) -> None:
    sources = sorted((PACKAGE / "_async").glob("*.py"))
    unasync.unasync_files(map(str, sources), [unasync.Rule(str(PACKAGE / "_async"), str(out), TWINS)])
    for source in sources:
        twin = out / source.name
        text = re.sub(r"Generator\[(\w+), None\]", r"Generator[\1, None, None]", twin.read_text())
        twin.write_text(f"# Generated from _async/{source.name} by generate.py. DO NOT EDIT.\n{text}")
    for command in (["check", "--select=I", "--fix"], ["format"]):
        subprocess.run(["ruff", *command, "--quiet", "--config=pyproject.toml", out], cwd=HERE, check=True)


def contents(folder: Path) -> dict[str, str]:
    return {file.name: file.read_text() for file in folder.glob("*.py")}


def main() -> None:
    for name, generate in (("_gen", generate_clients), ("_sync", generate_sync)):
        with tempfile.TemporaryDirectory() as scratch:
            fresh, kept = Path(scratch, name), PACKAGE / name
            generate(fresh)
            if contents(fresh) == contents(kept):
                continue
            if "--check" in sys.argv:
                sys.exit(f"{kept} is stale: run {sys.executable} {HERE / 'generate.py'}")
            shutil.rmtree(kept, ignore_errors=True)
            shutil.copytree(fresh, kept)


if __name__ == "__main__":
    main()
