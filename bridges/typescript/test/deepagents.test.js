import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { isSandboxBackend } from "deepagents";
import { TiffinSandbox } from "tiffin-sandbox/deepagents";

// With no PATH, any file tool that ran a program would fail.
let backend;
before(async () => (backend = await TiffinSandbox.create({ env: { PATH: "/nowhere" } }, { maxOutput: 8 })));
after(() => backend[Symbol.asyncDispose]());

test("execute merges the streams in order, and keeps the head and the tail", async () => {
  assert.ok(isSandboxBackend(backend));
  assert.deepEqual(await backend.execute("echo 1; echo 2 >&2; echo 3; exit 4"), {
    output: "1\n2\n3\n",
    exitCode: 4,
    truncated: false,
  });
  const long = await backend.execute("printf abcdefghijklmnopqrstuvwxyz");
  assert.deepEqual([long.output, long.truncated], ["abcd\n[18 characters left out]\nwxyz", true]);
  const hasty = new TiffinSandbox(backend.sandbox, { timeoutMs: 50 });
  assert.match((await hasty.execute("/bin/sleep 600")).output, /Killed after 0.05 s/);
});

test("execute names what the network policy refused", async (t) => {
  const fenced = await TiffinSandbox.create({ network: { allow: ["allowed.test"] } });
  t.after(() => fenced[Symbol.asyncDispose]());
  assert.match((await fenced.execute("getent hosts other.test")).output, /network policy refused other\.test/);
});

test("what read shows, edit matches", async () => {
  const path = "/workspace/a:b.txt";
  await backend.write(path, "one\r\ntwo\f\r\nthree\r\nfour");
  const { content, ...rest } = await backend.read(path, 1, 2);
  assert.equal(content, "two\f\nthree");
  assert.deepEqual(rest, { mimeType: "text/plain", startLine: 2, endLine: 3, totalLines: 4, nextOffset: 3 });
  assert.equal((await backend.edit(path, content, "2.\n3")).occurrences, 1);
  assert.equal((await backend.readRaw(path)).data.content, "one\r\n2.\r\n3\r\nfour");
  for (const old of ["", "o", "absent"]) assert.ok((await backend.edit(path, old, "x")).error, old);
  assert.match((await backend.read(path, 9)).error, /has 4 lines/);
  assert.deepEqual((await backend.grep(".")).matches, [{ path, line: 2, text: "2." }]);
});

test("binary files, listing and deleting", async () => {
  await backend.write("/workspace/d/p.png", "AP8=");
  assert.deepEqual([...(await backend.read("/workspace/d/p.png")).content], [0, 255]);
  assert.deepEqual(
    (await backend.glob("**/*.png")).files.map((file) => file.path),
    ["/workspace/d/p.png"],
  );
  assert.deepEqual(
    (await backend.glob("**/*.png", "/workspace")).files.map((file) => file.path),
    ["d/p.png"],
  );
  assert.ok((await backend.ls("/workspace")).files.some((file) => file.path === "/workspace/d/" && file.is_dir));
  const downloads = await backend.downloadFiles(["/workspace/d", "/missing", "/workspace/d/p.png"]);
  assert.deepEqual(
    downloads.map((each) => each.error),
    ["is_directory", "file_not_found", null],
  );
  assert.equal((await backend.delete("/workspace/d")).error, undefined);
  assert.ok((await backend.delete("/workspace/d")).error);
  assert.deepEqual(await backend.ls("/workspace/d"), { files: [] });
  assert.match((await backend.read("/workspace/d/p.txt")).error, /^Not found/);
});

test("requests that race for one label share a sandbox", async () => {
  const spec = { labels: { thread: "7" } };
  const [first, second] = await Promise.all([TiffinSandbox.findOrCreate(spec), TiffinSandbox.findOrCreate(spec)]);
  assert.equal(first.id, second.id);
  await first.write("/workspace/note", "kept");
  await first[Symbol.asyncDispose]();
  assert.equal((await (await TiffinSandbox.connect(first.id)).read("/workspace/note")).content, "kept");
  await second.sandbox.kill();
  await assert.rejects(TiffinSandbox.findOrCreate({}), { code: "invalid" });
});
