"""LangChain's suite for sandbox backends. conftest.py applies the expected failures."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from tiffin.deepagents import TiffinBackend

# Where the suite contradicts deepagents' own protocol.
RELATIVE = "the suite wants relative paths from glob, and the protocol absolute ones"
CONTRADICTIONS = {
    "test_write_existing_file_fails": "the suite wants write to refuse a file that exists, and the protocol overwrites",
    "test_glob_with_directories": "the suite wants folders from glob, and the protocol only files",
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
}


class TestTiffin(SandboxIntegrationTests):
    expected_failures = CONTRADICTIONS

    @pytest.fixture(scope="class")
    def sandbox(self) -> Iterator[TiffinBackend]:
        # The suite runs "python", and wants a file that it may not read.
        with TiffinBackend.create(user="1000", env={"PATH": "/tmp/bin:/usr/local/bin:/usr/bin:/bin"}) as backend:
            assert backend.execute('mkdir /tmp/bin && ln -s "$(command -v python3)" /tmp/bin/python').exit_code == 0
            yield backend


class Reference(BaseSandbox):
    """The least that a backend can be: all its file logic is deepagents' own, run on this machine."""

    @property
    def id(self) -> str:
        return "reference"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return ExecuteResponse(done.stdout, done.returncode)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        for path, data in files:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).write_bytes(data)
        return [FileUploadResponse(path) for path, _ in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(path, Path(path).read_bytes()) for path in paths]


class TestReference(SandboxIntegrationTests):
    """Shows that each expected failure is the suite's, and none of Tiffin's."""

    expected_failures = CONTRADICTIONS
    only_expected_failures = True

    @pytest.fixture(scope="class")
    def sandbox(self) -> Reference:
        return Reference()

    @pytest.fixture(autouse=True)
    def sandbox_test_root(self, sandbox: Reference) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as root:
            sandbox.write(f"{root}/probe", "")
            assert sandbox.glob("*", root).matches, "a broken reference would fail every test"
            os.remove(f"{root}/probe")
            yield root
