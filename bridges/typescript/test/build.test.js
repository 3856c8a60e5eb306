import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "tiffin-sandbox";
import "./rig.js";

test("a Dockerfile is built, and its sandbox forked many times", async (t) => {
  const client = new Client();
  const log = [];
  const files = { Dockerfile: "FROM host\nARG WORD\nCOPY note /\nRUN echo $WORD | tee -a /note", note: "copied " };
  const built = await client.build(files, { tag: "ts-built", args: { WORD: "given" }, onLog: (line) => log.push(line) });
  t.after(() => client.removeSnapshot(built.id));
  assert.ok(log.includes("  given"), log.join("\n"));

  const sandbox = await client.create({ image: "ts-built" });
  const forks = await sandbox.forkMany(2);
  t.after(() => Promise.all([sandbox, ...forks].map((each) => each.kill())));
  const notes = await Promise.all(forks.map((fork) => fork.files.readText("/note")));
  assert.deepEqual(notes, ["copied given\n", "copied given\n"]);
});

test("a build that fails names its line, and a context cannot climb out", async () => {
  const client = new Client();
  await assert.rejects(client.build({}, { dockerfile: "FROM host\nRUN exit 3" }), /line 2: RUN exit 3: exit code 3/);
  await assert.rejects(client.build({ "../out": "" }, { dockerfile: "FROM host" }), { code: "invalid" });
});
