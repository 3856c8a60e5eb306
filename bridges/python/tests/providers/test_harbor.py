"""The calls that Harbor's agents make, beyond those of the oracle."""

import asyncio
import os

import pytest
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from tiffin import AsyncClient, LimitError, Network, NotFoundError, Sandbox
from tiffin._containers import container
from tiffin.harbor import TiffinEnvironment, _transfer


@pytest.fixture
async def start(tmp_path):
    started = []

    async def start(image="python:3.12-bookworm", memory_mb=None, **options):
        config = EnvironmentConfig(docker_image=image, cpus=0.5, memory_mb=memory_mb)
        paths = TrialPaths(tmp_path / "trial")
        started.append(TiffinEnvironment(tmp_path / "environment", "task", tmp_path.name, paths, config, **options))
        await started[-1].start(force_build=False)
        return started[-1]

    yield start
    for environment in started:
        await environment.stop(delete=True)


async def test_exec(start):
    environment = await start(persistent_env={"A": "1"})
    result = await environment.exec("echo $A$B $PWD $UID; echo oh >&2; exit 3", cwd="/tmp", env={"B": "2"}, user=7)
    assert (result.stdout, result.stderr, result.return_code) == ("12 /tmp 7\n", "oh\n", 3)
    assert (await environment.exec("true", cwd="/missing")).return_code == 126
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        await environment.exec("sleep infinity", timeout_sec=1)


async def test_output_arrives_while_the_command_runs(start):
    environment = await start()
    seen = []

    async def on_output(text, stream):
        seen.append((stream, text))
        await environment.upload_file(__file__, "/seen")

    with environment.scoped_output_callback(on_output):
        await environment.exec("echo one; until test -e /seen; do sleep 0.01; done; echo two >&2")
    assert seen == [("stdout", "one\n"), ("stderr", "two\n")]


async def test_a_tree_goes_there_and_back(start, tmp_path, write):
    write({"up/sub/é run.sh": "echo ran", "down/sub/é run.sh": "old", "down/other": "kept"})
    (tmp_path / "up/sub/é run.sh").chmod(0o755)
    (tmp_path / "up/empty").mkdir()
    (tmp_path / "up/link").symlink_to("sub/é run.sh")
    os.link(tmp_path / "up/sub/é run.sh", tmp_path / "up/twin")
    environment = await start()

    await environment.upload_dir(tmp_path / "up", "/new/tree")
    await environment.upload_file(tmp_path / "up/twin", "/tmp")
    script = "./link && ./twin && /tmp/twin && ln -s /etc/passwd outside && mkfifo pipe"
    assert (await environment.exec(script, cwd="/new/tree")).stdout == "ran\n" * 3
    await environment.download_dir("/new/tree", tmp_path / "down")
    assert sorted(os.listdir(tmp_path / "down")) == ["empty", "link", "other", "sub", "twin"]
    assert (tmp_path / "down/link").read_text() == "echo ran"


async def test_a_failed_download_changes_nothing(start, tmp_path, write, monkeypatch):
    write({"file": "old"})
    monkeypatch.setattr(_transfer, "_MAX_DOWNLOAD", 1 << 20)
    environment = await start()
    await environment.exec("mkdir /out; truncate --size 8M /out/file")
    with pytest.raises(NotFoundError):
        await environment.download_file("/missing", tmp_path / "file")
    with pytest.raises(LimitError):
        await environment.download_file("/out/file", tmp_path / "file")
    with pytest.raises(LimitError):
        await environment.download_dir("/out", tmp_path)
    assert (tmp_path / "file").read_text() == "old"


async def test_the_sandbox_has_the_tasks_policy_and_limits(start, tmp_path):
    hosts = ["example.test", "*.example.test"]
    await start(network_policy=NetworkPolicy(network_mode="allowlist", allowed_hosts=hosts))
    (info,) = Sandbox.list({"harbor.session": tmp_path.name})
    assert (info.network, info.enforced.cpus) == (Network(allow=hosts, deny=[]), 0.5)


async def test_a_mount_keeps_its_permissions(start, tmp_path):
    (tmp_path / "shared").mkdir(0o750)
    environment = await start(mounts=[{"type": "bind", "source": str(tmp_path / "shared"), "target": "/shared"}])
    await environment.exec("echo written >/shared/file")
    assert (tmp_path / "shared/file").read_text() == "written\n"
    assert (tmp_path / "shared").stat().st_mode & 0o777 == 0o750


async def test_a_sandbox_that_is_not_deleted_is_stopped(start, tmp_path):
    environment = await start()
    await environment.exec("echo work >/file")
    await environment.stop(delete=False)
    (info,) = Sandbox.list({"harbor.session": tmp_path.name}, all=True)
    kept = Sandbox.connect(info.id)
    assert (info.stopped, kept.files.read_text("/file")) == (True, "work\n")
    kept.kill()


async def test_the_start_waits_for_the_entrypoint_to_hand_over(start, write, monkeypatch):
    monkeypatch.setattr(container, "_HEAD_START", 120)
    dockerfile = 'FROM python:3.12-bookworm\nCOPY start /\nENTRYPOINT ["sh", "/start"]\n'
    write({"environment/Dockerfile": dockerfile, "environment/start": 'sleep 0.3; touch /prepared; exec "$@"'})
    environment = await start(image=None)
    assert await environment.is_file("/prepared")


@pytest.mark.parametrize(("memory_mb", "for_build"), [(64, 2048), (3072, 3072)])
async def test_a_task_can_only_raise_the_memory_of_its_build(start, write, memory_mb, for_build):
    limits = "/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    write({"environment/Dockerfile": f"FROM python:3.12-bookworm\nRUN cat {limits} >/limit; : {memory_mb}\n"})
    environment = await start(image=None, memory_mb=memory_mb)
    assert int((await environment.exec("cat /limit")).stdout) >> 20 == for_build


async def test_a_task_cannot_read_variables_through_a_link(start, tmp_path, tmp_path_factory, write):
    write({"environment/docker-compose.yaml": "services: {main: {environment: [TOKEN]}}"})
    users_file = tmp_path_factory.mktemp("user") / ".env"
    users_file.write_text("TOKEN=private")
    (tmp_path / "environment/.env").symlink_to(users_file)
    with pytest.raises(SandboxBuildFailedError, match="outside the task's folder"):
        await start()


async def test_a_tasks_environment_cannot_be_a_link_to_the_users_files(start, tmp_path, tmp_path_factory):
    (tmp_path / "environment").symlink_to(tmp_path_factory.mktemp("user"))
    with pytest.raises(SandboxBuildFailedError, match="outside the task's folder"):
        await start()


async def test_a_program_still_runs_after_a_download_and_an_upload(start, tmp_path):
    environment = await start()
    await environment.exec("echo 'echo ran' >/built; chmod 6777 /built")
    await environment.download_file("/built", tmp_path / "artifact")
    await environment.upload_file(tmp_path / "artifact", "/graded")
    assert (await environment.exec("/graded")).stdout == "ran\n"
    assert (tmp_path / "artifact").stat().st_mode & 0o7777 == 0o755


async def test_an_upload_replaces_what_the_agent_left_in_its_way(start, tmp_path, write):
    write({f"tests/{name}": f"{name}\n" for name in ("hard", "pipe", "soft", "linked/file")})
    environment = await start()
    await environment.exec("mkdir /tests /real; echo work >/answer")
    await environment.exec("ln /answer hard; mkfifo pipe; ln -s /real linked", cwd="/tests")
    await environment.exec("ln -s /answer /tests/soft; ln -s /answer /real/file")
    await environment.upload_dir(tmp_path / "tests", "/tests")
    result = await environment.exec("cat /answer hard pipe soft /real/file", cwd="/tests")
    assert result.stdout == "work\nhard\npipe\nsoft\nlinked/file\n"


async def test_a_start_that_is_cancelled_still_removes_its_image(start, write, leftovers, monkeypatch):
    remove, reached, may_go_on = AsyncClient.remove_snapshot, asyncio.Event(), asyncio.Event()

    async def remove_late(client, snapshot):
        reached.set()
        await may_go_on.wait()
        await remove(client, snapshot)

    monkeypatch.setattr(AsyncClient, "remove_snapshot", remove_late)
    write({"environment/Dockerfile": "FROM python:3.12-bookworm\nRUN touch /built\n"})
    other_tasks = asyncio.all_tasks()
    starting = asyncio.create_task(start(image=None))
    await reached.wait()
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    may_go_on.set()
    await asyncio.gather(*(asyncio.all_tasks() - other_tasks))
    assert not leftovers() & {snapshot.id for snapshot in await AsyncClient().snapshots()}
