import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Client, Sandbox } from "tiffin-sandbox";
import { apiKey, inScratch, run, serve, until } from "./rig.js";

/** Calls use with a client that reaches a real server through a proxy, which onReply may break. */
async function throughProxy(onReply, use) {
  const server = await serve("127.0.0.1:0");
  const sockets = [];
  const proxy = createServer((near) => {
    const far = connect(Number(new URL(server.url).port), "127.0.0.1");
    const cut = () => [near, far].forEach((socket) => socket.destroy());
    let request = "";
    near.on("data", (data) => ((request = /^POST \S+/.exec(data)?.[0] ?? request), far.write(data)));
    far.on("data", (data) => onReply({ request, data, near, cut }) || near.write(data));
    for (const socket of [near, far]) sockets.push(socket.on("error", cut).on("close", cut));
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  try {
    const sandbox = await new Client({ url: `http://127.0.0.1:${proxy.address().port}`, apiKey }).create();
    await use(sandbox).finally(() => sandbox.kill());
  } finally {
    proxy.close();
    sockets.forEach((socket) => socket.destroy());
    await server.stop();
  }
}

test("a command runs once and loses no output, however its replies break", async () => {
  const faults = [
    ({ near }) => near.end("HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"),
    ({ cut }) => cut(),
  ];
  let passed = 0;
  let cuts = 0;
  const onReply = (reply) => {
    if (reply.request.endsWith("/Edit")) return (reply.cut(), true);
    if (!reply.request.endsWith("/Exec")) return false;
    if (faults.length > 0) return (faults.shift()(reply), true);
    if ((passed += reply.data.length) < 200_000 || cuts === 2) return false;
    // A stall makes for large reads, so the cut is at a count of bytes and not at the end of one.
    reply.near.end(reply.data.subarray(0, reply.data.length - (passed - 200_000)));
    [passed, cuts] = [0, cuts + 1];
    return true;
  };
  await throughProxy(onReply, async ({ commands, files }) => {
    const { stdout, missed } = await commands.run("echo x >> n; seq 100000");
    assert.deepEqual([faults.length, cuts, missed], [0, 2, 0]);
    assert.ok(stdout === Array.from({ length: 100_000 }, (_, i) => `${i + 1}\n`).join(""));
    assert.equal(await files.readText("n"), "x\n");

    await assert.rejects(files.edit("n", "x", "xy"), { code: "unavailable" });
    assert.equal(await files.readText("n"), "xy\n", "other calls are not repeated");
  });
});

test("a handle renews its sandbox", async () => {
  let renewed = false;
  const onReply = ({ request, data }) => void (renewed ||= request.endsWith("/KeepAlive") && data.includes("200 OK"));
  await throughProxy(onReply, () => until("it is renewed", () => renewed));
});

test("a command outlasts a server that is killed, on a unix socket", () =>
  inScratch(async (dir) => {
    const url = `unix:${join(dir, "api.sock")}`;
    await assert.rejects(new Client({ url, apiKey }).list(), { code: "unavailable", message: /tiffin serve/ });
    let server = await serve(url);
    try {
      await assert.rejects(new Client({ url, apiKey: "wrong" }).list(), { code: "unauthenticated" });
      const sandbox = await new Client({ url, apiKey }).create();
      let seen = "";
      const script = "echo before; until [ -e go ]; do sleep 0.05; done; echo after";
      const process = await sandbox.commands.start(script, { onStdout: (text) => (seen += text) });
      await until("it has begun", () => seen);
      await server.stop("SIGKILL");
      server = await serve(url);
      await sandbox.files.write("go", "");
      assert.equal((await process.wait()).stdout, "before\nafter\n");
      await sandbox.kill();
    } finally {
      await server.stop();
    }
  }));

const program = `import { Sandbox } from "tiffin-sandbox"; console.log((await Sandbox.create()).id);`;
const evaluate = (env) =>
  run(process.execPath, [...(process.versions.bun ? [] : ["--input-type=module"]), "-e", program], { env });

test("a private server lets its program end, and takes its sandboxes along", async () => {
  const id = (await evaluate()).stdout.trim();
  assert.match(id, /^\S+$/);
  await until("the sandbox is gone", async () => !(await run(process.env.TIFFIN_BIN, ["ls"])).stdout.includes(id));
  await assert.rejects(Sandbox.connect(id), { code: /not_found|lost/ });
});

test("a private server that cannot start says why", async () => {
  await assert.rejects(evaluate({ TIFFIN_BIN: "/missing/tiffin" }), {
    stderr: /cannot start \/missing\/tiffin.*go install \.\/cmd\/tiffin/,
  });
  await assert.rejects(evaluate({ TIFFIN_BACKEND: "nonesuch" }), { stderr: /ended with code.*nonesuch/ });
});
