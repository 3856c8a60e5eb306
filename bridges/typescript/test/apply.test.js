import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "tiffin-sandbox";
import { inScratch, run } from "./rig.js";

test("edits and commits are applied", (t) =>
  inScratch(async (cwd) => {
    const atHome = async (script) => (await run("sh", ["-ec", script], { cwd })).stdout;
    await atHome("git init -q; git config user.name Me; git config user.email me@example.com");
    await atHome("echo one >a; git add a; git commit -qm first");
    const sandbox = await Sandbox.create({ repo: cwd, history: true });
    t.after(() => sandbox.kill());
    const done = await sandbox.commands.run("echo two >a; git commit -qam second; touch b; git log --format=%s");
    assert.equal(done.stdout, "second\nfirst\n");

    const planned = await sandbox.apply({ paths: ["b"], dryRun: true });
    assert.deepEqual(planned.files, [{ path: "b", kind: "added", merged: false, hasMarkers: false }]);
    assert.equal((await sandbox.apply()).commits[0].subject, "second");
    assert.equal(await atHome("git log -1 --format=%s; git status --short; cat a"), "second\n?? b\ntwo\n");
  }));
