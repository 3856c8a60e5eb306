import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { get } from "node:http";
import { after, before, test } from "node:test";
import { Client, Sandbox } from "tiffin-sandbox";
import { until } from "./rig.js";

let sandbox, commands, files;
before(async () => ({ commands, files } = sandbox = await Sandbox.create({ env: { A: "sandbox", B: "sandbox" } })));
after(() => sandbox.kill());

test("a command that fails is a result", async () => {
  const result = await commands.run('cat; echo "$A $B $PWD" >&2; exit 3', {
    stdin: "\ufeffx\r\n",
    env: { B: "call" },
    dir: "/tmp",
  });
  assert.deepEqual([result.stdout, result.stderr, result.exitCode], ["\ufeffx\r\n", "sandbox call /tmp\n", 3]);
  assert.equal((await commands.run(["printf", "[%s]", "a b", "it's"])).stdout, "[a b][it's]");
  assert.equal((await commands.run("kill -TERM $$")).signal, "SIGTERM");
  assert.equal((await commands.run("sleep 600", { timeoutMs: 50 })).timedOut, true);
});

test("callbacks get whole characters and all output, and the result is bounded", async () => {
  const texts = [];
  const script = String.raw`printf 'a\303'; sleep 0.1; printf '\251b'`;
  const result = await commands.run(script, { onStdout: (text) => texts.push(text), maxOutput: 2 });
  assert.deepEqual([texts.join(""), result.stdout, result.stdoutDropped], ["aéb", "a", 2]);
});

test("an abort or a callback that throws kills the command", async () => {
  const controller = new AbortController();
  const reason = new Error("enough");
  const aborts = { signal: controller.signal, onStdout: () => controller.abort(reason) };
  for (const options of [aborts, { onStdout: () => Promise.reject(reason) }]) {
    await assert.rejects(commands.run("echo up; sleep 601", options), reason);
  }
  const ended = async () =>
    (await commands.list()).filter((p) => p.command.includes("601") && p.exit?.signal === "SIGKILL");
  await until("both are killed", async () => (await ended()).length === 2);
});

test("a background process takes input in order, and another handle finds it", async () => {
  const process = await commands.start("cat", { openStdin: true });
  await Promise.all([..."abcdef"].map((letter) => process.write(letter)).concat(process.closeStdin()));
  const again = await (await Sandbox.connect(sandbox.id)).commands.get(process.id);
  assert.equal((await again.wait()).stdout, "abcdef");
  assert.equal((await again.output(4)).stdout, "ef");
});

test("output that the sandbox no longer has is reported", async () => {
  const size = 40_000_000;
  const process = await commands.start(`head -c ${size} /dev/zero`);
  await until("it ends", async () => (await commands.list()).find(({ id }) => id === process.id).exit);
  const { stdout, stdoutDropped, missed } = await process.wait();
  assert.ok(missed > 0);
  assert.equal(missed + stdout.length + stdoutDropped, size);
});

test("terminals and lasting shells", async () => {
  const process = await commands.start("read x; stty size", { terminal: { cols: 80, rows: 24 } });
  await process.resize({ cols: 100, rows: 30 });
  await process.write("\n");
  assert.match((await process.wait()).stdout, /30 100/);
  await commands.run("n=5", { session: "s" });
  assert.equal((await commands.run("echo $n", { session: "s" })).stdout, "5\n");
  await commands.endSession("s");
});

test("files", async () => {
  await files.writeAll([
    { path: "d/a.txt", data: "one\ntwo\n", mode: 0o600 },
    { path: "d/b.md", data: "two" },
  ]);
  await files.write("d/a.txt", "three\n", { append: true });
  assert.equal(await files.edit("d/a.txt", "one", "1"), 1);
  assert.equal(await files.readText("d/a.txt"), "1\ntwo\nthree\n");
  assert.equal(await files.readText("d/a.txt", { offset: 2, length: 3 }), "two");
  const { name, type, size, mode } = await files.stat("d/a.txt");
  assert.deepEqual([name, type, size, mode], ["a.txt", "file", 12, 0o600]);
  assert.deepEqual(
    (await files.glob("d/*.md")).files.map((file) => file.path),
    ["/workspace/d/b.md"],
  );
  assert.deepEqual((await files.search("t.o", { include: "*.txt" })).matches, [
    { path: "/workspace/d/a.txt", line: 2, text: "two" },
  ]);
  await files.writeArchive("copy", files.readArchive("d"));
  await files.move("copy/b.md", "copy/c.md");
  assert.deepEqual(
    (await files.list("copy")).map((file) => file.name),
    ["a.txt", "c.md"],
  );

  await assert.rejects(files.read("missing"), { name: "TiffinError", code: "not_found" });
  await assert.rejects(files.write("d", "x"), { code: "is_dir" });
  await assert.rejects(files.remove("d"), { code: "not_empty" });
  await assert.rejects(files.edit("d/a.txt", "t", "T"), { code: "ambiguous" });
});

test("owners and attributes", async () => {
  await files.write("marked", "");
  await files.setAttrs("marked", { origin: "é", raw: Uint8Array.of(255) }, { prefix: "test." });
  const { origin, raw } = await files.attrs("marked", { prefix: "test." });
  assert.deepEqual([Buffer.from(origin).toString(), [...raw]], ["é", [255]]);
  assert.deepEqual(await files.attrs("marked"), { "test.origin": origin, "test.raw": raw });
  if (process.getuid() !== 0) return; // only root is sure to have a second user in a sandbox
  await files.chown("marked", "65534");
  assert.equal((await files.stat("marked")).uid, 65534);
});

test("a file may be larger than a request", async () => {
  const data = randomBytes(33 << 20);
  await files.writeAll([{ path: "large", data }]);
  assert.ok(data.equals(await files.read("large")));
  await files.remove("large");
});

test("a source that fails leaves the file as it was", async () => {
  await files.write("kept/file", "old");
  async function* source() {
    yield Buffer.alloc(8 << 20); // enough that the server must have begun
    throw new Error("the source broke");
  }
  await assert.rejects(files.write("kept/file", source()), /the source broke/);
  await until("the server gives up", async () =>
    (await sandbox.audit()).some((e) => e.path.endsWith("kept/file") && e.error),
  );
  assert.equal(await files.readText("kept/file"), "old");
});

test("a watch sees changes until it is closed", async () => {
  await files.mkdir("watched");
  const watcher = await files.watch("watched");
  await files.mkdir("watched/new");
  const events = [];
  for await (const event of watcher) {
    events.push(event);
    watcher.close();
  }
  assert.deepEqual(events[0], { op: "create", path: "/workspace/watched/new" });
});

test("code keeps its state", async () => {
  await sandbox.code.run("n = 6");
  const execution = await sandbox.code.run("print('hi'); n * 7");
  assert.deepEqual([execution.stdout, execution.text, execution.error], ["hi\n", "42", undefined]);
  await sandbox.code.restart("python");
  assert.equal((await sandbox.code.run("n")).error.name, "NameError");
});

test("a preview reaches a port", async () => {
  await files.write("site/index.html", "served");
  const server = await commands.start("python3 -m http.server 8000 --bind 127.0.0.1", { dir: "site" });
  await sandbox.waitForPort(8000);
  const { url, token } = await sandbox.preview(8000);
  const { host, port } = new URL(url);
  const response = await new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, headers: { host, "x-tiffin-token": token } }, resolve).on("error", reject);
  });
  assert.equal((await response.toArray()).join(""), "served");
  await server.kill();
});

test("disposal kills what was made, and leaves what was connected to", async () => {
  const labels = { test: randomBytes(8).toString("hex") };
  const made = await Sandbox.create({ network: { allow: ["one.test"] } });
  await made.setLabels(labels);
  await made.setNetwork({ allow: ["two.test"] });
  await (await Sandbox.connect(made.id))[Symbol.asyncDispose]();
  assert.deepEqual(
    (await Sandbox.list(labels)).map(({ id, network }) => [id, network.allow]),
    [[made.id, ["two.test"]]],
  );
  const [refusal] = (await made.commands.run("getent hosts one.test")).refusals;
  assert.deepEqual(refusal, { host: "one.test", reason: "no rule allows it", rule: "one.test" });
  assert.deepEqual((await made.audit()).find((event) => event.refusal).refusal, refusal);
  assert.deepEqual((await made.code.run("getent hosts one.test", { language: "shell" })).refusals, [refusal]);
  await made.pause();
  await assert.rejects(made.commands.run("true"), { code: "paused" });
  await made.resume();
  assert.ok((await made.renew(3_600_000)) > new Date(Date.now() + 3_000_000));
  await made[Symbol.asyncDispose]();
  await made.kill();
  assert.deepEqual(await Sandbox.list(labels), []);
});

test("snapshots, forks and volumes", async () => {
  const client = new Client();
  const name = `t${randomBytes(6).toString("hex")}`;
  const source = await client.create();
  await source.files.write("f", "first");
  assert.ok((await source.diff()).some(({ path, kind }) => path === "/workspace/f" && kind === "added"));
  await source.snapshot({ name });
  const checkpoint = await source.checkpoint();
  assert.deepEqual(await source.checkpoints(), [checkpoint]);
  await source.files.write("f", "second");
  const fork = await source.fork();
  await source.rollback(checkpoint.id);
  await client.createVolume(name);
  const restored = await client.create({ image: name, mounts: [{ volume: name, target: "/data" }] });
  const all = [source, fork, restored];
  assert.deepEqual(await Promise.all(all.map((each) => each.files.readText("f"))), ["first", "second", "first"]);
  await assert.rejects(restored.files.write("/data/f", "x"), { code: "permission" });
  await Promise.all(all.map((each) => each.kill()));

  const count = async () =>
    [...(await client.volumes()), ...(await client.snapshots())].filter((x) => x.name === name).length;
  assert.equal(await count(), 2);
  await client.removeVolume(name);
  await client.removeSnapshot(name);
  assert.equal(await count(), 0);
});

test("bad input is refused by name", async () => {
  await assert.rejects(commands.run("true", { timeout: 5 }), { code: "invalid", message: /"timeout".*timeoutMs/ });
  await assert.rejects(commands.run("true", { timeoutMs: NaN }), { code: "invalid", message: /timeoutMs/ });
  await assert.rejects(Sandbox.create({ limits: { memory: 1 } }), { code: "invalid", message: /memoryBytes/ });
  await assert.rejects(new Client({ url: "localhost:8080" }).list(), { code: "invalid", message: /unix:PATH/ });
});
