import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as mastra from "@mastra/core/workspace";
import { Sandbox } from "tiffin-sandbox";
import { TiffinSandbox } from "tiffin-sandbox/mastra";
import { until } from "./rig.js";

const sandbox = new TiffinSandbox({ id: "thread-1", env: { A: "a" } });
const fs = sandbox.filesystem;
after(() => sandbox[Symbol.asyncDispose]());

test("commands start the sandbox, and take a script or arguments", async () => {
  assert.equal((await sandbox.executeCommand("cat; echo $A && pwd", [], { cwd: "/tmp" })).stdout, "a\n/tmp\n");
  assert.equal((await sandbox.executeCommand("printf", ["[%s]", "a b", "it's"])).stdout, "[a b][it's]");
  assert.equal((await sandbox.executeCommand("sleep 600", [], { timeout: 50 })).timedOut, true);
  const aborted = await sandbox.executeCommand("sleep 600", [], { abortSignal: AbortSignal.timeout(50) });
  assert.deepEqual([aborted.success, aborted.killed, aborted.timedOut], [false, true, false]);
  assert.equal((await sandbox.getInfo()).metadata.sandboxId, sandbox.sandboxId);
});

test("a command's result names what the network policy refused", async (t) => {
  const fenced = new TiffinSandbox({ spec: { network: { allow: ["allowed.test"] } } });
  t.after(() => fenced[Symbol.asyncDispose]());
  assert.match((await fenced.executeCommand("getent hosts other.test")).stderr, /network policy refused other\.test/);
});

test("a later request finds the sandbox and its processes", async () => {
  const spawned = await sandbox.processes.spawn("cat");
  await spawned.sendStdin("early ");
  await until("it echoes", () => spawned.stdout);
  for (const options of [{ id: "thread-1" }, { sandboxId: sandbox.sandboxId }]) {
    assert.deepEqual(await new TiffinSandbox(options).start(), { outcome: "connected" });
  }
  const { processes } = new TiffinSandbox({ id: "thread-1" });
  assert.deepEqual(
    (await processes.list()).map(({ pid, running }) => [pid, running]),
    [[spawned.pid, true]],
  );
  const found = await processes.get(spawned.pid);
  await found.sendStdin("late");
  await found.closeStdin();
  assert.equal((await found.wait()).stdout, "early late");
  assert.equal(await processes.get("missing"), undefined);
  assert.equal(await processes.kill((await processes.spawn("sleep 600")).pid), true);
});

test("stop keeps the files, and destroy ends the sandbox", async () => {
  const other = new TiffinSandbox();
  await other.writeFiles([{ path: "f", content: "kept" }]);
  await other._stop();
  assert.equal((await other.executeCommand("cat f")).stdout, "kept");
  await other._destroy();
  assert.deepEqual(await Sandbox.list({ "mastra.id": other.id }, { all: true }), []);
});

test("the file system", async () => {
  await fs.writeFile("d/e/a.txt", "one\n");
  await fs.appendFile("d/e/a.txt", "é two\nthree\n");
  await fs.copyFile("d/e", "d/f", { recursive: true });
  await fs.copyFile("d/f/a.txt", "d/.hidden");
  await fs.moveFile("d/f/a.txt", "d/g/b.md");
  assert.equal(await fs.readFile("/workspace/d/g/b.md", { encoding: "utf8" }), "one\né two\nthree\n");
  const names = (await fs.readdir("d", { recursive: true, extension: "md" })).map((entry) => entry.name);
  assert.deepEqual(names, ["e", "f", "g", "g/b.md"]);

  const search = { pattern: "TW.", path: "d", caseSensitive: false, includeHidden: false, contextLines: 1 };
  const matches = [{ line: 2, column: 2, text: "é two", before: ["one"], after: ["three"] }];
  assert.deepEqual(await fs.grep(search), [
    { path: "e/a.txt", matches },
    { path: "g/b.md", matches },
  ]);
  await fs.writeFile("d/e/a.txt", "new", { expectedMtime: (await fs.stat("d/e/a.txt")).modifiedAt });

  for (const [attempt, kind] of [
    [() => fs.readFile("missing"), mastra.FileNotFoundError],
    [() => fs.readdir("missing"), mastra.DirectoryNotFoundError],
    [() => fs.writeFile("missing/f", "", { recursive: false }), mastra.DirectoryNotFoundError],
    [() => fs.writeFile("d/e/a.txt", "", { overwrite: false }), mastra.FileExistsError],
    [() => fs.writeFile("d/e/a.txt", "", { expectedMtime: new Date(1) }), mastra.StaleFileError],
    [() => fs.deleteFile("d"), mastra.IsDirectoryError],
    [() => fs.rmdir("d/e/a.txt"), mastra.NotDirectoryError],
    [() => fs.rmdir("d"), mastra.DirectoryNotEmptyError],
    [() => fs.grep({ ...search, pattern: "a(?=b)" }), mastra.UnsupportedGrepPatternError],
  ]) {
    await assert.rejects(attempt, kind, String(attempt));
  }
  await fs.rmdir("d", { recursive: true });
  assert.equal(await fs.exists("d"), false);
});
