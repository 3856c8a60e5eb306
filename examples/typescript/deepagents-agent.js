// A deepagents agent that does its one argument's task in a sandbox.
// It reads OPENAI_API_KEY, OPENAI_MODEL and, for other servers, OPENAI_BASE_URL.

import { ChatOpenAI } from "@langchain/openai";
import { createDeepAgent } from "deepagents";
import { TiffinSandbox } from "tiffin-sandbox/deepagents";

const task = process.argv[2];
const model = process.env.OPENAI_MODEL;
if (!task || !model) {
  console.error('usage: OPENAI_API_KEY=... OPENAI_MODEL=... node deepagents-agent.js "TASK"');
  process.exit(2);
}

const backend = await TiffinSandbox.create();
try {
  const agent = createDeepAgent({
    model: new ChatOpenAI({ model }),
    backend,
    systemPrompt: `Work in ${backend.sandbox.workdir}. Run what you write, and fix it until it works.`,
  });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: task }] });
  console.log(messages.at(-1).text);
} finally {
  await backend.sandbox.kill();
}
