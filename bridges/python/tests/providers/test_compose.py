"""How Compose files are read."""

import pytest

from tiffin import Healthcheck, Limits
from tiffin._containers import compose
from tiffin._containers.service import Build, DefinitionError, Service

VARIABLES = {"SET": "a: b", "EMPTY": ""}


@pytest.fixture
def read(tmp_path):
    def read(service, encoding="utf-8"):
        (tmp_path / "compose.yaml").write_bytes(f"version: '3'\r\nservices:\r\n  app: {service}\r\n".encode(encoding))
        return compose.read(tmp_path / "compose.yaml", Service(image="base"), VARIABLES.get)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_whole_service(read, tmp_path, encoding):
    text = """{
        build: {context: app, dockerfile: dev.Dockerfile, target: test, args: [N=1, SET]},
        entrypoint: "/start 'a b'", command: [serve, 80], working_dir: /srv, user: 1000, init: true, x-local: true,
        environment: {DEBUG: true, PORT: 80, SET: null, UNSET: null, NAME: é}, network_mode: none, pids_limit: 50,
        deploy: {resources: {limits: {cpus: '1.5', memory: 0.5gb}}},
        healthcheck: {test: exit 0, interval: 1m30s, timeout: 500ms}}"""
    assert read(text, encoding) == Service(
        name="app",
        image=Build(tmp_path / "app", tmp_path / "app/dev.Dockerfile", "test", (("N", "1"), ("SET", "a: b"))),
        entrypoint=["/start", "a b"],
        command=["serve", "80"],
        healthcheck=Healthcheck(["CMD-SHELL", "exit 0"], interval=90, timeout=0.5, start_period=0, retries=0),
        workdir="/srv",
        user="1000",
        env={"DEBUG": "true", "PORT": "80", "SET": "a: b", "NAME": "é"},
        limits=Limits(cpus=1.5, memory_bytes=512 << 20, pids=50),
        offline=True,
    )


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("$SET/${SET}", "a: b/a: b"),
        ("$$SET", "$SET"),
        ("${UNSET}", ""),
        ("{print $1} $é $SETé", "{print $1} $é a: bé"),
        ("${EMPTY-x}|${EMPTY:-x}|${UNSET-$SET}", "|x|a: b"),
        ("${EMPTY+x}|${EMPTY:+x}", "x|"),
        ("${FROM_FILE}", "file"),
    ],
)
def test_variables(read, write, text, want):
    write({".env": "FROM_FILE=file\nSET=overridden\n"})
    assert read(f"{{environment: {{V: '{text}'}}}}").env == {"V": want}


@pytest.mark.parametrize(
    ("service", "reason"),
    [
        ("{privileged: true}", "services.app.privileged: Tiffin does not support it"),
        ("{networks: [inner]}", "services.app.networks: Tiffin does not support it"),
        ("{}\nnetworks: {default: {internal: true}}", "networks: Tiffin does not support it"),
        ("{network_mode: host}", "services.app.network_mode"),
        ("{volumes: ['./data:/data']}", "may not mount the volume './data:/data'"),
        ("{image: 'dir:/srv'}", "may not name the path"),
        ("{mem_limit: lots}", "mem_limit: .*such as 512m"),
        ("{user: '${UNSET:?name a user}'}", "UNSET is not set: name a user"),
        ("{user: '${A:-${B}}'}", "cannot read the variable"),
        ("{}\n  db: {}", "services app, db, but"),
        ("[", "line"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, service, reason):
    with pytest.raises(DefinitionError, match=f"(?s)compose.yaml: .*{reason}"):
        read(service)


def test_aliases_and_merges(read):
    text = "{x-shared: &shared {A: one}, environment: {<<: *shared, B: &two two, C: *two}}"
    assert read(text).env == {"A": "one", "B": "two", "C": "two"}


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}"])
def test_aliases_that_double_are_refused(read, level):
    levels = "".join(f"\nx-{n + 1}: &a{n + 1} {level.format(n)}" for n in range(60))
    with pytest.raises(DefinitionError, match="over 1 MiB with its aliases"):
        read("{}\nx-0: &a0 {key: value}" + levels)


def test_endless_values_are_refused(read):
    with pytest.raises(DefinitionError, match="over 1 MiB with its aliases"):
        read("{command: &loop [*loop]}")
    with pytest.raises(DefinitionError, match="nested too deeply"):
        read("{command: " + "[" * 2000 + "]" * 2000 + "}")


@pytest.mark.parametrize("word", ["yes", "NO", "on", "off", "12:30", "1:30.5", "2024-01-01"])
def test_words_that_only_old_yaml_converts_stay_text(read, word):
    service = read(f"{{command: [run, {word}], environment: {{V: {word}}}}}")
    assert (service.command, service.env) == (["run", word], {"V": word})
