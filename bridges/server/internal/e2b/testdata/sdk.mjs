// Drives E2B's JavaScript SDK. The argument is "newest", or "older" for one before 2.51.

import assert from "node:assert/strict";
import { get } from "node:http";
import { createRequire } from "node:module";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(`${process.env.TIFFIN_TEST_E2B}/`);
const newest = process.argv[2] === "newest";
const e2b = require(newest ? "e2b" : "e2b-older");
const { Sandbox } = e2b;

const owner = { suite: `js ${process.argv[2]} & ü=%` };
const sandbox = await Sandbox.create({ metadata: owner, envs: { LEVEL: "sandbox" }, timeoutMs: 1_200_000 });
after(() => sandbox.kill());
const sh = async (script, options, box = sandbox) => (await box.commands.run(script, options)).stdout;

async function until(condition) {
  while (!(await condition())) await sleep(20);
}

test("commands", async () => {
  assert.equal(await sh("echo $(whoami) $PWD $HOME $LEVEL"), "user /home/user /home/user sandbox\n");
  assert.equal(await sh("echo $(whoami) $PWD $LEVEL", { user: "root", envs: { LEVEL: "call" } }), "root /root call\n");
  await assert.rejects(sh("echo out; echo err >&2; exit 3"), { exitCode: 3, stdout: "out\n", stderr: "err\n" });
  await assert.rejects(sh("true", { cwd: "missing" }), e2b.InvalidArgumentError);
  await assert.rejects(sh("true", { user: "stranger" }), e2b.AuthenticationError);
  assert.equal((await sh("head -c 3000000 /dev/zero")).length, 3_000_000);
});

test("a timeout kills the command", async () => {
  await assert.rejects(sh("sleep 601", { timeoutMs: 500 }), e2b.TimeoutError);
  await until(async () => !(await sandbox.commands.list()).some((p) => p.args.includes("sleep 601")));
});

test("a command outlives its stream", async () => {
  const cat = await sandbox.commands.run("echo early; cat", { background: true, stdin: true });
  await until(() => cat.stdout === "early\n");
  await cat.disconnect();
  const again = await sandbox.commands.connect(cat.pid);
  await sandbox.commands.sendStdin(cat.pid, "one ");
  if (newest) {
    const input = await sandbox.commands.streamInput(cat.pid);
    await input.send("two");
    await input.close();
  }
  await sandbox.commands.closeStdin(cat.pid);
  assert.equal((await again.wait()).stdout, newest ? "one two" : "one ");

  const sleeper = await sandbox.commands.run("sleep 600", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  assert.equal(await sleeper.kill(), false);
});

test("terminals", async () => {
  let screen = "";
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) });
  await sandbox.pty.resize(shell.pid, { cols: 101, rows: 33 });
  await sandbox.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
  await shell.wait();
  assert.match(screen, /33 101/);
});

test("files", async () => {
  const { files } = sandbox;
  await files.write([
    { path: "a/b/é.txt", data: "text" },
    { path: "/srv/app/bytes", data: new Uint8Array([0, 255]).buffer },
  ]);
  assert.equal(await sh("stat -c %U a a/b/* /srv/app /srv/app/bytes"), "user\n".repeat(4));
  assert.deepEqual([...(await files.read("/srv/app/bytes", { format: "bytes" }))], [0, 255]);

  await files.write("~/a/zipped", "zipped", { gzip: true, metadata: { origin: "test" } });
  await sh("ln -s b a/link; ln a/zipped hard");
  const { path, size, mode, owner, metadata } = await files.rename("a/zipped", "a/c/moved");
  assert.deepEqual([path, size, mode, owner, metadata], ["/home/user/a/c/moved", 6, 0o644, "user", { origin: "test" }]);
  await files.write("hard", "in place");
  assert.equal((await files.getInfo("a/c/moved")).metadata, undefined);

  const listed = await files.list("a", { depth: 2 });
  assert.deepEqual(listed.map((entry) => entry.name), ["b", "é.txt", "c", "moved", "link"]);
  assert.equal(listed[4].symlinkTarget, "/home/user/a/b");
  assert.deepEqual([await files.makeDir("a/d"), await files.makeDir("a/d")], [true, false]);
  await files.rename("/srv/app/bytes", "/srv/bytes");
  await files.remove("a");
  assert.deepEqual([await files.exists("a"), await files.exists("hard/beneath")], [false, false]);
  await assert.rejects(files.read("a"), e2b.FileNotFoundError);
});

test("watches", async () => {
  const events = [];
  await sandbox.files.makeDir("watched/deep");
  const watch = await sandbox.files.watchDir("watched", (event) => events.push(event), { recursive: true, includeEntry: true });
  await sh("echo x >watched/deep/new");
  await until(() => events.some((event) => event.type === "write"));
  await watch.stop();
  assert.deepEqual([events[0].type, events[0].name, events[0].entry.owner], ["create", "deep/new", "user"]);
});

test("signed URLs", async () => {
  const form = new FormData();
  form.append("file", "signed");
  assert.equal((await fetch(await sandbox.uploadUrl("signed"), { method: "POST", body: form })).status, 200);
  const url = await sandbox.downloadUrl("signed", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "signed");
  for (const refused of [url.replace("path=signed", "path=hard"), await sandbox.downloadUrl("signed", { useSignatureExpiration: -5 })]) {
    assert.equal((await fetch(refused)).status, 401);
  }
  assert.equal((await fetch(url, { method: "POST", body: form })).status, 401);
});

test("ports", async () => {
  const status = () =>
    new Promise((resolve, reject) => {
      const headers = { host: sandbox.getHost(8000) };
      get(process.env.E2B_API_URL, { headers }, (res) => resolve(res.resume().statusCode)).on("error", reject);
    });
  assert.equal(await status(), 502);
  const server = await sandbox.commands.run("python3 -m http.server -b 127.0.0.1", { background: true, timeoutMs: 0 });
  await until(async () => (await status()) === 200);
  await server.kill();
});

test("lifecycle", async () => {
  const box = await Sandbox.create({ metadata: owner, allowInternetAccess: false });
  const secondsLeft = async () => ((await box.getInfo()).endAt - Date.now()) / 1000;
  const info = await box.getInfo();
  assert.deepEqual([info.templateId, info.metadata, info.allowInternetAccess], ["base", owner, false]);
  assert.equal(Math.round((info.endAt - info.startedAt) / 1000), 300);
  await box.setTimeout(3_600_000);
  await Sandbox.connect(box.sandboxId);
  assert.ok((await secondsLeft()) > 3000);

  const pages = Sandbox.list({ query: { metadata: owner }, limit: 1 });
  const ids = [...(await pages.nextItems()), ...(await pages.nextItems())].map((item) => item.sandboxId);
  assert.deepEqual([ids, pages.hasNext], [[box.sandboxId, sandbox.sandboxId], false]);

  await box.updateNetwork({ allowOut: ["allowed.example"], denyOut: [e2b.ALL_TRAFFIC] });
  assert.deepEqual((await box.getInfo()).network.allowOut, ["allowed.example"]);
  assert.ok((await box.getMetrics())[0].memTotal > 0);

  const cat = await box.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 });
  assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning()], [true, false, false]);
  assert.ok((await secondsLeft()) > 3600);
  assert.equal((await Sandbox.list({ query: { metadata: owner, state: ["paused"] } }).nextItems()).length, 1);
  await box.connect();
  assert.ok((await secondsLeft()) <= 300);
  assert.equal((await box.commands.list())[0].pid, cat.pid);

  assert.deepEqual([await box.kill(), await box.kill(), await box.isRunning()], [true, false, false]);
  await assert.rejects(cat.wait(), /killed or reached its end of life/);
  await assert.rejects(box.files.read("any"), /was not found/);
  await assert.rejects(Sandbox.connect(box.sandboxId), e2b.SandboxNotFoundError);
});

test("snapshots and forks", async () => {
  await sandbox.files.write("kept", "kept", { metadata: { origin: "source" } });
  const name = `js-${process.argv[2]}`;
  const { snapshotId } = await sandbox.createSnapshot({ name });
  assert.deepEqual(await sandbox.listSnapshots().nextItems(), [{ snapshotId, names: [name] }]);
  for (const copy of [await Sandbox.create(snapshotId), await Sandbox.create(name), ...(await sandbox.fork({ count: 2 }))]) {
    assert.equal(await sh("echo $(whoami) $(cat kept) >>kept; cat kept", {}, copy), "keptuser kept\n");
    assert.deepEqual((await copy.files.getInfo("kept")).metadata, { origin: "source" });
    await copy.kill();
  }
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
});

test("a sandbox pauses at its timeout, and traffic resumes it", async (t) => {
  const box = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  t.after(() => box.kill());
  await box.files.write("kept", "kept");
  await box.setTimeout(1000);
  while ((await box.getInfo()).state !== "paused") await new Promise((resolve) => setTimeout(resolve, 50));
  assert.equal((await box.commands.run("cat kept")).stdout, "kept");
});

test("refusals", async () => {
  await assert.rejects(Sandbox.create("unheard-of"), /e2b\.templates/);
  await assert.rejects(e2b.Volume.create("data"), /does not support POST "\/volumes"/);
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), e2b.AuthenticationError);
});

if (newest) {
  test("the code interpreter", async (t) => {
    const box = await require("@e2b/code-interpreter").Sandbox.create();
    t.after(() => box.kill());
    const first = await box.runCode("import os; n = 5; print(os.getcwd(), os.environ['A']); '😀' * n", { envs: { A: "é" } });
    assert.deepEqual([first.logs.stdout.join(""), first.text, first.executionCount], ["/home/user é\n", "😀😀😀😀😀", 1]);
    assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
    // An interpreter that stalls for five seconds after an interrupt is killed, so it gets three tries.
    let kept;
    for (let tries = 0; tries < 3 && !kept; tries++) {
      if (tries > 0) await box.runCode("n = 5");
      await assert.rejects(box.runCode("import time; time.sleep(600)", { timeoutMs: 500 }), e2b.TimeoutError);
      kept = (await box.runCode("{'n': n}")).results[0]?.json;
    }
    assert.deepEqual(kept, { n: 5 });

    const context = await box.createCodeContext({ language: "bash", cwd: "/tmp" });
    const run = async (code) => (await box.runCode(code, { context })).logs.stdout.join("");
    assert.equal(await run("x=1; echo $PWD $(whoami) $x"), "/tmp user 1\n");
    await box.restartCodeContext(context);
    assert.equal(await run("echo [$x]"), "[]\n");
    assert.deepEqual((await box.listCodeContexts()).map((each) => each.language), ["python", "javascript", "bash"]);
    await box.removeCodeContext(context);
    // After a refusal the SDK leaves the request's timer running, which would hold Node for a minute.
    await assert.rejects(box.runCode("true", { context, requestTimeoutMs: 0 }), e2b.NotFoundError);
    await assert.rejects(box.runCode("1", { language: "cobol", requestTimeoutMs: 0 }), /cobol/);
  });
}
