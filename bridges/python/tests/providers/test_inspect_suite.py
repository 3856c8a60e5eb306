"""Inspect's own conformance suite. No test of it is expected to fail."""

import os
import shutil

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from tiffin.inspect_ai import TiffinSandboxEnvironment

# Root passes no test of permissions, and without ps the tests of timeouts check nothing.
DOCKERFILE = """
FROM python:3.12-bookworm
COPY busybox /usr/local/bin/ps
RUN useradd --create-home tester
USER tester
WORKDIR /home/tester
"""


@pytest.fixture(scope="module")
def dockerfile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    shutil.copy(os.environ["TIFFIN_TEST_BUSYBOX"], folder / "busybox")
    (folder / "Dockerfile").write_text(DOCKERFILE)
    return str(folder / "Dockerfile")


@pytest.fixture
async def sandbox_env(dockerfile):
    environments = await TiffinSandboxEnvironment.sample_init("suite", dockerfile, {})
    yield environments["default"]
    await TiffinSandboxEnvironment.sample_cleanup("suite", dockerfile, environments, interrupted=False)


async def test_the_image_has_a_ps_that_shows_arguments(sandbox_env):
    result = await sandbox_env.exec(["sh", "-c", "ps aux; : a-marker"])
    assert "a-marker" in result.stdout
