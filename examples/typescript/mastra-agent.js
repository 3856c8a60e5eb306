// A Mastra agent that does its one argument's task in a sandbox.
// It reads OPENAI_API_KEY, OPENAI_MODEL and, for other servers, OPENAI_BASE_URL.

import { Agent } from "@mastra/core/agent";
import { Workspace } from "@mastra/core/workspace";
import { TiffinSandbox } from "tiffin-sandbox/mastra";

const task = process.argv[2];
const { OPENAI_MODEL: model, OPENAI_BASE_URL: url, OPENAI_API_KEY: apiKey } = process.env;
if (!task || !model) {
  console.error('usage: OPENAI_API_KEY=... OPENAI_MODEL=... node mastra-agent.js "TASK"');
  process.exit(2);
}

const sandbox = new TiffinSandbox();
const workspace = new Workspace({ sandbox, filesystem: sandbox.filesystem });
try {
  const agent = new Agent({
    id: "coder",
    name: "Coder",
    instructions: "Run what you write, and fix it until it works.",
    model: { id: `openai/${model}`, url, apiKey },
    workspace,
  });
  console.log((await agent.generate(task, { maxSteps: 20 })).text);
} finally {
  await workspace.destroy();
}
