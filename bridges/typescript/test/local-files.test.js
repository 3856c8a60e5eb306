// A checkout, set-up files, a build's context and apply are the client's, even with a shared
// server. That allows no host path, so it cannot have read any of these files by itself.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "tiffin-sandbox";
import { apiKey, inScratch, run, serve } from "./rig.js";

/** Calls use with a client of a new shared server, a checkout, and a way to run scripts in that. */
function withServer(use) {
  return inScratch(async (dir) => {
    const atHome = async (script) => (await run("sh", ["-ec", script], { cwd: dir })).stdout;
    await atHome("git init -q; git config user.name Me; git config user.email me@example.com");
    await atHome("echo one >a; echo .env >.gitignore; echo secret >.env; git add .; git commit -qm first");
    const server = await serve("127.0.0.1:0");
    try {
      await use({ client: new Client({ url: server.url, apiKey }), url: server.url, dir, atHome });
    } finally {
      await server.stop();
    }
  });
}

test("a checkout goes to a shared server, and the work comes home", () =>
  withServer(async ({ client, dir, atHome }) => {
    const setup = { setup: "cp a /seen", setupFiles: [join(dir, "a*")] };
    const sandbox = await client.create({ repo: dir, history: true, ...setup });
    try {
      const done = await sandbox.commands.run("test ! -e .env && echo two >a && git commit -qam second && cat /seen");
      assert.equal(done.stdout, "one\n");
      assert.equal((await sandbox.apply()).commits[0].subject, "second");
    } finally {
      await sandbox.kill();
    }
    assert.equal(await atHome("git log --format=%s; git status --short; cat a"), "second\nfirst\ntwo\n");
  }));

test("a folder is built on a shared server", () =>
  withServer(async ({ client, dir }) => {
    writeFileSync(join(dir, "Dockerfile"), "FROM host\nCOPY . /app\nRUN echo built | tee -a /app/a\n");
    writeFileSync(join(dir, ".dockerignore"), ".env\n.git\n");
    const log = [];
    const built = await client.build(dir, { noCache: true, onLog: (line) => log.push(line) });
    assert.ok(log.includes("  built"), log.join("\n"));
    const sandbox = await client.create({ image: built.id });
    try {
      assert.equal((await sandbox.commands.run("test ! -e /app/.env && cat /app/a")).stdout, "one\nbuilt\n");
    } finally {
      await sandbox.kill();
    }
  }));

test("errors keep their code and field, and a missing program is named", () =>
  withServer(async ({ client, url, dir }) => {
    await assert.rejects(client.create({ repo: join(dir, "absent") }), { field: "repo" });
    await assert.rejects(client.create({ repo: dir, image: `dir:${dir}` }), { code: "permission" });
    await assert.rejects(new Client({ url, apiKey: "not-the-key" }).create({ repo: dir }), /refused the key/);

    const program = process.env.TIFFIN_BIN;
    process.env.TIFFIN_BIN = "no-such-program";
    try {
      const message = /cannot start no-such-program.*sends this machine's files/;
      await assert.rejects(client.create({ repo: dir }), { code: "unavailable", message });
      await (await client.create()).kill();
    } finally {
      process.env.TIFFIN_BIN = program;
    }
  }));
