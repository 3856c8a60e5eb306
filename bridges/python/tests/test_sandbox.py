import http.client
import http.server
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import tiffin
from tiffin import Client, Sandbox


def test_only_the_creator_kills() -> None:
    with Sandbox.create(labels={"test": "life"}, env={"A": "b"}, ttl=600) as sb:
        (info,) = Sandbox.list({"test": "life"})
        assert (info.id, info.workdir, info.auto_renew) == (sb.id, sb.workdir, False)
        assert info.expires_at and 590 < (info.expires_at - info.created_at).total_seconds() < 660
        with Sandbox.connect(sb.id) as other:
            assert other.commands.run("echo $A").stdout == "b\n"
        sb.set_labels({"test": "life", "step": "2"})
        assert [found.id for found in Sandbox.list({"step": "2"})] == [sb.id]
        assert sb.renew(no_expiry=True).expires_at is None
    sb.kill()
    assert Sandbox.list({"test": "life"}) == []
    with pytest.raises((tiffin.LostError, tiffin.NotFoundError)):
        sb.commands.run("true")


def test_pause_metrics_and_audit(sb: Sandbox) -> None:
    sb.commands.start(["sleep", "600"])
    sb.pause()
    with pytest.raises(tiffin.PausedError):
        sb.commands.run("true")
    sb.resume()
    assert sb.metrics().processes >= 1
    assert ["sleep", "600"] in [event.args for event in sb.audit()]


def test_snapshots(sb: Sandbox) -> None:
    sb.files.write("f", "1")
    assert tiffin.Change("/workspace/f", "added", directory=False, mode=0o644) in sb.diff()
    checkpoint, snapshot = sb.checkpoint(), sb.snapshot("python-test")
    assert sb.checkpoints() == [checkpoint]
    sb.files.write("f", "2")
    with sb.fork() as fork, Sandbox.create(image="python-test") as copy:
        sb.rollback(checkpoint.id)
        assert [each.files.read("f") for each in (sb, fork, copy)] == [b"1", b"2", b"1"]
    sb.kill()
    assert snapshot in Client().snapshots()
    Client().remove_snapshot(snapshot.name)
    assert snapshot not in Client().snapshots()


def test_many_forks_of_a_built_image(tmp_path: Path) -> None:
    client = Client()
    log: list[str] = []
    (tmp_path / "Dockerfile").write_text("FROM host\nARG WORD\nENV KEPT=$WORD\nRUN echo step ran\n")
    first = client.build(tmp_path, args={"WORD": "given"}, on_log=log.append)
    assert "  step ran" in log
    files: dict[str, str | bytes] = {"Dockerfile": f"FROM {first.id}\nCOPY a /app/\n", "a/data": b"\xff"}
    assert client.build(files, tag="py-built").name == "py-built"
    with Sandbox.create(image="py-built") as sb:
        forks = sb.fork_many(2)
    assert len({fork.id for fork in forks}) == 2
    for fork in forks:
        with fork:
            assert (fork.commands.run("echo $KEPT").stdout, fork.files.read("/app/data")) == ("given\n", b"\xff")
    with pytest.raises(tiffin.InvalidError, match="line 2: RUN exit 3: exit code 3"):
        client.build({}, dockerfile="FROM host\nRUN exit 3")
    for snapshot in (first.id, "py-built"):
        client.remove_snapshot(snapshot)


def test_a_setup_sees_its_files(tmp_path: Path) -> None:
    lock = tmp_path / "deps.lock"
    for version in (b"1", b"2"):
        lock.write_bytes(version)
        with Sandbox.create(setup="cp deps.lock installed", setup_files=[lock]) as sb:
            assert sb.files.read("installed") == version


def test_volumes() -> None:
    client, mount = Client(), tiffin.Mount(volume="python-test", target="/data", writable=True)
    client.create_volume(mount.volume)
    for _ in range(2):
        with Sandbox.create(mounts=[mount]) as sb:
            log = sb.commands.run("echo x >> /data/log; cat /data/log").stdout
            assert sb.info().mounts == [mount]
    assert log == "x\nx\n"
    assert [volume.name for volume in client.volumes()] == [mount.volume]
    client.remove_volume(mount.volume)
    assert client.volumes() == []


def test_network() -> None:
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        address = f"host.tiffin.internal:{mock.server_port}"
        code = f"import http.client as h; c = h.HTTPConnection('{address}'); c.request('GET', '/'); c.getresponse()"
        with Sandbox.create(network=tiffin.Network(allow=[address])) as sb:
            assert sb.commands.run(["python3", "-c", code]).exit_code == 0
            sb.set_network(tiffin.Network())
            refused = sb.commands.run(["python3", "-c", code])
            assert refused.exit_code == 1 and refused.refusals[0].host.startswith("host.tiffin.internal")
            assert refused.refusals[0] in [event.refusal for event in sb.audit()]
            assert sb.code.run(code).refusals
        mock.shutdown()
    with pytest.raises(tiffin.InvalidError, match="takes a list"):
        Sandbox.create(network=tiffin.Network(allow="pypi"))


def test_preview(sb: Sandbox) -> None:
    with pytest.raises(tiffin.TimedOutError, match="port 8000"):
        sb.wait_for_port(8000, timeout=0.05)
    sb.files.write("index.html", "hello")
    sb.commands.start("python3 -m http.server 8000 --bind 127.0.0.1")
    sb.wait_for_port(8000)
    preview = sb.preview(8000)
    url = urlsplit(preview.url)
    connection = http.client.HTTPConnection("127.0.0.1", url.port)
    connection.request("GET", "/", headers={"Host": url.netloc, "X-Tiffin-Token": preview.token})
    assert connection.getresponse().read() == b"hello"
    connection.close()
