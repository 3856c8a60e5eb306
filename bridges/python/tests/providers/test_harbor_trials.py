"""Whole jobs of the real `harbor run`, on small tasks that each need one thing of the environment."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

FROM = "FROM python:3.12-bookworm\n"


def task(solve, check, *, dockerfile=FROM, toml="", **environment):
    """Returns the files of a task whose reward is 1 if the script `check` succeeds."""
    if dockerfile:
        environment["Dockerfile"] = dockerfile
    return {
        "instruction.md": "Do it.",
        "task.toml": toml,
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": f"#!/bin/bash\n(set -ex; {check})\necho $(($? == 0)) >/logs/verifier/reward.txt\n",
        **{f"environment/{name}": text for name, text in environment.items()},
    }


def with_compose(files, text):
    return files | {"environment/docker-compose.yaml": text}


TASKS = {
    "dockerfile": task(
        "sort words >sorted",
        'test "$(xargs </app/sorted) $MODE" = "a b built"',
        dockerfile=FROM + "ENV MODE=built\nWORKDIR /app\nCOPY words .\n",
        words="b\na\n",
    ),
    "ready-image": task(
        "cp given answer",
        'test "$(cat /srv/new/answer) $GREETING" = "42 hello"',
        dockerfile="",
        toml='[environment]\ndocker_image = "python:3.12-bookworm"\nworkdir = "/srv/new"\nenv.GREETING = "hello"\n',
        given="42",
    ),
    "entrypoint": task(
        "until test -e /started; do sleep 0.01; done; cp /started /copied",
        "test -e /copied; test $PWD = /; test ! -e /workspace",
        dockerfile=FROM + """ENTRYPOINT ["sh", "-c", "touch /started; exec \\"$@\\"", "-"]\n""",
    ),
    "lasting-server": task(
        "python3 -m http.server --bind 127.0.0.1 8000 & until curl -s 127.0.0.1:8000; do sleep 0.05; done",
        "curl --fail 127.0.0.1:8000",
    ),
    "agent-user": task(
        "id -un >/tmp/who; touch /etc/forbidden",
        'test "$(cat /tmp/who) $(id -un)" = "nobody root"; test ! -e /etc/forbidden',
        toml='[agent]\nuser = "nobody"\n',
    ),
    "memory-limit": task(
        "python3 -c 'b\"x\" * (256 << 20)'; echo $? >/status",
        "test $(cat /status) = 137",
        toml="[environment]\nmemory_mb = 128\n",
    ),
    "compose": with_compose(
        task("echo $FLAVOUR >answer", "test $(cat /opt/answer) = mint"),
        """
services:
  main:
    build: {context: "${CONTEXT_DIR}"}
    image: ${MAIN_IMAGE_NAME}
    working_dir: /opt
    environment: [FLAVOUR=mint]
    volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
    deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
""",
    ),
}


@pytest.fixture
def run(tmp_path, write):
    """Returns a function that runs a job, and gives each task's reward or the text of its error."""

    def run(tasks, agent="oracle"):
        write({f"tasks/{name}/{path}": text for name, files in tasks.items() for path, text in files.items()})
        harbor = Path(sys.executable).with_name("harbor")
        command = [harbor, "run", "--path=tasks", f"--agent={agent}", "--env=tiffin.harbor:TiffinEnvironment", "--yes"]
        subprocess.run(command, cwd=tmp_path, check=True)
        outcomes = {}
        for path in tmp_path.glob("jobs/*/*/result.json"):
            result = json.loads(path.read_text())
            if error := result["exception_info"]:
                assert not result["verifier_result"]
                outcomes[result["task_name"]] = f"{error['exception_type']}: {error['exception_message']}"
            else:
                outcomes[result["task_name"]] = result["verifier_result"]["rewards"]["reward"]
        return outcomes

    return run


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_only_the_solution_is_rewarded(run, leftovers, agent, reward):
    assert run(TASKS, agent) == dict.fromkeys(TASKS, reward)
    assert not leftovers()


def test_a_shared_server_builds_this_machines_tasks(shared_server, run, leftovers):
    assert run(TASKS) == dict.fromkeys(TASKS, 1)
    assert len(shared_server.client.list_ended({"harbor.task": "dockerfile"})) == 1
    assert not leftovers()


def test_each_phase_has_its_own_network(run, mirror):
    dockerfile = FROM + f"RUN curl --fail {mirror} >/built\n"
    solve = f"curl --fail {mirror}; echo $? >/status"
    reaches, blocked = f"curl --fail {mirror}", f"test $(curl {mirror} || echo refused) = refused"
    offline = '\nnetwork_mode = "no-network"\n'
    listed = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["example.test"]\n'
    tasks = {
        name: task(
            solve,
            f"test $(cat /built) = mirrored; test $(cat /status) {status}; {check}",
            dockerfile=dockerfile,
            toml=toml,
        )
        for name, toml, status, check in (
            ("public", "", "= 0", reaches),
            ("offline", "[environment]" + offline, "!= 0", blocked),
            ("offline-agent", "[agent]" + offline, "!= 0", reaches),
            ("offline-verifier", "[verifier]" + offline, "= 0", blocked),
            ("listed", listed, "!= 0", blocked),
        )
    }
    assert run(tasks) == dict.fromkeys(tasks, 1)


def test_a_task_that_cannot_run_gets_a_reason_and_no_score(run, leftovers, monkeypatch):
    monkeypatch.setenv("USERS_TOKEN", "private")
    plain = task("true", "true")
    allowing = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["%s"]\n'
    refused = {
        "services main, db, but": with_compose(plain, "services: {main: {}, db: {image: postgres}}"),
        "services main and db, but": with_compose(plain, "services: {db: {image: postgres}}"),
        "outside the task's folder": with_compose(plain, "services: {main: {build: ../..}}"),
        "your variable USERS_TOKEN": with_compose(plain, "services: {main: {environment: [USERS_TOKEN]}}"),
        "may not name the path": task("true", "true", toml='[environment]\ndocker_image = "dir:tasks"\n'),
        "allows 192.0.2.0/24": task("true", "true", toml=allowing % "192.0.2.0/24"),
        "allows host.tiffin.internal": task("true", "true", toml=allowing % "host.tiffin.internal"),
        "--override-storage-mb": task("true", "true", toml="[environment]\nmemory_mb = 512\nstorage_mb = 20480\n"),
        "line 2: RUN exit 3": task("true", "true", dockerfile=FROM + "RUN exit 3\n"),
        "exited with 4": task("true", "true", dockerfile=FROM + "ENTRYPOINT exit 4\n"),
    }
    outcomes = run({"sound": plain} | {f"task-{i}": files for i, files in enumerate(refused.values())})
    assert outcomes["sound"] == 1
    for i, reason in enumerate(refused):
        assert reason in outcomes[f"task-{i}"]
    assert not leftovers()
