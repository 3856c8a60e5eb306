import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Client, Sandbox } from "tiffin-sandbox";
import { TiffinSandbox } from "tiffin-sandbox/deepagents";
import { run, until } from "./rig.js";

/** Runs a module in another process, which has a private server of its own, and returns its output. */
async function inAnotherProgram(source) {
  const { stdout } = await run(process.execPath, ["--input-type=module", "--eval", source]);
  return stdout;
}

test("a stopped sandbox is listed, found by its name and woken by a call", async (t) => {
  const sandbox = await Sandbox.create({ name: "ts-stop", labels: { test: "stop" }, env: { A: "a" } });
  t.after(() => sandbox.kill());
  await sandbox.files.write("note", "kept ");
  const sleeping = assert.rejects(sandbox.commands.run("touch began; sleep 600"), { code: "stopped" });
  await until("it runs", async () => (await sandbox.files.list(".")).length === 2);
  await sandbox.stop();
  await sleeping;

  assert.deepEqual(await Sandbox.list({ test: "stop" }), []);
  const [info] = await Sandbox.list({ test: "stop" }, { all: true });
  assert.deepEqual([info.name, info.stopped, info.keepUntil, info.survivesCrash], ["ts-stop", true, undefined, true]);
  assert.ok(info.lastStop.at >= info.createdAt);
  const { items } = await new Client().diskUsage();
  assert.ok(items.find((item) => item.name === "ts-stop").sizeBytes > 0);

  const again = await Sandbox.connect("ts-stop");
  assert.equal((await again.info()).stopped, true);
  assert.equal((await again.commands.run("cat note; echo $A")).stdout, "kept a\n");
  await assert.rejects(Sandbox.create({ name: "ts-stop" }), { code: "exists", field: "name" });
  await assert.rejects(Sandbox.create({ onExpiry: "keep" }), { code: "invalid", field: "onExpiry" });
});

test("a trail of several pages is read whole", async (t) => {
  const sandbox = await Sandbox.create();
  t.after(() => sandbox.kill());
  for (let n = 0; n < 50; n++) await sandbox.commands.run(`: ${n} ${"x".repeat(100_000)}`);
  const commands = (await sandbox.audit()).filter((event) => event.kind === "command");
  assert.deepEqual(
    commands.map((event) => Number(event.command.split(" ")[1])),
    [...Array(50).keys()],
  );
});

test("a second program finds a thread's files, with no server", async () => {
  const mastra = `
    import { TiffinSandbox } from "tiffin-sandbox/mastra";
    const sandbox = new TiffinSandbox({ id: "thread-tomorrow" });`;
  await inAnotherProgram(`${mastra} await sandbox.executeCommand("echo mastra >note");`);
  const read = `${mastra} process.stdout.write((await sandbox.executeCommand("cat note")).stdout);`;
  assert.equal(await inAnotherProgram(`${read} await sandbox.destroy();`), "mastra\n");

  const deepagents = `
    import { TiffinSandbox } from "tiffin-sandbox/deepagents";
    const backend = await TiffinSandbox.findOrCreate({ labels: { thread: "tomorrow" } });`;
  await inAnotherProgram(`${deepagents} await backend.execute("echo deepagents >note");`);
  await until("it stops", async () => (await Sandbox.list({ thread: "tomorrow" }, { all: true }))[0].stopped);
  const backend = await TiffinSandbox.findOrCreate({ labels: { thread: "tomorrow" } });
  assert.equal((await backend.execute("cat note")).output, "deepagents\n");
  await backend.sandbox.kill();
});

test("an empty sandbox is not handed over in silence", async () => {
  const labels = { thread: "expired" };
  await (await TiffinSandbox.findOrCreate({ labels })).sandbox.renew(500);
  await until("it expires", async () => (await Sandbox.list(labels, { all: true })).length === 0);
  const warned = once(process, "warning");
  const backend = await TiffinSandbox.findOrCreate({ labels });
  assert.match((await warned)[0].message, /new, empty sandbox.*expired/);
  assert.match((await backend.execute("true")).output, /new, empty sandbox/);
  assert.equal((await backend.execute("true")).output, "");
  await backend.sandbox.kill();
});
