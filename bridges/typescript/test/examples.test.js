// The examples run as they are, with the real frameworks. Only the model is a script.

import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { inScratch, root, run } from "./rig.js";

const path = "/workspace/answer.py";
const content = "print('answer', 6 * sevn)\n";
const command = "cd /workspace && python3 answer.py";

/** Serves a model that makes the calls in turn, and then says what the last returned. */
function scriptedModel(calls, results) {
  return createServer(async (request, response) => {
    const { messages, model } = await json(request);
    results.splice(
      0,
      Infinity,
      ...messages.filter(({ role }) => role === "tool").map((each) => JSON.stringify(each.content)),
    );
    const [name, input] = calls[results.length] ?? [];
    const call = {
      id: `call${results.length}`,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    };
    const message = {
      role: "assistant",
      ...(name ? { content: "", tool_calls: [call] } : { content: results.at(-1) }),
    };
    const choices = [{ index: 0, message, finish_reason: name ? "tool_calls" : "stop" }];
    response.setHeader("Content-Type", "application/json");
    response.end(JSON.stringify({ id: `reply${results.length}`, model, choices }));
  }).listen(0, "127.0.0.1");
}

function drive(example, calls) {
  return inScratch(async (dir) => {
    for (const name of [example, "package.json"])
      cpSync(join(root, "../../examples/typescript", name), join(dir, name));
    mkdirSync(join(dir, "node_modules"));
    symlinkSync(root, join(dir, "node_modules/tiffin-sandbox"));
    for (const name of ["deepagents", "@langchain", "@mastra"]) {
      symlinkSync(join(root, "node_modules", name), join(dir, "node_modules", name));
    }
    const results = [];
    const model = scriptedModel(calls, results);
    await once(model, "listening");
    const env = {
      OPENAI_BASE_URL: `http://127.0.0.1:${model.address().port}/v1`,
      OPENAI_API_KEY: "none",
      OPENAI_MODEL: "script",
    };
    const { stdout } = await run(
      process.execPath,
      ["--import", join(root, "test/loopback-only.js"), example, "What is 6 times 7?"],
      { cwd: dir, env },
    ).finally(() => model.close());
    assert.match(results[1], /NameError/);
    assert.match(results[2], /6 \* sevn/);
    assert.doesNotMatch(results[2], /\b1\s*(\\t|→)\s*1\b/, "one column of line numbers");
    assert.match(stdout, /answer 42/);
  });
}

test("a deepagents agent writes a program, runs it, fixes it and runs it again", () =>
  drive("deepagents-agent.js", [
    ["write_file", { file_path: path, content }],
    ["execute", { command }],
    ["read_file", { file_path: path }],
    ["edit_file", { file_path: path, old_string: "sevn", new_string: "7" }],
    ["execute", { command }],
  ]));

test("a Mastra agent writes a program, runs it, fixes it and runs it again", () =>
  drive("mastra-agent.js", [
    ["mastra_workspace_write_file", { path, content }],
    ["mastra_workspace_execute_command", { command }],
    ["mastra_workspace_read_file", { path }],
    ["mastra_workspace_edit_file", { path, old_string: "sevn", new_string: "7" }],
    ["mastra_workspace_execute_command", { command }],
  ]));
